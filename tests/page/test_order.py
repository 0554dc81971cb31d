"""Requests, and their answers, may overtake one another."""

import asyncio

import pytest

from components.live.scheduler import Job, Priority
from components.live.session import Session, View
from components.views import bridge
from components.views.bridge import Action


@pytest.mark.parametrize("has_restarted", [False, True])
@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_a_model_that_is_announced_twice_runs(ann, has_restarted, order):
    """Gradio's list raises its event for the choice, and again as it loses the focus."""
    ann.open_tab("tokens")
    ann.choose_model("fashion-tokens")
    if has_restarted:
        ann.server.restart()
        ann.connect()
    ann.put(model="emoji-tokens")
    answers = [ann.controller.on_model(ann.session, ann.values) for _ in order]
    ann.receive(answers[order[0]] | answers[order[1]])  # both within one frame
    ann.wait()
    assert ann.result()["model"] == "emoji-tokens"


def test_a_seed_that_is_typed_while_a_model_is_being_chosen_stays(ann):
    ann.open_tab("tokens")
    ann.put(model="fashion-tokens")
    answer = ann.controller.on_model(ann.session, ann.values)
    ann.put(seed="5")
    ann.receive(answer)
    ann.wait()
    assert (ann.result()["model"], ann.result()["seed"]) == ("fashion-tokens", 5)


@pytest.mark.parametrize("is_one_frame", [False, True])
def test_the_later_example_wins_although_its_answer_comes_first(ann, is_one_frame):
    earlier, later = (
        ann.controller.on_apply(ann.session, Action(0, "example", label), ann.values)
        for label in ("Too few steps", "Four seeds")
    )
    for answer in [later | earlier] if is_one_frame else [later, earlier]:
        ann.receive(answer)
    ann.wait()
    assert (ann.controls["steps"], ann.controls["count"]) == (20, 4)
    assert len(ann.files_in("result")) == 4 and "data-is-earlier" not in ann.view("result")


@pytest.mark.parametrize(
    ("later", "runs"), [("open", True), ("type", True), ("stop", False), ("generate", False)]
)
def test_only_the_visitors_next_request_cancels_a_late_generate(ann, later, runs):
    ann.put(seed="71")
    late = (Action(ann.sequence + 1, "generate", None), dict(ann.values))
    ann.sequence += 1
    ann.put(seed="72")
    (ann.act if later == "stop" else ann.submit)(later)
    ann.controller.on_submit(ann.session, *late)
    ann.wait()
    assert (ann.result()["seed"] == 71) == runs
    if runs:  # the controls have moved on meanwhile
        assert "data-is-earlier" in ann.view("result")


def test_a_late_stop_is_not_lost_behind_the_pages_own_request(ann):
    ann.set("cfg", 5)
    late = Action(ann.sequence + 1, "stop", None)
    ann.sequence += 1
    ann.submit("open")
    ann.controller.act(ann.session, late)
    ann.pull()
    assert ann.text("status") == "Stopped."


def test_a_poll_that_times_out_as_a_job_ends_is_repeated(monkeypatch):
    job = Job(list, Priority.ASKED, print)

    class EndsUnseen:
        def views(self):
            was_finished, job.finished = job.finished, True
            return {"result": View(None, str)} if was_finished else {}

    session = Session()
    session.part("tab", EndsUnseen)
    session.add_job(job)
    monkeypatch.setattr(bridge, "POLL_SECONDS", 0.1)
    answer = asyncio.run(bridge.answer_poll(session, {}, 0))
    assert answer["views"] or answer["is_working"]
