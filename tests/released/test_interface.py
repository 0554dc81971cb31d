"""What the released user docs show is still on offer. They are read from git."""

import ast
import dataclasses
import inspect
import json
import re
import subprocess
from functools import cache
from pathlib import Path

import httpx
import pytest
import typer.main

import pipelines
import pipelines.teacache
from components.commands.group import build_commands
from tests.support import ROOT, unavailable

RELEASE = "9544826"
KINDS = ("flow", "tokens", "speech")


@cache
def released_page(name):
    command = ["git", "show", f"{RELEASE}:docs/reference/{name}.md"]
    shown = subprocess.run(command, cwd=ROOT, capture_output=True, encoding="utf-8")
    if shown.returncode:
        unavailable(f"needs a clone that has the commit {RELEASE}")
    return shown.stdout


def section(page, heading):
    """Return the text under a heading, as far as the next one."""
    return re.search(rf"^#+ {heading}\n(.*?)(?=^##|\Z)", released_page(page), re.M | re.S)[1]


def code_in(text):
    return re.findall(r"`([^`\n]+)`", text)


def rows(text):
    """Return each table row that starts with code, as the pieces of code in each of its cells."""
    lines = re.findall(r"^\| (`.*) \|$", text, re.M)
    assert lines
    return [[code_in(cell) for cell in line.split("|")] for line in lines]


def first_column(text):
    return [name for row in rows(text) for name in row[0]]


def settings_of(kind):
    """Return a kind's flags in the order of its tables, and the name of its positional one."""
    positional, *own = first_column(released_page(kind).split("The other models differ")[0])
    return first_column(released_page("settings").split("end generated")[0]) + own, positional


def flags_of(command):
    parameters = typer.main.get_command(build_commands()).commands[command].params
    return {flag for parameter in parameters for flag in parameter.opts}


@pytest.mark.parametrize("kind", KINDS)
def test_a_kind_keeps_its_flags(kind):
    shared = {flag.split()[0] for flag in first_column(section("cli", ", ".join(KINDS)))}
    if kind != "speech":
        shared -= {"--text-file", "--subtitles"}
    assert {*settings_of(kind)[0], *shared} <= flags_of(kind)


@pytest.mark.parametrize(
    "command", ["replay", "sweep", "batch", "calibrate", "models", "check", "save-voice", "serve"]
)
def test_a_command_keeps_its_flags(command):
    text = section("cli", command)
    shown = first_column(text) if "|" in text else code_in(text)
    assert {each.split()[0] for each in shown if each.startswith("-")} <= flags_of(command)


@pytest.mark.parametrize("kind", KINDS)
def test_an_api_route_gains_arguments_only_at_the_end(kind, server):
    flags, positional = settings_of(kind)
    released = [positional.lower()]
    released += [flag[2:].replace("-", "_") for flag in flags if flag != "--device"]
    if kind == "tokens":
        released.insert(released.index("force") + 1, "class_")
    routes = httpx.get(f"{server}/gradio_api/info", trust_env=False).json()["named_endpoints"]
    today = [parameter["parameter_name"] for parameter in routes[f"/{kind}"]["parameters"]]
    assert today[: len(released)] == released


def test_the_routes_of_openais_api_remain(server):
    routes = re.findall(r"(GET|POST) (/v1/[\w/]+)", released_page("api"))
    assert len(routes) == 3
    for method, route in routes:  # a POST without a body is bad input
        status = httpx.request(method, server + route, trust_env=False).status_code
        assert status == (200 if method == "GET" else 400), route


def test_the_functions_take_the_calls_that_were_shown():
    calls = re.findall(r"`(\w+\(.*?\))`", section("python", "Functions"))
    calls += [code_in(section("python", heading))[0] for heading in ("Sweeps", "`decode`")]
    assert len(calls) == 11
    for call in calls:
        name = call.partition("(")[0]
        source = f"def {call.replace(', ...', '')}: pass"
        shown = ast.parse(source).body[0].args
        today = inspect.signature(getattr(pipelines, name)).parameters
        positional = [each.arg for each in shown.args]
        assert list(today)[: len(positional)] == positional, call
        assert {each.arg for each in shown.kwonlyargs} <= today.keys(), call
        for key, default in re.findall(r"(\w+)=([^,]+?)(?=,|\)$)", call):
            assert today[key].default == ast.literal_eval(default), call


def test_the_classes_keep_their_fields_and_the_errors_their_base():
    for names, members in rows(section("python", "Events and results")):
        for name in names:
            cls = getattr(pipelines, name)
            today = {*dir(cls), *(field.name for field in dataclasses.fields(cls))}
            assert set(members) - {"byte", "previews=True", "Result"} <= today, name
    for name in first_column(section("python", "Errors")):
        assert issubclass(getattr(pipelines, name), pipelines.TriptychError)
    assert issubclass(pipelines.DownloadError, pipelines.CheckpointError)
    for name in code_in(section("python", "TeaCache"))[1:]:
        assert hasattr(pipelines.teacache, name)


def test_the_json_keeps_its_keys(triptych):
    def printed(line):
        return json.loads(triptych(f"{line} --device cpu --json")[1])

    text = section("cli", "The JSON")
    common = code_in(text.partition("|")[0])
    for (kind,), own in rows(text):
        subject = "cat --steps 1 -o cat.png" if kind == "flow" else "cat"
        assert {*common, *own} <= printed(f"{kind} {subject}").keys(), kind

    keys, summary_keys = section("sweeps", "Files").split("The JSON has")[1].split("|", 1)
    report = printed("sweep cat.png --x cfg=1,2")
    assert set(code_in(keys)) <= report.keys()
    assert set(first_column(summary_keys)) <= report["summary"][0].keys()

    Path("rows.csv").write_text("kind,prompt,steps\nflow,cat,1\n")
    report = printed("batch rows.csv -o results")
    assert set(rows(section("cli", "batch"))[-1][1]) <= report.keys()
    record = json.loads(Path(report["manifest"]).read_text())
    record_keys = set(first_column(section("formats", "Batch folders")))
    assert record_keys - {"error", "sweep"} <= record.keys()
