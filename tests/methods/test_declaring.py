"""A method's signature is its interface, and a mistake in it is refused by name."""

import re

import pytest
import torch

import pipelines
from components.commands.group import build_commands
from pipelines import FlowRecipe, InputError, SpeechRecipe, TokensRecipe, knob
from pipelines.core.knobs import Range
from pipelines.methods import plugins
from pipelines.methods.declared import METHODS
from tests.support import ROOT

CUT = "import pipelines\n@pipelines.cut\ndef {name}(ids, scores, *, {knob}):\n    return scores\n"


def load(folder, text, name="mine.py"):
    (folder / name).write_text(text)
    plugins.load_file(folder / name)


def test_knobs_go_to_the_kinds_that_a_method_serves(my_methods):
    keys = {each: set(each.knobs()) & {"sigmas", "fade"} for each in (FlowRecipe, SpeechRecipe)}
    assert keys == {FlowRecipe: {"fade"}, SpeechRecipe: {"sigmas"}}
    *_, sigmas, fade = TokensRecipe.knobs().values()
    assert (sigmas.key, sigmas.range, sigmas.default) == ("sigmas", Range(0, 5, 0.1), 0)
    assert fade.help == "Weaken guidance towards the end of the run."
    assert TokensRecipe.knobs()["guidance"].choices == ("cfg", "ramp", "fading")
    assert FlowRecipe.knobs()["solver"].choices[-1] == "ralston"


def test_each_type_of_knob_is_read_as_people_type_it():
    @pipelines.cut(kinds=["tokens"])
    def many(
        input_ids,
        scores,
        *,
        lambda_: "float" = knob(1, 0, 2),
        odd=knob(1, 1, 9, 2),
        on=knob(False),
        side=knob("left_edge", choices=["left_edge", "Right"]),
        fixed=3,
    ):
        return scores * lambda_ * fixed

    typed = {"lambda": "0,5", "odd": "3.0", "on": "TRUE", "side": "right"}
    fields = TokensRecipe(class_=0, **typed).to_dict()
    assert [fields[key] for key in typed] == [0.5, 3, True, "Right"]
    assert TokensRecipe(class_=0, lambda_=2, side="Left edge").to_dict()["lambda"] == 2
    assert many(None, torch.ones(1)) == 3 and "on" not in SpeechRecipe.knobs()
    for bad, message in [
        ({"odd": 2}, "odd must be from 1 to 9 in steps of 2"),
        ({"lambda": 3}, "lambda must be a number from 0 to 2"),
        ({"lambda": "nan"}, "lambda must be a number"),
        ({"side": "up"}, "side: Input should be 'left_edge' or 'Right'"),
        ({"sied": "Right"}, "Did you mean side"),
    ]:
        with pytest.raises(InputError, match=message):
            TokensRecipe(class_=0, **bad)


@pytest.mark.parametrize(
    ("name", "parameter", "message"),
    [
        ("top_k", "n=pipelines.knob(0)", "same name as Triptych's cut top_k"),
        ("mine", "temperature=pipelines.knob(0)", "knob temperature of the cut mine has a name"),
        ("mine", "min_p=pipelines.knob(0.0)", "already a knob of Triptych's cut min_p"),
        ("mine", "entry=pipelines.knob(0)", "knob entry"),
        ("mine", "class_=pipelines.knob(0)", "knob class "),
        ("mine", "no_greedy=pipelines.knob(0)", "knob no_greedy"),
        ("mine", "Alpha=pipelines.knob(0)", "a to z"),
        ("mine", "n=1", "would never run"),
        ("mine", "n=pipelines.knob(0), m", r"must take \(input_ids, scores\)"),
        ("mine", "n=pipelines.knob(9, low=0, high=5)", "leaves out its default, 9"),
        ("mine", "n=pipelines.knob(0, low=0)", "finite high"),
        ("mine", "n=pipelines.knob(0.0, 0, 1, 0)", "step above 0"),
        ("mine", "n: int = pipelines.knob(0, 0, 1, 0.1)", "whole numbers"),
        ("mine", "n: int = pipelines.knob(0.5)", "of type int"),
        ("mine", "n=pipelines.knob(None)", "must be a bool, int, float or str"),
        ("mine", "n=pipelines.knob('a', choices=['b'])", "its default among them"),
    ],
)
def test_a_bad_declaration(tmp_path, name, parameter, message):
    with pytest.raises(InputError, match=f"plug-in .*mine.py.*{message}"):
        load(tmp_path, CUT.format(name=name, knob=parameter))


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        ("import absent", r"No module named 'absent' \(line 5\)"),
        ("def (", "SyntaxError.*line 5"),
        ("raise SystemExit(0)", "SystemExit"),
    ],
)
def test_a_file_that_fails_leaves_nothing_behind(tmp_path, ending, message):
    with pytest.raises(InputError, match=f"mine.py.*{message}"):
        load(tmp_path, CUT.format(name="mine", knob="n=pipelines.knob(0)") + ending)
    assert "mine" not in METHODS and "n" not in TokensRecipe.knobs()


