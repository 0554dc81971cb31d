"""Drawing a class or a prompt as a grid of image tokens. Internal.

Start at `settings.py` for the knobs, `pipeline.py` for a whole run, and `decode.py` for the loop.
`family.py` says what a family of models must provide, and each family has a folder.
"""
