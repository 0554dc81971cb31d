"""Which models a demo serves, and taking the other built-in ones out of its Space."""

from collections.abc import Sequence
from pathlib import Path

from components.tabs.demo import Demo
from pipelines.catalog import registry
from pipelines.core.entry import ASSETS, ModelEntry


def served_models(demo: Demo, names: Sequence[str]) -> list[ModelEntry]:
    """Return the models that a demo offers on any hardware. `names` are those from --models.

    As on the page, a tab gets its named models, or else its built-in one. With no names at all, it
    gets each of its built-in ones.
    """
    named = [
        entry for name in dict.fromkeys(names) for entry in registry.models() if entry.name == name
    ]
    served = []
    for kind in demo.kinds:
        entries = [entry for entry in named or _built_in_models() if entry.kind == kind]
        served += entries or [registry.find_model(kind)]
    return served


def remove_other_built_in_models(space: Path, served: Sequence[ModelEntry]) -> None:
    """Delete their weights and cards. Their configurations stay, since the catalog reads them."""
    for folder in _folders_in_assets(_built_in_models()) - _folders_in_assets(served):
        for path in (space / ASSETS.name / folder).rglob("*"):
            if path.is_file() and path.suffix != ".json":
                path.unlink()


def _built_in_models() -> list[ModelEntry]:
    return [entry for entry in registry.models() if entry.built_in]


def _folders_in_assets(entries: Sequence[ModelEntry]) -> set[str]:
    """Return the names of the folders in assets/ that these models read."""
    folders = set()
    for entry in entries:
        weights = entry.files["weights"]
        if entry.built_in and isinstance(weights, Path):
            folders.add(weights.parent.name)
        shared = entry.shared_folder
        if shared and shared.resolve().parent == ASSETS.resolve():
            folders.add(shared.resolve().name)
    return folders
