import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import torch

import pipelines
from pipelines.catalog import registry
from pipelines.engines.preparation import warm_up
from pipelines.runtime.pool import POOL
from tests.support import RECIPES, ROOT, every_tab, run


def content(result):
    return result.samples.tobytes() if result.recipe.kind == "speech" else result.images


@every_tab
def test_a_stream_is_plain_data_that_ends_with_the_result(recipe):
    data = pickle.dumps(list(pipelines.stream(recipe | {"device": "cpu"})))
    assert b"torch" not in data
    *events, result = pickle.loads(data)
    done = [event.done for event in events if isinstance(event, pipelines.Progress)]
    assert len(done) > 5 and done == sorted(done)
    assert any(isinstance(e, pipelines.Preview) for e in events) == (recipe["kind"] != "speech")
    assert content(result) == content(run(result.recipe.to_dict()))
    assert result.recipe.precision == "float32" and result.seconds > 0


class WatchedLock:
    """A model's lock, which calls `on_wait` when a run has to wait for it."""

    def __init__(self, on_wait):
        self.lock = threading.Lock()
        self.on_wait = on_wait

    def __enter__(self):
        if not self.lock.acquire(blocking=False):
            self.on_wait()
            self.lock.acquire()

    def __exit__(self, *_):
        self.lock.release()


@every_tab
def test_a_second_run_waits_until_the_first_is_closed_on_any_thread(recipe, monkeypatch):
    expected = run(recipe)
    waits_or_ended = threading.Event()
    loaded = POOL.models[expected.recipe.model]
    monkeypatch.setattr(loaded, "lock", WatchedLock(on_wait=waits_or_ended.set))

    with ThreadPoolExecutor() as threads, closing(pipelines.stream(recipe)) as first:
        next(first)
        assert torch.is_grad_enabled(), "no mode may leak out of a paused stream"

        second = threads.submit(run, recipe)
        second.add_done_callback(lambda _: waits_or_ended.set())
        waits_or_ended.wait()
        assert not second.done(), "it used the model while the first run held it"

        threads.submit(next, first).result()
        threads.submit(first.close).result()
        assert content(second.result()) == content(expected)


@every_tab
def test_the_global_generator_is_neither_used_nor_moved(recipe):
    state = torch.random.get_rng_state()
    run(recipe)
    assert torch.equal(torch.random.get_rng_state(), state)


@every_tab
@pytest.mark.parametrize("precision", ["int8", "int4"])
def test_quantized_weights_are_used_only_when_asked_for(recipe, precision):
    result = run(recipe, precision=precision)
    assert result.recipe.precision == precision and run(recipe).recipe.precision == "float32"
    assert content(result) == content(run(result.recipe.to_dict()))


@every_tab
def test_warming_up_loads_a_built_in_model_and_no_other(recipe, monkeypatch):
    monkeypatch.setattr(POOL, "models", {})
    entries = registry.models(recipe["kind"])
    for entry in entries:
        warm_up(entry)
    assert list(POOL.models) == [entry.name for entry in entries if entry.built_in]


def test_other_weights_are_noted():
    assert "other weights" in run(RECIPES[0], weights="0123").notes[0]


def test_recipes_and_help_need_no_torch():
    program = (
        "import sys, pipelines\n"
        "from components.commands.group import build_commands\n"
        "pipelines.FlowRecipe(prompt='a cat')\n"
        "build_commands()(['flow', '--help'], standalone_mode=False)\n"
        "sys.exit(bool({'torch', 'gradio'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", program], cwd=ROOT).returncode == 0
