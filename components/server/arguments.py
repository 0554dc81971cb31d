"""Turning a program's arguments into a recipe, in one way for Gradio's client, MCP and /v1."""

import re
from base64 import b64decode
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from components import files
from components.controls import find_offered
from pipelines import InputError
from pipelines.core.entry import ModelEntry
from pipelines.core.knobs import InputFile, Knob
from pipelines.core.recipe import Recipe
from pipelines.engines.preparation import default_model

MAX_FILES = 50  # for one knob


class Endpoint:
    """One kind of recipe as programs may ask for it: with the host's models, and uploaded files."""

    def __init__(self, recipe_class: type[Recipe], entries: Sequence[ModelEntry]) -> None:
        self.recipe_class = recipe_class
        self.kind = recipe_class.kind_name()
        self.entries = entries
        self.default_entry = default_model(entries)
        # The prompt or the text, and then the others in order. The device is the host's choice.
        knobs = [knob for knob in recipe_class.knobs().values() if knob.key != "device"]
        self.arguments: dict[str, Knob] = {}
        for knob in sorted(knobs, key=lambda knob: not knob.positional):
            self.arguments[knob.key] = knob
            if knob.key == "force":  # Python has no keyword argument `class`
                self.arguments["class_"] = self.arguments["class"]

    def to_recipe(self, arguments: Mapping[str, Any], **opened: object) -> Recipe:
        """Check a call's arguments, and return their recipe. None stands for a default.

        `opened` has input files that the server has opened itself, in place of those arguments.
        """
        given = {key: value for key, value in arguments.items() if value is not None}
        refuse_unknown_keys(given, self.arguments)
        if "class_" in given:
            if "class" in given:
                raise InputError("Give class or class_, not both.")
            given["class"] = given.pop("class_")

        model = given.get("model", self.default_entry.name)
        given["model"] = find_offered(self.entries, model).name
        for key, input_file in self.recipe_class.input_files.items():
            if key in given and key not in opened:
                given[key] = _find_uploads(key, given[key], input_file)
        return self.recipe_class(**self.recipe_class.parse_inline_files(given) | opened)


def refuse_unknown_keys(given: Collection[str], known: Collection[str]) -> None:
    """Raise an error that names the first key which is not known, and the one it resembles."""
    for key in given:
        if key not in known:
            similar = get_close_matches(key[:40], known, n=1)
            hint = f" Did you mean {similar[0]}?" if similar else ""
            raise InputError(f"Unknown setting {key!r:.40}.{hint}")


def key_named_in(message: str, keys: Collection[str]) -> str | None:
    """Return the first of these keys that an error's message mentions, if any."""
    return next((word for word in re.findall(r"\w+", message) if word in keys), None)


def _find_uploads(key: str, given: Any, input_file: InputFile) -> object:
    listed = given if input_file.takes_several and isinstance(given, list) else [given]
    if len(listed) > MAX_FILES:
        raise InputError(f"{key} has {len(listed):,} files, which is more than any run takes.")
    uploads = [input_file.open_upload(find_upload(key, file)) for file in listed]
    return uploads if input_file.takes_several else uploads[0]


def find_upload(key: str, file: Any) -> Path:
    """Return the path of an upload, of a result on this server, or of a data: URL's content."""
    path = _path_of(key, file)
    files.FileLeases("programs").add([path])  # or a visitor with an equal file could delete it
    return path


def _path_of(key: str, file: Any) -> Path:
    if isinstance(file, str) and file.startswith("data:"):
        with suppress(ValueError):  # it is no base64, and is refused below
            content = b64decode(file.partition(",")[2])
            return files.keep_as_upload(content, "upload")
    return files.uploaded_path(file, key)
