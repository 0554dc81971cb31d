"""Reading serve's --title, --tabs and --examples."""

import json
import shutil

import pytest

from components.commands.demo import read_demo
from pipelines import InputError
from tests.support import ROOT

TABLE = [
    ["Label", "Prompt", "CFG", "Lesson", "Notes"],
    ["Café crème", "a fox, on blue", "2.5", "Déjà vu: élevé, très élevé.", "check"],
    ["", "an owl", "", "", ""],
]
RECIPES = [
    {"title": "Café crème", "prompt": "a fox, on blue", "cfg": 2.5, "description": TABLE[1][3]},
    {"prompt": "an owl", "cfg": None},
]


def table(delimiter, newline="\r\n"):
    rows = [[f'"{cell}"' if "," in cell else cell for cell in row] for row in TABLE]
    return "".join(delimiter.join(row) + newline for row in rows)


@pytest.fixture
def read(tmp_path):
    def read(text, name="examples.csv", encoding="utf-8", tabs="", models=()):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return read_demo("", tabs, tmp_path / name, models).examples

    return read


@pytest.mark.parametrize(
    ("text", "name", "encoding"),
    [
        (table(",", "\n"), "plain.csv", "utf-8"),
        (table(", ") + "\r\n\r\n", "typed.csv", "utf-8-sig"),
        (table(";").replace("2.5", "2,5"), "german-excel.csv", "cp1252"),
        (table("\t"), "unicode-text.txt", "utf-16"),
        (json.dumps(RECIPES, indent=2, ensure_ascii=False), "list.json", "utf-8-sig"),
        (json.dumps({"examples": RECIPES}), "wrapped.json", "utf-16"),
        ("\r\n".join(map(json.dumps, RECIPES)), "lines.jsonl.txt", "utf-8"),
    ],
    ids=lambda value: value if "." in value[-6:] else "",
)
def test_the_same_examples_however_they_were_saved(read, text, name, encoding):
    fox, owl = read(text, name, encoding)
    assert (fox.label, fox.lesson) == ("Café crème", TABLE[1][3])
    assert (fox.recipe.kind, fox.recipe.prompt, fox.recipe.cfg) == ("flow", "a fox, on blue", 2.5)
    assert (owl.label, owl.lesson, owl.recipe.seed) == ("an owl", "", 1)
    assert owl.recipe.cfg == owl.recipe.entry.defaults["cfg"]


@pytest.mark.parametrize(
    ("tabs", "models", "key", "lines"),
    [
        ("", [], "prompt", ["portrait, model, soft light", "an owl"]),
        ("speech,flow", [], "text", ["[laughs] Hello, there.", "Goodbye."]),
        ("tokens", ["fashion-tokens"], "class", ["Sandal", "Bag"]),
    ],
)
def test_a_plain_list_is_for_the_first_tab(read, tabs, models, key, lines):
    for text, name in (("\r\n\r\n".join(lines), "list.txt"), (json.dumps(lines), "list.json")):
        examples = read(text, name, tabs=tabs, models=models)
        assert [example.settings[key].lower() for example in examples] == [*map(str.lower, lines)]


def test_each_row_finds_its_tab_and_its_files(read, tmp_path):
    (tmp_path / "inputs").mkdir()
    fox = shutil.copy(ROOT / "assets" / "examples" / "fox.png", tmp_path / "inputs" / "fox.png")
    examples = read("prompt,image,class,text\npink,inputs\\fox.png,,\n,,owl,\n,,,Hello\n")
    assert [example.recipe.kind for example in examples] == ["flow", "tokens", "speech"]
    assert [example.input_paths for example in examples] == [[fox], [], []]


def test_what_json_prints_is_an_example(read, triptych):
    _, printed, _ = triptych("tokens --class owl --seed 7 --top-p 0.5 --json")
    (example,) = read(printed, "owl.json")
    assert (example.label, example.recipe.seed, example.recipe.top_p) == ("owl", 7, 0.5)


def test_labels_fit_a_button_and_differ(read):
    labels = [each.label for each in read(f"a cat\na cat\n{'a fox ' * 20}", "list.txt")]
    assert labels[:2] == ["a cat", "a cat (2)"] and len(labels[2]) == 40


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "no header that names settings"),
        ("prompt,steps\na cat,1\na cat,0", {}, "examples.csv, row 3: steps must be"),
        ("prompt,image\npink,gone.png", {}, "row 2: There is no file 'gone.png' for image"),
        ("prompt,strip\na cat,colour", {}, "row 2: strip must be one of .*cfg"),
        ("class\nunicorn pony", {}, "row 2: Unknown class 'unicorn pony'"),
        ("kind,text\nspeech,Hi", {"tabs": "flow"}, "speech tab, which --tabs leaves out"),
        ("model,class\nemoji-tokens,owl", {"models": ["fashion-tokens"]}, "Add it to --models"),
        ("prompt\n" + "a cat\n" * 13, {}, "row 14: A tab may have 12 examples"),
    ],
    ids=["empty", "range", "file", "strip", "class", "tab", "model", "too many"],
)
def test_a_wrong_example_names_its_row(read, text, options, message):
    with pytest.raises(InputError, match=message):
        read(text, **options)


def test_tabs_and_a_title_as_people_type_them():
    demo = read_demo("  Ann's\nshop ", "Speech, Image tokens,speech,", None, [])
    assert (demo.title, demo.tabs) == ("Ann's shop", ("speech", "tokens"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--tabs pictures", "no tab 'pictures'. Choose from, with commas between: flow, tokens"),
        ("--tabs teacache", "teacache needs flow"),
        (f"--title {'x' * 101}", "100 characters, not 101"),
        ("--examples gone.csv", "Cannot read the examples file gone.csv"),
    ],
    ids=["tab", "teacache", "title", "examples"],
)
def test_serve_refuses_before_it_starts(triptych, flags, message):
    code, _, errors = triptych(f"serve {flags}")
    assert code == 2 and message in errors
