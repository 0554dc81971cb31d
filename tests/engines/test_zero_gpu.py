"""The ZeroGPU engine, with a fork on the CPU in the GPU's place."""

import gc

import numpy as np
import pytest
from PIL import Image

import pipelines
from pipelines import FlowRecipe, GenerationError, InputError
from pipelines.catalog import registry
from pipelines.engines.zero_gpu import QUOTA_PER_SECOND, ZeroGPUEngine, declared_seconds
from pipelines.flow.families.omnigen.family import OmniGenFamily
from pipelines.kinds import as_recipe
from pipelines.methods.plugins import load_file
from pipelines.runner import stream_with_trace
from pipelines.runtime.pool import POOL
from pipelines.tools.batch.manifest import Manifest
from pipelines.tools.calibration import procedure
from pipelines.tools.calibration.settings import CalibrationSettings
from pipelines.tools.calibration.start import calibrate_flow_model
from pipelines.tools.sweep.plan import Sweep
from pipelines.tools.sweep.runner import SweepRunner
from tests import forking, stand_in
from tests.plugin_files import write_plugin
from tests.support import ROOT, every_tab, run

FOX = ROOT / "assets" / "examples" / "fox.png"


@pytest.fixture
def engine(monkeypatch, two_threads):
    """With one thread, OpenMP would have no team of threads to lose in the fork."""
    monkeypatch.setattr(forking, "durations", [])
    return ZeroGPUEngine(forking.GPU, "cpu", "float32")


def assert_identical(a, b):
    assert a.recipe.to_dict() == b.recipe.to_dict()
    assert np.array_equal(*(r.samples if r.recipe.kind == "speech" else r.images for r in (a, b)))


@pytest.fixture(params=["flow", "tokens", "speech"])
def published(request, tiny_omnigen, repositories):
    if request.param == "flow":
        return tiny_omnigen | {"image": FOX, "max_input_size": 32}
    if request.param == "tokens":
        model = pipelines.add_model(repositories / "FoundationVision/LlamaGen/c2i_B_256.pt")
        return dict(kind="tokens", model=model, class_=3, seed=1)
    model = pipelines.add_model(repositories / stand_in.COSYVOICE)
    return dict(kind="speech", model=model, text="Hi", seed=1, min_tokens=8, max_tokens=9)


def test_a_published_model_loads_at_the_start_and_runs_in_one_call(engine, published, monkeypatch):
    recipe = as_recipe(published | {"precision": "bfloat16", "offload_model": True})
    assert engine.select_models([recipe.entry], named=True) == [recipe.entry]
    monkeypatch.setattr(POOL, "_load_from_disk", None)
    *_, result = engine.run(stream_with_trace, recipe)
    assert forking.durations == [declared_seconds(recipe)] and result.trace
    assert engine.spends_quota(recipe.entry) and engine.describe_device(recipe.entry) == "ZeroGPU"
    assert "in float32, with no offload" in engine.notes(recipe)[0]
    assert_identical(result, run(published))


@every_tab
def test_a_built_in_model_costs_no_quota_and_would_survive_a_fork(engine, recipe):
    expected, recipe = run(recipe), as_recipe(recipe | {"device": "cuda"})
    *_, result = engine.run(stream_with_trace, recipe)
    assert (
        not forking.durations
        and result.device == "cpu"
        and "none" in engine.describe_quota([recipe])
    )
    assert not engine.spends_quota(recipe.entry) and engine.describe_device(recipe.entry) == "CPU"
    *_, forked = engine.run_on_gpu(stream_with_trace, recipe.changed(device="cpu"), {})
    assert_identical(result, expected)
    assert_identical(forked, expected)


@pytest.mark.slow
def test_each_sample_of_a_sweep_or_a_calibration_is_one_call(
    engine, tiny_omnigen, monkeypatch, tmp_path
):
    sweep = Sweep.plan(FlowRecipe(**tiny_omnigen), "cfg=1,3")
    *_, last = SweepRunner(sweep, Manifest(tmp_path, "sweep")).run(engine, for_visitor=True)
    assert len(forking.durations) == 2
    assert Image.open(last.file).tobytes() == run(tiny_omnigen, cfg=3).images[0].tobytes()

    monkeypatch.setattr(procedure, "SHARES_TO_TRY", (0.5,))
    monkeypatch.setattr(procedure, "METHODS", procedure.METHODS[:1])
    given, size = (
        (tiny_omnigen["model"], CalibrationSettings(["a", "b"], 7, 1)),
        dict(width=32, height=32),
    )
    *_, progress, there = calibrate_flow_model(*given, engine, **size)
    *_, here = calibrate_flow_model(*given, device="cpu", **size)
    assert len(forking.durations) == 2 + progress.total and there.fits == here.fits


