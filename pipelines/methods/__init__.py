"""Decoding methods: cuts, guidance rules and solvers. Each is one function, with its knobs.

Ours are in `cuts.py`, `guidance.py` and `solvers.py`, and are declared just as a plug-in's are.
"""

from importlib import import_module

# Importing declares them. This order is also that of their knobs among the API's arguments.
for _module in ("solvers", "cuts", "guidance"):
    import_module(f"{__name__}.{_module}")
