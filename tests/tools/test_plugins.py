"""A user's methods in sweeps, batches and calibration."""

import csv
import json
from pathlib import Path

import pytest

import pipelines
from pipelines import InputError
from pipelines.methods import plugins
from pipelines.methods.declared import METHODS
from pipelines.tools.calibration import procedure
from pipelines.tools.sweep import measuring
from tests import batches
from tests.plugin_files import write_plugin
from tests.support import run, spy

FLOW = dict(kind="flow", prompt="a cat", seed=3, steps=2, cfg=4)
TOKENS = {"kind": "tokens", "model": "fashion-tokens", "class": "bag", "seed": 1}
OUT = Path("out")


@pytest.fixture
def plugin(triptych):
    return write_plugin(Path())


@pytest.fixture
def forget():
    """Returns a function that unloads the plug-ins, as starting a new process does."""
    ours = dict(METHODS)

    def unload():
        for name in METHODS.keys() - ours.keys():
            del METHODS[name]

    return unload


def weaken_more(plugin):
    plugin.write_text(plugin.read_text().replace("fade * step.progress", "fade"))


def test_a_knob_is_an_axis_also_at_its_default(plugin):
    plugins.load_file(plugin)
    result = pipelines.sweep(TOKENS, "keep=0,1,3", metrics="tokens_kept")
    assert [row["keep"] for row in result.rows] == [0, 1, 3]
    everything, *cut = (row["tokens_kept"] for row in result.rows)
    assert everything > 100 and cut == [1, 3]


def test_a_knob_that_would_share_a_metrics_column_is_refused():
    @pipelines.cut
    def calm(input_ids, scores, *, entropy: float = pipelines.knob(0.0)):
        return scores

    with pytest.raises(InputError, match="cannot share the column entropy"):
        pipelines.sweep(TOKENS, "entropy=0,1", metrics="entropy")


def test_rules_and_solvers_are_axes_and_a_broken_one_fails_alone(triptych, plugin, forget):
    Path("base.json").write_text(json.dumps(FLOW))
    axes = "--x guidance=broken,cfg,fading --y solver=euler,ralston --metric forward_passes"
    files = "-o grid.png --csv runs.csv --plot plot.svg"
    code, _, error = triptych(f"sweep base.json --plugin {plugin} {axes} {files} --device cpu")
    assert code == 1 and "guidance rule broken returned NaN" in error
    with Path("runs.csv").open(encoding="utf-8") as file:
        assert [row["forward_passes"] for row in csv.DictReader(file)] == ["", *"22", "", *"44"]
    assert "solver = ralston" in Path("plot.svg").read_text("utf-8")

    forget()
    code, _, error = triptych("replay grid.png")
    assert code == 2 and "not loaded here: broken, fading, ralston" in error


def test_a_sweep_makes_only_an_edited_methods_runs_again(triptych, plugin, monkeypatch):
    Path("base.json").write_text(json.dumps(FLOW))
    command = f"sweep base.json --plugin {plugin} --x guidance=cfg,fading --runs runs --device cpu"
    assert triptych(command)[0] == 0
    assert "2 of them were done earlier" in triptych(command)[2]
    weaken_more(plugin)
    calls = spy(monkeypatch, measuring, "run_batch")
    assert triptych(command)[0] == 0
    assert [recipe.guidance for (recipes,), _ in calls for recipe in recipes] == ["fading"]


def test_a_method_goes_along_to_another_model(plugin, tiny_omnigen):
    plugins.load_file(plugin)
    base = FLOW | {"guidance": "fading", "fade": 1, "width": 128, "height": 128}
    axis = ("model", [tiny_omnigen["model"]])
    (row,) = pipelines.sweep(base, axis, metrics={"fading": lambda run: run.recipe.fade}).rows
    assert row["fading"] == 1


@pytest.mark.parametrize("name", ["rows.csv", "rows.jsonl"])
def test_a_batch_takes_its_knobs_and_a_broken_one_fails_alone(name, triptych, plugin):
    recipes = [TOKENS | {"keep": 2}, TOKENS, FLOW | {"guidance": "fading", "fade": 1.0}]
    rows = [TOKENS | {"guidance": "broken"}, *recipes]
    batches.write(Path("rows.jsonl"), rows)
    with Path("rows.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(TOKENS | FLOW | rows[1] | rows[3]))
        writer.writeheader()
        writer.writerows(rows)

    code, _, error = triptych(f"batch {name} -o out --plugin {plugin} --device cpu")
    assert code == 1 and "guidance rule broken returned NaN" in error and "Ignored" not in error
    for line, recipe in zip(batches.manifest(OUT)[1:], recipes, strict=True):
        assert pipelines.open_recipe(OUT / line["file"]).to_dict().items() >= recipe.items()
        batches.assert_as_alone(OUT / line["file"])


def test_a_batch_goes_on_after_an_edit_but_not_without_its_plugin(triptych, plugin, forget):
    Path("rows.csv").write_text(
        "kind,prompt,steps,keep,guidance\nflow,a cat,2,,fading\ntokens,a,,2"
    )
    command = "batch rows.csv -o out --device cpu"
    assert triptych(f"{command} --plugin {plugin}")[0] == 0
    faded, cut = batches.manifest(OUT)

    forget()
    code, _, error = triptych(command)
    assert code == 2 and "not loaded: fading, keep_best" in error
    assert batches.manifest(OUT) == [faded, cut]

    weaken_more(plugin)
    assert "2 done (1 earlier)" in triptych(f"{command} --plugin {plugin}")[2]
    again, kept = batches.manifest(OUT)
    assert kept == cut and again["seed"] == faded["seed"] and again["methods"] != faded["methods"]


def test_a_printed_recipe_is_a_row_and_its_record_is_no_remark(triptych, plugin):
    plugins.load_file(plugin)
    batches.write(Path("rows.jsonl"), [run(TOKENS, keep=2).recipe.to_dict()])
    code, _, error = triptych("batch rows.jsonl -o out --device cpu")
    assert code == 0 and "note" not in error.lower()


def test_a_column_of_remarks_may_be_called_method(triptych):
    Path("rows.csv").write_text("kind,prompt,steps,method\nflow,a cat,1,by eye\n")
    code, _, error = triptych("batch rows.csv -o out --device cpu")
    assert code == 0 and "such a name: 'method'" in error


def test_a_calibration_runs_with_a_rule_and_its_link_has_it(triptych, plugin, monkeypatch):
    monkeypatch.setattr(procedure, "SHARES_TO_TRY", (0.5,))
    monkeypatch.setattr(procedure, "METHODS", procedure.METHODS[:1])
    Path("prompts.txt").write_text("a cat\na fox")
    command = f"calibrate --plugin {plugin} --prompts prompts.txt --steps 4 --order 1 --json"
    plain, faded = (
        json.loads(triptych(f"{command} --device cpu {flags}")[1])
        for flags in ("", "--guidance fading --fade 1")
    )
    assert plain["profile"]["coefficients"] != faded["profile"]["coefficients"]
    linked = pipelines.open_recipe(faded["link"])
    assert (linked.guidance, linked.fade) == ("fading", 1)

    code, _, error = triptych(f"{command} --device cpu --guidance broken")
    assert code == 1 and "guidance rule broken returned NaN" in error
