"""The order of the jobs on the models. Each job here goes on only when the test lets it."""

import queue
import threading

import gradio as gr
import pytest

from components.live.limits import Limits
from components.live.scheduler import END_OF_TURN, Job, Priority, QueueFullError, Scheduler
from components.live.visitors import HOST, Visitor, find_address
from pipelines import DownloadError, GenerationError

PATIENCE = 60  # seconds, so that a broken scheduler cannot hang the tests
ANN = Visitor("office", "ann")
BEN = Visitor("office", "ben")
CAT = Visitor("home", "cat")


class Bench:
    """Jobs that tell when they start, and take a step each time that `step` is called."""

    def __init__(self, workers=1, max_waiting=8, **limits):
        self.scheduler = Scheduler(workers, max_waiting)
        self.limits = Limits(**limits)
        self.log = queue.SimpleQueue()
        self.permits = {}

    def submit(self, name, priority=Priority.ASKED, steps=1, visitor=HOST, after_step=None):
        self.permits[name] = threading.Semaphore(0)

        def work():
            self.log.put(f"{name} starts")
            try:
                for _ in range(steps):
                    assert self.permits[name].acquire(timeout=PATIENCE)
                    yield after_step
                self.log.put(f"{name} ends")
            except GeneratorExit:
                self.log.put(f"{name} is closed")
                raise

        job = Job(work, priority, self.log_error, visitor=visitor, limits=self.limits)
        self.scheduler.submit(job)
        return job

    def log_error(self, error):
        self.log.put(error.visitor_message)

    def step(self, name, times=1):
        self.permits[name].release(times)

    def hold(self, visitor=HOST):
        """Keep the worker busy until `expect_order`."""
        self.submit("held", visitor=visitor)
        self.expect("held starts")

    def expect_order(self, *names):
        self.step("held")
        self.expect("held ends")
        for name in names:
            self.expect(f"{name} starts", f"{name} ends")

    def expect(self, *lines):
        assert [self.log.get(timeout=PATIENCE) for _ in lines] == list(lines)


@pytest.mark.parametrize("priority", [Priority.LIVE, Priority.STRIP])
def test_what_nobody_asked_for_gives_way_at_its_next_step_and_starts_again(priority):
    bench = Bench()
    bench.submit("unasked", priority, steps=2)
    bench.expect("unasked starts")
    generate = bench.submit("generate", Priority.ASKED)
    assert bench.scheduler.jobs_ahead(generate) == 0
    bench.step("unasked")
    bench.expect("unasked is closed", "generate starts")
    bench.step("generate")
    bench.expect("generate ends", "unasked starts")
    bench.step("unasked", times=2)
    bench.expect("unasked ends")


def test_jobs_go_by_priority_and_then_in_turn():
    bench = Bench()
    bench.submit("first", Priority.ASKED)
    bench.expect("first starts")
    jobs = {
        "strip": bench.submit("strip", Priority.STRIP, steps=0),
        "live": bench.submit("live", Priority.LIVE, steps=0),
        "second": bench.submit("second", Priority.ASKED, steps=0),
        "third": bench.submit("third", Priority.ASKED, steps=0),
    }
    assert [bench.scheduler.jobs_ahead(job) for job in jobs.values()] == [4, 3, 1, 2]
    bench.step("first")
    bench.expect("first ends")
    for name in ("second", "third", "live", "strip"):
        bench.expect(f"{name} starts", f"{name} ends")


def test_with_a_free_worker_nothing_gives_way():
    bench = Bench(workers=2)
    bench.submit("strip", Priority.STRIP)
    bench.expect("strip starts")
    bench.submit("generate", Priority.ASKED)
    bench.expect("generate starts")
    bench.step("strip")
    bench.expect("strip ends")
    bench.step("generate")
    bench.expect("generate ends")


def test_a_cancelled_job_stops_or_never_starts_and_frees_its_place_in_a_full_queue():
    bench = Bench(max_waiting=1)
    running = bench.submit("running", Priority.ASKED, steps=2)
    bench.expect("running starts")
    waiting = bench.submit("waiting", Priority.ASKED)
    with pytest.raises(GenerationError, match="queue is full"):
        bench.submit("refused", Priority.ASKED)

    waiting.cancel()
    running.cancel()
    bench.submit("next", Priority.ASKED, steps=0)
    bench.step("running")
    bench.expect("running is closed", "next starts", "next ends")


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (DownloadError("Refused.", host_advice="Log in."), "Refused."),
        (gr.Error("No quota &amp; no GPU.", print_exception=False), "No quota & no GPU."),
        (KeyError("x"), "The run failed unexpectedly. KeyError: 'x'"),
    ],
)
def test_an_error_reaches_the_visitor_and_the_worker_lives_on(error, message):
    def fail():
        raise error

    bench = Bench()
    bench.scheduler.submit(Job(fail, Priority.ASKED, bench.log_error))
    bench.submit("next", Priority.ASKED, steps=0)
    bench.expect(message, "next starts")


