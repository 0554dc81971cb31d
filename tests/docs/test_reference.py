"""The reference agrees with the code: its tables, its flags and its public names."""

import re

import pytest
import typer.main

import pipelines
from components.commands.group import build_commands
from docs.scripts import tables
from pipelines.checkpoints.stickers import find_vocabulary
from pipelines.kinds import RECIPE_CLASSES
from tests.docs.pages import PAGES, ROOT, code_blocks, page_name, shell_commands

REFERENCE = ROOT / "docs" / "reference"
COMMANDS = typer.main.get_command(build_commands()).commands
KINDS = [recipe_class.kind_name() for recipe_class in RECIPE_CLASSES]
FLAG = re.compile(r"(?<![\w-])--[a-z][\w-]*")


def read(name):
    return (REFERENCE / f"{name}.md").read_text("utf-8")


def flags_of(command):
    """Return a command's long flags, without their `--no-` forms."""
    names = [name for parameter in COMMANDS[command].params for name in parameter.opts]
    return {name for name in names if name.startswith("--")}


def documentation_of(command):
    """Return a command's section of the reference, with its settings if it generates."""
    of_every_command, *sections = re.split(r"^## ", read("cli"), flags=re.M)
    for section in sections:
        heading = section.partition("\n")[0]
        if command in heading.split(", "):
            section += of_every_command
            if command == "calibrate":  # it links to the rules' knobs
                section += read("flow").partition("## Guidance rules")[2].partition("\n## ")[0]
            return section + read("settings") + read(command) if command in KINDS else section
    pytest.fail(f"docs/reference/cli.md has no section for {command}.")


def test_the_generated_tables_are_current():
    pages = {path.name: path.read_text("utf-8") for path in REFERENCE.glob("*.md")}
    stale = [name for name, page in pages.items() if tables.with_current_tables(page) != page]
    assert stale == [], "Run: python -m docs.scripts.tables"

    blocks = tables.GENERATED_BLOCK.findall("".join(pages.values()))
    assert sorted(name for _, name, _ in blocks) == sorted(tables.TABLES)


def test_a_stale_table_is_written_anew():
    current = read("tokens")
    stale = current.replace("| `--top-p` | 0 to 1 |", "| `--top-p` | 0 to 2 |")
    assert stale != current
    assert tables.with_current_tables(stale) == current


@pytest.mark.parametrize("recipe_class", RECIPE_CLASSES, ids=KINDS)
def test_every_knob_is_a_flag(recipe_class):
    knob_flags = {knob.flag for knob in recipe_class.knobs().values() if not knob.positional}
    assert knob_flags <= flags_of(recipe_class.kind_name())


@pytest.mark.parametrize("command", COMMANDS)
def test_every_flag_is_documented(command):
    assert flags_of(command) - set(FLAG.findall(documentation_of(command))) == set()


def test_examples_use_only_flags_that_exist():
    """This also covers the examples that need a download, a GPU or a cluster to run."""
    examples = [
        (page_name(page), command.words)
        for page in PAGES
        for language, block in code_blocks(page)
        if language == "sh"
        for command in shell_commands(block)
        if command.words[0] == "triptych"
    ]
    assert examples
    for page, (_, command, *arguments) in examples:
        used = {word.replace("--no-", "--") for word in arguments if FLAG.fullmatch(word)}
        assert used <= flags_of(command) or "--plugin" in used, page  # which adds flags


def test_every_public_name_is_documented():
    documented = set(re.findall(r"`(\w+)", read("python")))
    assert set(pipelines.__all__) - documented == set()


def test_prompts_are_read_as_the_table_says():
    section = read("flow").partition("## How the emoji models read a prompt")[2].partition("##")[0]
    rows = dict(re.findall(r"^\| `(.+?)` \| `(.+?)` \|", section, re.M))
    vocabulary = find_vocabulary(pipelines.FlowRecipe.find_model())
    assert rows
    assert {prompt: " ".join(vocabulary.parse(prompt).words) for prompt in rows} == rows
