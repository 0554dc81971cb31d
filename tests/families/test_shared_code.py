"""Shared code never asks which family it has. import-linter sees to it that it imports none."""

import ast

import pytest

from tests.support import ROOT

FAMILY_NAMES = {folder.name for folder in ROOT.glob("pipelines/*/families/[a-z]*/")}


def is_family(node):
    """Whether an expression is `x.family`, `family` or `family_of(x)`."""
    node = node.func if isinstance(node, ast.Call) else node
    return getattr(node, "attr", getattr(node, "id", "")) in ("family", "family_of")


def questions(source):
    """Return the expressions that compare a family, take its type, or use it as a key."""
    found = []
    for node in ast.walk(ast.parse(source)):
        asked = []
        if isinstance(node, ast.Compare):
            asked = [node.left, *node.comparators]
        elif isinstance(node, ast.Subscript):
            asked = [node.slice]
        elif isinstance(node, ast.Match):
            asked = [node.subject]
        elif isinstance(node, ast.Call) and ast.unparse(node.func) in ("isinstance", "hasattr"):
            asked = [] if ast.unparse(node.args[1]) == "Family" else node.args[:1]
        names_a_folder = isinstance(node, ast.Constant) and any(
            f"families.{name}" in str(node.value) for name in FAMILY_NAMES
        )
        if names_a_folder or any(map(is_family, asked)):
            found.append(ast.unparse(node))
    return found


@pytest.mark.parametrize(
    "line",
    [
        "entry.family == 'emoji'",
        "family_of(entry) is OMNIGEN",
        "LOADERS[entry.family]",
        "isinstance(family, Bagel)",
        "hasattr(entry.family, 'variant')",
        "import_module('pipelines.flow.families.bagel.family')",
    ],
)
def test_each_way_of_asking_is_seen(line):
    assert questions(line)


def test_shared_code_does_not_ask():
    folders = ("components", "pipelines", "scripts")
    paths = [path.relative_to(ROOT) for name in folders for path in (ROOT / name).rglob("*.py")]
    shared = [path for path in paths if "families" not in path.parts]
    found = {str(path): questions((ROOT / path).read_text("utf-8")) for path in shared}
    assert len(found) > 100 and {path: asked for path, asked in found.items() if asked} == {}
