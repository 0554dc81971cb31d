"""Writing the folder that a Space is made of."""

import json
import shutil
import subprocess
import zipfile
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path

from components.tabs.demo import DEFAULT_TITLE, TAB_NAMES, Demo
from pipelines import InputError
from pipelines.catalog import registry
from scripts.space.demo_files import copy_examples, copy_model
from scripts.space.plugin_files import copy_plugins, require_plugins_of
from scripts.space.readme import write_readme
from scripts.space.requirements import pinned_requirements
from scripts.space.served_models import remove_other_built_in_models, served_models

CHECKOUT = Path(__file__).resolve().parents[2]
SPACE_FILES = (
    "README.md",
    "LICENSE",
    "NOTICE",
    "requirements.txt",
    "constraints.txt",
    "app.py",
    "assets",
    "components",
    "pipelines",
    "docs",
)
SETTINGS_FILE = "space.json"  # app.py reads it


def write_space(
    folder: Path,
    demo: Demo,
    model_sources: Sequence[str],
    plugin_files: Sequence[Path],
    description: str,
) -> None:
    """Fill an empty folder with the last commit, its pinned libraries, and the demo's settings."""
    _export_last_commit(folder)
    plugins = copy_plugins(plugin_files, folder)
    require_plugins_of(demo.examples, plugins)
    requirements = pinned_requirements(folder, plugins.libraries)
    (folder / "requirements.txt").write_text(requirements, "utf-8")
    (folder / "constraints.txt").unlink()

    names = {source: registry.add_model_or_lora(source) for source in model_sources}
    served = served_models(demo, list(names.values()))
    # A model that no tab shows is not published.
    hidden = {entry.name for entry in registry.models() if entry.kind not in demo.kinds}
    shown_sources = [source for source, name in names.items() if name not in hidden]

    variables = {}
    if demo.title != DEFAULT_TITLE:
        variables["TRIPTYCH_TITLE"] = demo.title
    if tuple(demo.tabs) != TAB_NAMES:
        variables["TRIPTYCH_TABS"] = ",".join(demo.tabs)
    if model_sources:
        copied = [copy_model(source, folder) for source in shown_sources]
        variables["TRIPTYCH_MODELS"] = ",".join(copied or [entry.name for entry in served])
    if plugins.paths:
        variables["TRIPTYCH_PLUGINS"] = ",".join(plugins.paths)
    if demo.examples:
        variables["TRIPTYCH_EXAMPLES"] = copy_examples(demo.examples, folder)
    (folder / SETTINGS_FILE).write_text(json.dumps(variables, indent=1), "utf-8")

    if variables or description.strip():  # the Space is the host's demo, and not Triptych's own
        write_readme(folder / "README.md", demo.title, description, served)
        remove_other_built_in_models(folder, served)
        shutil.rmtree(folder / "docs")


def _export_last_commit(folder: Path) -> None:
    # Git on Windows would otherwise change the line ends, on their way to Linux.
    command = ["git", "-c", "core.autocrlf=false", "archive", "--format=zip", "-0", "HEAD"]
    try:
        done = subprocess.run(
            [*command, *SPACE_FILES], cwd=CHECKOUT, capture_output=True, check=True
        )
    except (OSError, subprocess.CalledProcessError) as error:
        reason = getattr(error, "stderr", b"").decode(errors="replace").strip() or error
        raise InputError(
            f"A Space is made with git, from a clone's last commit: {reason}"
        ) from None
    zipfile.ZipFile(BytesIO(done.stdout)).extractall(folder)
