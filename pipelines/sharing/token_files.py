"""Reading a file of speech tokens, with the settings that they were made with if it has them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pipelines.core.errors import InputError
from pipelines.files.text import read_text
from pipelines.speech.layout import marked_speakers
from pipelines.speech.settings import DECODING_KEYS
from pipelines.speech.token_text import parse_if_json, parse_tokens


def read_token_file(path: str | Path) -> dict[str, Any]:
    """Return the fields of the recipe that decodes a file's tokens. Only `tokens` is checked.

    The page's download and the output of `--json` give a whole stored recipe, with its `kind`.
    Any other file gives `tokens` alone.
    """
    name = Path(path).name
    content = parse_if_json(read_text(path, "token file"))
    recipe: object = {}
    if isinstance(content, Mapping):
        recipe = content.get("decoding_recipe") or content.get("recipe") or content
    stored = recipe if isinstance(recipe, Mapping) and "kind" in recipe else {}
    if stored and stored["kind"] != "speech":
        raise InputError(f"{name} is not from a speech run, so it has no speech tokens.")

    has_no_tokens = isinstance(content, Mapping) and not content.get("tokens")
    rows = () if has_no_tokens else parse_tokens(content)
    if not rows:
        raise InputError(f"{name} has no tokens in it.")
    fields = {key: stored[key] for key in DECODING_KEYS if key in stored}
    if fields and not marked_speakers(rows):  # clips are of no use with no mark to name them
        fields["speaker"] = []
    return fields | {"tokens": [list(row) for row in rows]}
