"""Running any of diffusers' text-to-image pipelines that has a flow-matching scheduler.

The pipeline's own `__call__` draws the picture. Triptych watches and steers it at its scheduler.
"""