def test_turns_go_round_the_addresses_and_within_each_round_its_visitors():
    bench = Bench()
    bench.hold(ANN)
    senders = {"ann 1": ANN, "ann 2": ANN, "ben 1": BEN, "ben 2": BEN, "cat 1": CAT, "cat 2": CAT}
    jobs = {name: bench.submit(name, steps=0, visitor=who) for name, who in senders.items()}
    order = ["cat 1", "ben 1", "cat 2", "ann 1", "ben 2", "ann 2"]
    assert [bench.scheduler.jobs_ahead(jobs[name]) for name in order] == [1, 2, 3, 4, 5, 6]
    bench.expect_order(*order)


def test_one_visitors_requests_do_not_starve_the_live_runs_of_another():
    bench = Bench()
    bench.hold(ANN)
    bench.submit("asked", steps=0, visitor=ANN)
    bench.submit("live", Priority.LIVE, steps=0, visitor=CAT)
    bench.expect_order("live", "asked")


def test_a_job_of_many_runs_lets_others_in_between_them():
    bench = Bench()
    bench.submit("sweep", steps=2, visitor=ANN, after_step=END_OF_TURN)
    bench.expect("sweep starts")
    bench.submit("single", steps=0, visitor=CAT)
    bench.step("sweep")
    bench.expect("single starts", "single ends")
    bench.step("sweep")
    bench.expect("sweep ends")


def test_one_visitor_may_fill_the_queue_and_another_still_gets_the_next_turn():
    bench = Bench(max_waiting=30)
    bench.hold(ANN)
    for number in range(30):
        bench.submit(number, steps=0, visitor=ANN)
    with pytest.raises(QueueFullError, match="queue is full"):
        bench.submit("one too many", visitor=ANN)
    bench.submit("ben", steps=0, visitor=BEN)
    bench.expect("The queue is full. Try again in a moment.")
    bench.expect_order("ben", *range(29))


def test_made_up_names_cannot_keep_another_address_out_of_a_full_queue():
    bench = Bench(max_waiting=3)
    bench.hold(ANN)
    for name in "abc":
        bench.submit(name, steps=0, visitor=Visitor("office", name))
    with pytest.raises(QueueFullError, match="queue is full"):
        bench.submit("d", visitor=Visitor("office", "d"))
    bench.submit("cat", steps=0, visitor=CAT)
    bench.expect("The queue is full. Try again in a moment.")
    bench.expect_order("cat", "a", "b")


def test_a_job_that_overruns_is_stopped_at_its_next_step():
    bench = Bench(max_seconds=100)
    job = bench.submit("long", steps=3)
    bench.expect("long starts")
    job.seconds_used = 100
    bench.step("long")
    bench.expect("long is closed")
    assert "limit of 100 s" in bench.log.get(timeout=PATIENCE)


def test_the_warm_up_ends_before_a_visitors_run_starts():
    bench = Bench()
    bench.submit("warm-up", Priority.WARM_UP, steps=2)
    bench.expect("warm-up starts")
    bench.submit("strip", Priority.STRIP, steps=0, visitor=CAT)
    bench.step("warm-up")
    bench.expect("warm-up is closed", "strip starts", "strip ends", "warm-up starts")
    bench.step("warm-up", times=2)
    bench.expect("warm-up ends")


@pytest.mark.parametrize(
    ("is_space", "peer", "forwarded_for", "address"),
    [
        (False, "8.8.4.4", "1.1.1.1", "8.8.4.4"),
        (False, "192.168.0.7", "1.1.1.1", "192.168.0.7"),
        (False, "::ffff:8.8.4.4", "", "8.8.4.4"),
        (False, "2606:4700:1:2:3:4:5:6", "", "2606:4700:1:2::/64"),
        (False, "::1", "1.1.1.1, 192.168.0.7", "192.168.0.7"),
        (True, "10.16.0.2", "8.8.4.4, 10.16.9.9", "8.8.4.4"),
        (True, "10.16.0.2", "1.1.1.1, 8.8.4.4", "8.8.4.4"),
        (True, "10.16.0.2", "nonsense", "10.16.0.2"),
    ],
)
def test_a_forwarded_address_is_believed_only_from_a_spaces_proxy_or_this_machine(
    is_space, peer, forwarded_for, address, monkeypatch
):
    monkeypatch.setenv("SPACE_ID", "someone/triptych" if is_space else "")
    assert find_address(peer, forwarded_for) == address