def test_a_file_may_load_twice_but_two_may_not_share_a_name(tmp_path):
    text = CUT.format(name="mine", knob="n=pipelines.knob(0)")
    load(tmp_path, text)
    load(tmp_path, text)
    with pytest.raises(InputError, match=r"other\.py.*same name as the cut mine in mine\.py"):
        load(tmp_path, text, "other.py")


def test_a_file_as_windows_saves_it_imports_its_neighbour_and_hides_no_library(tmp_path):
    (tmp_path / "neighbour_of_mine.py").write_text("HIGH = 7")
    text = "import json, neighbour_of_mine as near  # é\njson.loads('1')\n"
    text += CUT.format(name="mine", knob="n=pipelines.knob(0, 0, near.HIGH)")
    (tmp_path / "json.py").write_text(text, encoding="utf-8-sig", newline="\r\n")
    plugins.load_file(tmp_path / "json.py")
    assert TokensRecipe.knobs()["n"].range.high == 7


def test_two_plugins_may_have_the_same_file_names(tmp_path):
    for name, high in {"first": 3, "second": 4}.items():
        (folder := tmp_path / name).mkdir()
        (folder / "my_utils.py").write_text(f"HIGH = {high}")
        knob_text = f"{name}=pipelines.knob(0, 0, my_utils.HIGH)"
        load(folder, "import my_utils\n" + CUT.format(name=name, knob=knob_text))
    assert [TokensRecipe.knobs()[name].range.high for name in ("first", "second")] == [3, 4]


@pytest.fixture
def new_process(monkeypatch):
    monkeypatch.setattr(plugins, "_has_started", False)
    plugins._load_installed.cache_clear()


def test_the_environment_and_entry_points_load_plugins(new_process, tmp_path, monkeypatch):
    for name in ("listed", "also_listed", "installed"):
        (tmp_path / f"{name}.py").write_text(
            CUT.format(name=name, knob=f"{name}=pipelines.knob(0)")
        )
    (info := tmp_path / "mine-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[triptych.plugins]\nbad = absent\ngood = installed\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("TRIPTYCH_PLUGINS", f"{tmp_path}/listed.py, {tmp_path}/also_listed.py,")
    with pytest.warns(UserWarning, match="plug-in bad"):
        assert list(TokensRecipe.knobs())[-3:] == ["installed", "listed", "also_listed"]
    assert plugins.is_installed(METHODS["installed"])
    assert not plugins.is_installed(METHODS["listed"])


def test_a_missing_file_in_the_environment_fails_every_time(new_process, monkeypatch, triptych):
    monkeypatch.setenv("TRIPTYCH_PLUGINS", "gone.py")
    for _ in range(2):
        assert triptych("models") == (2, "", "Error: The plug-in gone.py is not a file.\n")
    monkeypatch.delenv("TRIPTYCH_PLUGINS")
    assert triptych("models")[0] == 0


def test_no_knob_can_take_a_flag_or_an_element_of_the_page(tmp_path):
    names = set()
    for command in build_commands().registered_commands[:3]:
        names |= set(command.callback.__annotations__) - {"as_json", "class_"}
    for file in (ROOT / "components").rglob("*"):
        if file.suffix in (".py", ".html"):
            names |= set(re.findall(r"(?:\{kind\}|\"tokens|\"speech)-(\w+)\"", file.read_text()))
    assert {"output", "plugin", "strip"} <= names

    rule = "@pipelines.guidance\ndef rule(a, b, c, d, {knob}): pass\n"
    allowed = []
    for name in sorted(names):
        parameter = f"{name}=pipelines.knob(0)"
        for role in (CUT, "import pipelines\n" + rule):
            try:
                load(tmp_path, role.format(name="mine", knob=parameter))
            except InputError:
                break
            METHODS.pop("mine", None)
        else:
            allowed.append(name)
    assert not allowed
