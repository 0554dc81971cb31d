"""Text to image and editing by flow matching. Internal.

Start at `settings.py` for the knobs, `pipeline.py` for a whole run, and `denoise.py` for the loop.
`family.py` says what a family of models must provide, and each family has a folder.
The guidance rules and the solvers are in `pipelines/methods/`.
"""
