"""Calibration learns a model's TeaCache profile, and measures what skipping steps gains.

Start at `procedure.py`. Only `runners.py` and what imports it need torch.
"""
