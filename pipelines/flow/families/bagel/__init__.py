"""What only BAGEL needs: its sizes of input images, its sequences and its guidance.

Written from a specification of the model, `tests/reference/data/bagel/README.md`.
"""
