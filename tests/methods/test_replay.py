"""A recipe records its plug-ins, needs them to replay, and never loads one."""

import json
import pickle
import shutil
from pathlib import Path

import pytest

import pipelines
from pipelines import InputError, TokensRecipe
from pipelines.methods import plugins
from pipelines.methods.declared import METHODS
from pipelines.sharing.links import to_link
from pipelines.sharing.snippets import as_command, as_python
from tests.support import run

HOT = dict(kind="tokens", prompt="a cat", seed=1, temperature=2.5, top_k=0, device="cpu")
CHANGED = (
    "The source of the cut mine has changed since the recipe was made, so the result may differ."
)
SOURCE = """
import pipelines

SHARE = 0.5
EXTRA = {}
EXTRA["a"] = 7
EXTRA.update(b=8)
result = pipelines.knob(9)

@pipelines.cut
def mine(ids, scores, *, refine=pipelines.knob(0.0, 0, 2)):
    return helper(scores) * refine

def helper(scores):
    return scores * SHARE + sum(EXTRA.values())
"""


def forget():
    for name in [name for name, method in METHODS.items() if not method.is_built_in]:
        del METHODS[name]


@pytest.fixture
def load(tmp_path):
    def load(text, name="mine.py"):
        forget()
        (tmp_path / name).write_text(text)
        plugins.load_file(tmp_path / name)

    return load


def test_links_and_files_replay_and_are_refused_by_name_without_the_plugin(my_methods, tmp_path):
    result = run(HOT, sigmas=1, guidance="fading")
    assert [each.split("@")[0] for each in result.recipe.methods.split(",")] == [
        "fading",
        "top_sigma",
    ]
    pipelines.save(result, tmp_path / "a.png")
    sources = (tmp_path / "a.png", to_link(result.recipe.to_dict()))
    for source in sources:
        again = pipelines.run(pipelines.open_recipe(source))
        assert again.tokens == result.tokens and not again.notes

    unused = run(HOT).recipe.to_dict()
    sent_to_a_worker = pickle.dumps(result.recipe)
    forget()
    for source in sources:
        with pytest.raises(InputError, match="not loaded here: fading, top_sigma"):
            pipelines.open_recipe(source)
    with pytest.raises(InputError, match="fading, top_sigma"):
        pipelines.run(pickle.loads(sent_to_a_worker))
    assert TokensRecipe(**unused).to_dict() == unused


@pytest.mark.parametrize(
    ("old", "new", "is_changed"),
    [
        ("* refine", "/ refine", True),
        ("* SHARE", "+ SHARE", True),
        ("0.5", "0.6", True),
        ("7", "3", True),
        ("8", "3", True),
        ("9", "3", False),
        ("knob(0.0", "knob(1.0", True),  # which turns the stored value off
        ("\n", "  # a comment\r\n", False),
        ("SHARE = ", "def other(): pass\nSHARE = ", False),
    ],
)
def test_a_changed_source_gets_a_note(load, old, new, is_changed):
    load(SOURCE)
    link = to_link(TokensRecipe(**HOT, refine=1).to_dict())
    load(SOURCE.replace(old, new), "moved.py")
    result = pipelines.run(pipelines.open_recipe(link))
    assert result.notes == [CHANGED] * is_changed
    assert not pipelines.run(result.recipe).notes


def test_a_renamed_knob_and_a_forgotten_plugin_are_named(load):
    load(SOURCE)
    fields = TokensRecipe(**HOT, refine=1).to_dict()
    load(SOURCE.replace("refine", "amount"))
    with pytest.raises(InputError, match=r"cut mine has changed.*no knob refine"):
        TokensRecipe(**fields)
    with pytest.raises(InputError, match=r"one of cfg, ramp, not 'fading'.*--plugin"):
        TokensRecipe(**HOT, guidance="fading")


def test_turning_a_method_off_takes_it_out_of_the_recipe(my_methods):
    recipe = TokensRecipe(**HOT, sigmas=1).changed(sigmas=0)
    assert recipe.to_dict() == TokensRecipe(**HOT).to_dict() and recipe.sigmas == 0


def test_a_knob_of_a_rule_that_is_not_chosen_gets_a_note(my_methods):
    assert run(HOT, fade=1).notes == [
        "The guidance rule fading is not chosen, so fade had no effect."
    ]


def test_a_recipe_cannot_load_code(tmp_path):
    (file := tmp_path / "mine.py").write_text("raise AssertionError")
    for key in ("plugin", "methods", "guidance"):
        with pytest.raises(InputError) as refusal:
            pipelines.open_recipe(to_link(HOT | {key: str(file)}))
        assert "AssertionError" not in str(refusal.value)


def test_the_command_and_the_program_that_the_page_offers(my_methods, triptych):
    result = run(HOT, sigmas=1)
    fields = result.recipe.to_dict()
    shutil.copy(my_methods, ".")

    forget()
    assert "No such option" in triptych("tokens cat --sigmas 1")[2]
    plugins.load_file("my_methods.py")
    command, program = as_command(fields), as_python(fields)
    assert str(Path.cwd()) not in command + program

    forget()
    code, output, _ = triptych(command.removeprefix("triptych") + " --json -o a.png")
    assert code == 0 and json.loads(output)["tokens"] == result.tokens
    forget()
    assert "top_sigma" in triptych("replay a.png")[2]
    assert json.loads(triptych("replay a.png --plugin=my_methods.py --json")[1])["notes"] == []

    forget()
    exec(program, variables := {})
    assert variables["result"].tokens == result.tokens


def test_help_lists_a_plugins_flags(my_methods, triptych):
    forget()
    output = triptych(f"tokens --help --plugin {my_methods}")[1]
    assert "--sigmas" in output and "cfg|ramp|fading" in output and "--plugin FILE" in output
