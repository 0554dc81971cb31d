"""Reading a batch file's lines, whichever of the formats it has."""

import re
from collections.abc import Collection
from pathlib import Path

from pipelines.core.errors import InputError
from pipelines.files.text import read_text
from pipelines.tools.batch.csv_lines import read_csv
from pipelines.tools.batch.json_lines import read_json
from pipelines.tools.batch.lines import Line

MAX_FILE_BYTES = 2**27
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
JSON_START = re.compile(r"\s*(\[\s*)?[{\]]")  # a table's title may start with a bracket too


def read_lines(
    path: Path, notes: list[str] | None = None, own_keys: Collection[str] = ()
) -> list[Line]:
    """Read a batch file. A bad line does not stop the others from being read.

    What was ignored, such as a column of remarks, is added to `notes`. `own_keys` are no
    settings, but the caller has a use for them, so they are kept.
    """
    text = read_text(path, "batch file", MAX_FILE_BYTES)
    is_json = JSON_START.match(text) or path.suffix.lower() in JSON_SUFFIXES
    read = read_json if is_json else read_csv
    ignored: list[str] = []
    lines = list(read(text, path.name, ignored, own_keys))
    if not lines:
        raise InputError(f"{path.name} has no recipes.")
    if ignored and notes is not None:
        names = ", ".join(f"{key!r:.40}" for key in ignored)
        notes.append(f"Ignored in {path.name}, since no setting has such a name: {names}.")
    return lines
