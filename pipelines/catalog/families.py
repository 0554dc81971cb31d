"""Finding the families of models. Each is a folder, `pipelines/KIND/families/NAME/`.

The catalog reads only its `releases.py`, which imports no torch and has any of these names:

- `RELEASES`: the entries of the models that are listed by name. A download's size is the Hub's
  where someone has recorded it, and otherwise that of the tensors in float32.
- `LAYOUTS`: a `Layout` for each way of naming the family's files in a user's folder.
- `recognise(listing)`: for folders that a configuration in them tells apart. It returns an entry,
  or None for another family's folder. It is asked before any layout.
"""

import pkgutil
from collections.abc import Callable, Iterable
from importlib import import_module
from types import ModuleType

from pipelines.catalog.layouts import Layout
from pipelines.catalog.listing import Listing
from pipelines.core.entry import ModelEntry

_modules: list[ModuleType] = []  # each family's releases.py


def scan(kinds: Iterable[str]) -> None:
    """Import the releases of every family of these kinds.

    Within a kind, the families that have a built-in model come first, and the others by name.
    """
    _modules.clear()
    for kind in kinds:
        package = import_module(f"pipelines.{kind}.families")
        names = sorted(each.name for each in pkgutil.iter_modules(package.__path__) if each.ispkg)
        modules = [import_module(f"{package.__name__}.{name}.releases") for name in names]
        _modules.extend(sorted(modules, key=_has_built_in_model, reverse=True))


def releases() -> list[ModelEntry]:
    """Return the models that the families list by name. The built-in ones come first."""
    entries = [entry for module in _modules for entry in getattr(module, "RELEASES", ())]
    return sorted(entries, key=lambda entry: entry.built_in, reverse=True)


def layouts() -> list[Layout]:
    """Return the folder layouts of all families."""
    return [layout for module in _modules for layout in getattr(module, "LAYOUTS", ())]


def recognisers() -> list[Callable[[Listing], ModelEntry | None]]:
    """Return the `recognise` of each family that has one."""
    return [module.recognise for module in _modules if hasattr(module, "recognise")]


def _has_built_in_model(module: ModuleType) -> bool:
    return any(entry.built_in for entry in getattr(module, "RELEASES", ()))
