"""The README.md of a host's demo, whose metadata the Hub makes the Space's card from."""

import re
from collections.abc import Sequence
from pathlib import Path

import yaml  # type: ignore[import-untyped]

from pipelines.core.entry import HubFile, ModelEntry

MAX_SHORT_DESCRIPTION = 60  # the Hub refuses a longer one
# What Markdown or HTML would read as markup: anywhere, or at the start of a line.
MARKUP = re.compile(r"[\\`*_\[\]<>&#|~$]|^[-+]")
NUMBERED_ITEM = re.compile(r"^(\d+)([.)])")
CREDIT = (
    "The page is Triptych, whose code is under [Apache-2.0](LICENSE). [NOTICE](NOTICE) credits "
    "what it builds on."
)


def write_readme(path: Path, title: str, description: str, models: Sequence[ModelEntry]) -> None:
    """Replace Triptych's README with the demo's. The settings that start the Space stay."""
    names = ", ".join(entry.name for entry in models)
    description = " ".join(description.encode(errors="replace").decode().split())
    description = description or f"A demo of {names}"

    settings = yaml.safe_load(path.read_text("utf-8").split("---\n")[1])
    settings |= {"title": title, "short_description": _shorten(description)}
    weights = (entry.files["weights"] for entry in models)
    repositories = [file.repo for file in weights if isinstance(file, HubFile)]
    if repositories:
        settings["models"] = list(dict.fromkeys(repositories))
    front_matter = yaml.safe_dump(settings, sort_keys=False, allow_unicode=True, width=1000)

    rows = [f"| {_as_text(entry.name)} | {_as_text(entry.licence)} |" for entry in models]
    table = "\n".join(["| Model | Licence |", "|---|---|", *rows])
    parts = [
        f"---\n{front_matter}---",
        f"# {_as_text(title)}",
        _as_text(description),
        table,
        CREDIT,
    ]
    path.write_text("\n\n".join(parts) + "\n", "utf-8", newline="\n")


def _shorten(text: str) -> str:
    """Cut a text to what the card takes, at the end of a word if it has several."""
    units = text.encode("utf-16-le")  # as JavaScript counts, where an emoji is two
    if len(units) <= 2 * MAX_SHORT_DESCRIPTION:
        return text
    start = units[: 2 * (MAX_SHORT_DESCRIPTION - 1)].decode("utf-16-le", errors="ignore")
    return start.rsplit(" ", 1)[0].rstrip(",;:.") + "…"


def _as_text(text: str) -> str:
    """Escape one line, so that Markdown shows it as it was typed."""
    return NUMBERED_ITEM.sub(r"\1\\\2", MARKUP.sub(r"\\\g<0>", text))