def test_a_plugin_runs_in_the_fork_and_a_broken_one_fails_alone(engine, tiny_omnigen, tmp_path):
    load_file(write_plugin(tmp_path))
    recipe = FlowRecipe(**tiny_omnigen, guidance="fading", fade=1, solver="ralston")
    with pytest.raises(GenerationError, match="guidance rule broken returned NaN"):
        list(engine.run(stream_with_trace, FlowRecipe(**tiny_omnigen, guidance="broken")))
    *_, result = engine.run(stream_with_trace, recipe)
    assert len(forking.durations) == 2
    assert_identical(result, pipelines.run(recipe.changed(device="cpu")))
    assert result.images != run(tiny_omnigen).images


def test_errors_keep_their_text(engine, tiny_omnigen, monkeypatch):
    with pytest.raises(InputError, match="takes no side over"):
        list(
            engine.run(
                stream_with_trace, FlowRecipe(**tiny_omnigen, image=Image.new("RGB", (1, 999)))
            )
        )
    monkeypatch.setattr(OmniGenFamily, "draw", lambda *_: 1 / 0)
    with pytest.raises(GenerationError, match="division by zero"):
        list(engine.run(stream_with_trace, FlowRecipe(**tiny_omnigen)))


class Garbage:
    """It refers to itself, so only the collector frees it. That creates a file."""

    def __init__(self, path):
        self.path = path
        self.cycle = self

    def __del__(self):
        self.path.touch()


def collect_garbage(recipe):
    yield gc.collect()


def test_a_worker_leaves_the_servers_garbage_to_the_server(engine, tiny_omnigen, tmp_path):
    freed = tmp_path / "freed"
    gc.disable()
    try:
        Garbage(freed)
        list(engine.run(collect_garbage, FlowRecipe(**tiny_omnigen)))
        assert not freed.exists()
    finally:
        gc.enable()
    gc.collect()
    assert freed.exists()


def test_the_advice_for_the_host_stays_apart(engine, tiny_omnigen, monkeypatch):
    def fail(*_):
        raise GenerationError("NaN.", host_advice="Check the weights.")

    monkeypatch.setattr(OmniGenFamily, "draw", fail)
    with pytest.raises(GenerationError, match="Check the weights") as raised:
        list(engine.run(stream_with_trace, FlowRecipe(**tiny_omnigen)))
    assert raised.value.visitor_message == "NaN." and len(forking.durations) == 1


def test_by_default_a_tab_has_one_published_model_and_a_broken_one_is_left_out(
    engine, hub, monkeypatch, capsys
):
    monkeypatch.setattr("pipelines.backend.memory.gpu_memory", lambda _: 48e9)
    offered = engine.select_models(registry.models("speech"), named=False)
    assert [entry.name for entry in offered] == ["small-voice", "fun-cosyvoice3"]
    hub.faults["c2i_B_256.pt"] = 403
    offered = engine.select_models([registry.find_model("tokens", "llamagen-b-256")], named=True)
    assert offered == [registry.find_model("tokens")] and "refused (403)" in capsys.readouterr().err


@pytest.mark.parametrize(
    "entry", [e for e in registry.models() if not e.built_in], ids=lambda e: e.name
)
def test_the_default_request_fits_an_anonymous_visitors_two_minutes(entry):
    said = "Hello! I am a language model, and I speak one token at a time."
    given = (
        {"class": 0} if entry.classes else {"text" if entry.kind == "speech" else "prompt": said}
    )
    assert (
        QUOTA_PER_SECOND
        * declared_seconds(as_recipe({"kind": entry.kind, "model": entry.name} | given))
        <= 120
    )


def test_the_duration_follows_the_recipe():
    usual = FlowRecipe(model="omnigen-v1", prompt="a cat")
    changes = [{"steps": 10}, {"width": 512}, {}, {"count": 2}, {"width": 2048, "height": 2048}]
    durations = [declared_seconds(usual.changed(**change)) for change in changes]
    assert durations == sorted(set(durations))
