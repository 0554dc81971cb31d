"""The page's sweep is held to the server's limits, before anything is queued."""

from dataclasses import replace

import gradio as gr
import pytest

from components.live.limits import Limits
from components.live.services import Services
from components.live.session import Session
from components.state.controls import ControlsSnapshot
from components.tabs.speech import SpeechTab
from components.tabs.sweep import SweepPanel
from components.views.bridge import Action
from pipelines import SpeechRecipe
from pipelines.engines.local import Engine
from tests.support import run

HELLO = SpeechRecipe(text="Hello.", seed=1, device="cpu")


@pytest.fixture
def ask(hub, monkeypatch):
    """Press "Run the sweep" on a public server -> its status, and the jobs that were queued."""
    services = Services(Engine(), 1, Limits(max_seconds=10, allows_downloads=False))
    timed = replace(run(HELLO.to_dict()), timings={"load": 0, "sample": 1})
    services.estimator.record(HELLO, timed)
    queued = []
    monkeypatch.setattr(services.scheduler, "submit", queued.append)
    with gr.Blocks():
        tab = SpeechTab([HELLO.entry])
        tab.render()
        panel = SweepPanel(tab, services)

    def press(key="top_p", text="0.5, 0.9", seeds="", metrics=()):
        form = panel.form
        values = dict.fromkeys(form.widgets) | {form.seeds: seeds, form.metrics: list(metrics)}
        values |= {form.knob_lists["x"]: key, form.value_boxes["x"]: text}
        session = Session()
        panel.take(session, Action(1, "sweep", None), ControlsSnapshot(HELLO.entry, HELLO), values)
        return panel.session_part(session).request.message, queued

    return press


def test_a_sweep_within_the_limits_is_queued(ask):
    _, queued = ask(seeds="4", metrics=["length"])
    assert len(queued) == 1


@pytest.mark.parametrize(
    ("form", "message"),
    [
        (dict(seeds="6"), "this server allows 10 s"),
        (dict(seeds="999999999"), "may have 36 runs"),
        (dict(metrics=["wer"]), "whisper-base is not on this server"),
        (dict(key="model", text="small-voice, fun-cosyvoice3"), "Unknown model 'fun-cosyvoice3'"),
    ],
)
def test_refusals(ask, hub, form, message):
    status, queued = ask(**form)
    assert message in status
    assert not queued and not hub.asked
