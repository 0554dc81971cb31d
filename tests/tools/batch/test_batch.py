import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import pipelines
from pipelines.backend import memory
from pipelines.kinds import as_recipe
from pipelines.runner import run_batch
from pipelines.runtime.pool import POOL
from pipelines.tokens import pipeline
from pipelines.tools.batch.manifest import open_manifest
from tests import batches
from tests.support import ROOT, TRIPTYCH, run

OUT = Path("out")
QUICK = [dict(kind="flow", prompt="a cat", steps=2), dict(kind="speech", text="Hi")]


def test_a_mixed_batch(triptych, monkeypatch):
    Path("in").mkdir()
    shutil.copy(ROOT / "assets/examples/fox.png", "in")
    Path("in/rows.csv").write_text(
        "kind;prompt;text;class;cfg;steps;count;image;avoid tokens\n"
        "tokens;a cat;;;1,5\nflow;pink;;;;2;;fox.png\nflow;a cat;;;99\nspeech;;Hi\n"
        "tokens;;;owl;2;;2\nspeech;;Hi;;;;;;9999\nflow;a zebra;;;;2\n"
    )
    loads, load = [], POOL._load_from_disk
    monkeypatch.setattr(POOL, "models", {})
    monkeypatch.setattr(memory, "free_memory", lambda _: 15e6 if loads else 1e12)
    monkeypatch.setattr(POOL, "_load_from_disk", lambda e, *a: loads.append(e.name) or load(e, *a))
    monkeypatch.setattr("pipelines.checkpoints.weights.require_host_memory", lambda *_: None)
    code, out, error = triptych("batch in/rows.csv -o out --device cpu --json")
    assert loads == ["emoji-flow", "emoji-tokens", "small-voice"]  # with room for only one
    assert code == 1 and json.loads(out).items() >= {"done": 5, "failed": 2}.items()
    assert "Row 4: cfg must be" in error and "Row 7: Token ids" in error and "zebra" in error

    lines = {line["row"]: line for line in batches.manifest(OUT)}
    assert [row for row, line in lines.items() if line["status"] == "failed"] == [4, 7]
    assert list(lines) == list(range(2, 9)) and lines[2]["seconds"] > 0
    assert len(lines[6]["files"]) == 2
    batches.assert_as_alone(OUT / lines[3]["file"], image="in/fox.png")
    for name in [lines[2]["file"], lines[5]["file"], *lines[6]["files"]]:
        batches.assert_as_alone(OUT / name)


@pytest.mark.parametrize("speculative", [False, True])
def test_recipes_in_one_batch_give_their_own_tokens_in_shared_passes(speculative, monkeypatch):
    shared = dict(kind="tokens", device="cpu", speculative=speculative, cfg_interval=40)
    recipes = [
        as_recipe(shared | own)
        for own in (
            dict(prompt="a big cat above a house on blue", seed=1, temperature=1.4),
            dict(class_="owl", seed=2, cfg=3, count=2, top_p=0.8),
            dict(prompt="a bee and a zebra", seed=3, cfg=2, greedy=True),
        )
    ]
    alone, decodes, decode = list(map(pipelines.run, recipes)), [], pipeline.decode
    monkeypatch.setattr(pipeline, "decode", lambda *a, **k: decodes.append(a) or decode(*a, **k))
    together = run_batch(recipes)
    assert len(decodes) == 1
    for ours, theirs in zip(together, alone, strict=True):
        assert (ours.tokens, ours.images, ours.notes) == (
            theirs.tokens,
            theirs.images,
            theirs.notes,
        )
        assert ours.recipe == theirs.recipe


def test_one_failure_in_one_batch_costs_only_itself(monkeypatch):
    family = type(pipelines.TokensRecipe.find_model().family)

    def embed_condition(self, model, recipe, state, real=family.embed_condition):
        assert recipe.seed, "no zero"
        return real(self, model, recipe, state)

    recipes = [dict(kind="tokens", prompt="a cat", seed=seed, device="cpu") for seed in (0, 1)]
    monkeypatch.setattr(family, "embed_condition", embed_condition)
    failed, fine = run_batch(list(map(as_recipe, recipes)))
    assert "no zero" in str(failed) and fine.tokens == run(recipes[1]).tokens


@pytest.mark.slow
def test_after_a_kill_the_same_command_goes_on(triptych):
    recipes = [dict(kind="flow", prompt="a cat", steps=15)] * 8 + QUICK
    source = batches.write(Path("rows.jsonl"), recipes)
    command = [*TRIPTYCH, "batch", source, "-o", OUT, "--device", "cpu"]
    with subprocess.Popen(command) as process:
        batches.wait_for_files(OUT, 3, process)
        process.kill()
    early = {path: path.stat().st_mtime_ns for path in OUT.glob("0*")}
    assert len(early) < len(recipes)
    # The worst moments too: a file without its line, half a line, and half a file.
    first, second, *_ = (OUT / "manifest.jsonl").read_text().splitlines()
    (OUT / "manifest.jsonl").write_text(f"{first}\n{second[:30]}")
    (OUT / ".triptych-0.part").write_text("half")

    code, _, error = triptych("batch rows.jsonl -o out --device cpu")
    assert code == 0 and "10 done (1 earlier)" in error
    assert all(path.stat().st_mtime_ns == time for path, time in early.items())
    batches.assert_complete(OUT, recipes)


def test_an_edited_file_runs_only_what_is_new_or_missing(triptych):
    batches.write(Path("rows.jsonl"), [*QUICK, {"kind": "video"}])
    assert triptych("batch rows.jsonl -o out --device cpu")[0] == 1
    flow, speech, _ = batches.manifest(OUT)
    (OUT / speech["file"]).unlink()
    batches.write(Path("rows.jsonl"), recipes := [QUICK[0] | {"prompt": "an owl"}, *QUICK])
    code, _, error = triptych("batch rows.jsonl -o out --device cpu")
    assert code == 0 and "3 done (1 earlier)" in error
    _, moved, again = batches.manifest(OUT)
    assert moved == flow | {"row": 2} and again["seed"] == speech["seed"]
    batches.assert_complete(OUT, recipes)


def test_a_folder_belongs_to_one_batch_at_a_time(triptych):
    for name in ("a.jsonl", "b.jsonl"):
        batches.write(Path(name), QUICK[:1])
    with open_manifest(OUT, "a.jsonl"):
        assert "Another batch is writing" in triptych("batch a.jsonl -o out")[2]
    assert "holds the batch a.jsonl" in triptych("batch b.jsonl -o out")[2]
    assert "needs --ray" in triptych("batch a.jsonl -o out --workers 2")[2]


def test_version_1_goes_on(triptych):
    shutil.copytree(ROOT / "tests" / "formats" / "batch-1", OUT)
    done, unfinished = batches.manifest(OUT)
    (OUT / unfinished["file"]).unlink(missing_ok=True)
    assert "2 done (1 earlier)" in triptych("batch out/rows.csv -o out")[2]
    kept, again = batches.manifest(OUT)
    assert kept == done and again["file"] == unfinished["file"]


def test_without_ray_only_its_flag_is_refused(triptych, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    batches.write(Path("a.jsonl"), QUICK[:1])
    code, _, error = triptych("batch a.jsonl -o out --ray local")
    assert code == 2 and "needs Ray" in error and triptych("batch a.jsonl -o out")[0] == 0
