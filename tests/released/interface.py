"""Describing everything that users may rely on, as plain data.

This uses only public names, so that it can describe any release. To record one, serve its page and
run this in its checkout: python -m tests.released.interface http://127.0.0.1:7860 > VERSION.json
"""

import contextlib
import dataclasses
import inspect
import io
import json
import shlex
import sys
import tempfile
from pathlib import Path

import httpx
import pydantic
import typer.main

import pipelines
import pipelines.teacache
from components.commands.group import commands as app

PUBLIC_MODULES = (pipelines, pipelines.teacache)
PUBLIC_SPECIAL_METHODS = ("__init__", "__enter__", "__exit__")
# In order: later commands read the files of earlier ones.
JSON_COMMANDS = {
    "flow": "flow cat --steps 2 --teacache auto -o cat.png",
    "tokens": "tokens --class owl",
    "speech": "speech Hi",
    "replay": "replay cat.png",
    "sweep": "sweep cat.png --x cfg=1,2 --y steps=1,2",
    "batch": "batch rows.csv -o results",
    "calibrate": "calibrate --prompts prompts.txt --steps 7 --order 1",
}


def describe_python():
    """Return each exported name and each public member of a class, with its parameters if any."""
    described = {}
    for module in PUBLIC_MODULES:
        for name in module.__all__:
            path = f"{module.__name__}.{name}"
            value = getattr(module, name)
            if not inspect.isclass(value):
                described[path] = describe_parameters(value)
                continue
            described[path] = "class"
            for member, description in describe_members(value).items():
                described[f"{path}.{member}"] = description
    return described


def describe_members(cls):
    members = {}
    for base in cls.__mro__:
        if not base.__module__.startswith("pipelines"):
            continue
        for name in vars(base):
            is_public = not name.startswith("_") or name in PUBLIC_SPECIAL_METHODS
            if is_public and name not in ("model_config", "model_post_init"):  # pydantic's own
                value = getattr(cls, name)
                members[name] = describe_parameters(value) if inspect.isroutine(value) else "value"
    if dataclasses.is_dataclass(cls):
        members |= {field.name: "value" for field in dataclasses.fields(cls)}
    if issubclass(cls, pydantic.BaseModel):
        members |= dict.fromkeys(cls.model_fields, "value")
    return members


def describe_parameters(function):
    """Return the parameters as they are written, such as "previews=True", in two lists."""
    described = {"positional": [], "keyword": []}
    for parameter in inspect.signature(function).parameters.values():
        is_keyword = parameter.kind in (parameter.KEYWORD_ONLY, parameter.VAR_KEYWORD)
        text = str(parameter.replace(annotation=parameter.empty))
        described["keyword" if is_keyword else "positional"].append(text)
    return described


def describe_bases():
    """Return the public or built-in classes that each exported class derives from."""
    exported = [getattr(module, name) for module in PUBLIC_MODULES for name in module.__all__]
    classes = [value for value in exported if inspect.isclass(value)]
    return {
        cls.__name__: [
            base.__name__
            for base in cls.__mro__[1:]
            if base in classes or base.__module__ == "builtins"
        ]
        for cls in classes
    }


def describe_commands():
    """Return each command's arguments in order, and its flags."""
    described = {}
    for name, command in typer.main.get_command(app).commands.items():
        arguments = []
        flags = []
        for parameter in command.params:
            if parameter.param_type_name == "argument":
                arguments.append(parameter.name)
            else:
                flags += parameter.opts + parameter.secondary_opts
        described[name] = {"arguments": arguments, "flags": sorted(flags)}
    return described


def describe_json():
    """Run each command that takes --json in an empty folder, and return the keys that it prints."""
    described = {}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("rows.csv").write_text("kind,text\nspeech,Hi\n")
        Path("prompts.txt").write_text("a cat\na fox\n")
        for name, line in JSON_COMMANDS.items():
            with contextlib.redirect_stdout(io.StringIO()) as output:
                arguments = shlex.split(f"{line} --device cpu --json")
                app(arguments, standalone_mode=False)
            described[name] = sorted(key_paths(json.loads(output.getvalue())))
        record = json.loads(Path("results/manifest.jsonl").read_text())
        described["manifest"] = sorted(key_paths(record))
    return described


def key_paths(value, prefix=""):
    """Return the keys at every depth, such as "recipe.seed"."""
    paths = set()
    if isinstance(value, dict):
        for key, inner in value.items():
            paths |= {prefix + key, *key_paths(inner, f"{prefix}{key}.")}
    elif isinstance(value, list):
        for inner in value:
            paths |= key_paths(inner, prefix)
    return paths


def describe_api(server):
    """Return each API route's arguments, in order."""
    routes = httpx.get(f"{server}/gradio_api/info", trust_env=False).json()["named_endpoints"]
    return {
        name: [parameter["parameter_name"] for parameter in route["parameters"]]
        for name, route in routes.items()
    }


if __name__ == "__main__":
    interface = {
        "python": describe_python(),
        "bases": describe_bases(),
        "commands": describe_commands(),
        "json": describe_json(),
        "api": describe_api(sys.argv[1]),
    }
    print(json.dumps(interface, indent=1, sort_keys=True))
