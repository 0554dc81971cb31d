"""The list of models that recipes may name: finding them, downloading them, and reading folders.

Internal. Nothing here imports torch, or knows one family from another.
"""
