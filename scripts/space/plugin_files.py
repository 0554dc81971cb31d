"""Copying a host's plug-ins into the Space, with the modules and the libraries that they import."""

import ast
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.metadata import packages_distributions
from pathlib import Path

from components.tabs.lessons import HostExample
from pipelines import InputError
from pipelines.methods.recipe import parse_record
from pipelines.methods.registry import all_methods
from scripts.space.demo_files import DEMO_FOLDER


@dataclass
class CopiedPlugins:
    """What the Space must know of its plug-ins."""

    paths: list[str] = field(default_factory=list)  # in the Space, to load in this order
    libraries: set[str] = field(default_factory=set)  # that they import, as pip names them
    sources: set[Path] = field(default_factory=set)  # every file that was copied


def copy_plugins(files: Sequence[Path], space: Path) -> CopiedPlugins:
    """Copy each file and the Python files beside it that it imports. No other is published."""
    copied = CopiedPlugins()
    installed = packages_distributions() if files else {}
    folders = list(dict.fromkeys(file.parent for file in files))
    for file in files:
        target = DEMO_FOLDER / "plugins" / str(folders.index(file.parent) + 1)
        copied.paths.append(str(target / file.name))
        sources = [file]
        for source in sources:  # the list grows
            for name in sorted(_imported_names(source) - sys.stdlib_module_names):
                if (space / name).is_dir():  # one of Triptych's own packages
                    continue
                if name in installed:  # it wins over a file beside the plug-in, there as here
                    copied.libraries.update(installed[name])
                else:
                    beside = [*file.parent.glob(f"{name}.py"), *(file.parent / name).rglob("*.py")]
                    sources += [each for each in beside if each not in sources]
        for source in sources:
            path = space / target / source.relative_to(file.parent)
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, path)
        copied.sources.update(sources)
    return copied


def require_plugins_of(examples: Sequence[HostExample], copied: CopiedPlugins) -> None:
    """Refuse an example whose method works here, as an installed one does, but is not copied."""
    absent = {each.name for each in all_methods() if each.file not in copied.sources}
    for example in examples:
        for name in absent.intersection(parse_record(example.recipe.methods)):
            raise InputError(
                f"The example {example.label!r} needs {name}, which the Space would lack. "
                "Give its file with --plugin, or PLUGINS=."
            )


def _imported_names(file: Path) -> set[str]:
    """Return the top-level modules that a file imports, also inside its functions."""
    try:
        tree = ast.parse(file.read_bytes())
    except SyntaxError as error:
        raise InputError(f"A plug-in imports {file}, which is not Python: {error}") from None
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names.append(node.module)
    return {name.partition(".")[0] for name in names}
