"""The routes under /v1 share the page's queue and its limits. The engine here runs no model."""

import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from http.client import HTTPConnection

import gradio as gr
import httpx
import numpy as np
import openai
import pytest
import uvicorn
from starlette.applications import Starlette

import pipelines
from components.live.limits import Limits
from components.live.services import Services
from components.server.arguments import Endpoint
from components.server.openai_api.routes import openai_routes
from pipelines.engines.local import Engine

PATIENCE = 60  # in seconds; only a failing test waits so long
HELLO = dict(model="tts-1", voice="alloy", input="Hello")


class EndlessEngine(Engine):
    """Each run goes on until it is stopped, or until `fails` is set."""

    def __init__(self):
        self.started = threading.Event()
        self.stopped = threading.Event()
        self.fails = threading.Event()

    def run(self, job, recipe, previews):
        self.started.set()
        try:
            while not self.fails.wait(0.01):
                yield pipelines.Progress(1, 2, "token")
                if previews:
                    yield pipelines.Sound(np.ones(2400, np.int16), 24_000)
            raise pipelines.GenerationError("The model gave NaN.")
        finally:
            self.stopped.set()


@pytest.fixture
def engine():
    engine = EndlessEngine()
    yield engine
    engine.fails.set()


@contextmanager
def connected(engine, prepare=lambda services: None, queue_size=4, **limits):
    services = Services(engine, queue_size, Limits(**limits))
    prepare(services)
    endpoint = Endpoint(pipelines.SpeechRecipe, [pipelines.SpeechRecipe.find_model()])
    app = Starlette(routes=openai_routes([endpoint], services))
    server = uvicorn.Server(uvicorn.Config(app, log_level="critical"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        try:
            yield openai.OpenAI(base_url=address, api_key="unused", max_retries=0, timeout=PATIENCE)
        finally:
            server.should_exit = True
            thread.join(PATIENCE)


def stream(client, **fields):
    return client.audio.speech.with_streaming_response.create(
        **HELLO, response_format="pcm", **fields
    )


def test_thirty_calls_with_one_key_wait_their_turn_and_one_too_many_gets_429(engine):
    with (
        ThreadPoolExecutor(31) as pool,
        connected(engine, queue_size=30, max_seconds=120) as client,
        stream(client),
    ):
        calls = [pool.submit(client.audio.speech.create, **HELLO) for _ in range(31)]
        refused = next(as_completed(calls, PATIENCE)).exception()
        assert isinstance(refused, openai.RateLimitError) and refused.code == "rate_limit_exceeded"
        engine.fails.set()  # which each run says, once it has had its turn
        assert sum("gave NaN" in str(call.exception(PATIENCE)) for call in calls) == 30


class Markup(str):
    """As `spaces` makes a message: HTML, whose `str()` is Markdown."""

    def __str__(self):
        return "[Create a free account](https://huggingface.co/join)"


@pytest.mark.parametrize(
    ("title", "message", "status", "text"),
    [
        ("ZeroGPU quota exceeded", "You have exceeded your quota.", 429, None),
        ("ZeroGPU client error", "No GPU was available", 429, None),
        ("ZeroGPU illegal duration", "The requested GPU duration is larger", 400, None),
        ("ZeroGPU worker error", "GPU task aborted", 500, None),
        (
            "ZeroGPU queue timeout",
            Markup('No GPU. <a style="a: b" href="https://huggingface.co/join">Sign up</a> now.'),
            429,
            "No GPU. Sign up (https://huggingface.co/join) now.",
        ),
    ],
)
def test_zero_gpus_refusals_have_their_status_and_plain_text(title, message, status, text):
    class RefusingEngine(Engine):
        def run(self, job, recipe, previews):
            raise gr.Error(message, title=title)

    with connected(RefusingEngine()) as client, pytest.raises(openai.APIStatusError) as raised:
        client.with_options(max_retries=2).audio.speech.create(**HELLO)
    assert (raised.value.status_code, raised.value.body["message"]) == (status, text or message)
    assert raised.value.request.headers["x-stainless-retry-count"] == "0"


def test_a_run_that_would_take_too_long_is_refused_beforehand(engine):
    def expect_a_minute(services):
        services.estimator.usual_seconds = lambda recipe: 60

    with (
        connected(engine, expect_a_minute, max_seconds=5) as client,
        pytest.raises(openai.BadRequestError, match="this server allows 5 s"),
    ):
        client.audio.speech.create(**HELLO)
    assert not engine.started.is_set()


def test_a_run_that_overruns_is_stopped(engine):
    def expect_no_time(services):
        services.estimator.usual_seconds = lambda recipe: 0.01

    with connected(engine, expect_no_time, max_seconds=0.1) as client:
        with pytest.raises(openai.APIStatusError, match=r"0\.1 s"):
            client.audio.speech.create(**HELLO)
        assert engine.stopped.wait(PATIENCE)


def test_leaving_a_stream_ends_its_run(engine):
    with connected(engine) as client:
        with stream(client) as answer:
            assert next(answer.iter_bytes(2)) == b"\1\0"
        assert engine.stopped.wait(PATIENCE)


def test_hanging_up_before_the_answer_ends_its_run(engine):
    with connected(engine) as client:
        caller = HTTPConnection(client.base_url.host, client.base_url.port)
        headers = {"content-type": "application/json"}
        caller.request("POST", "/v1/audio/speech", json.dumps(HELLO), headers)
        assert engine.started.wait(PATIENCE)
        caller.close()
        assert engine.stopped.wait(PATIENCE)


def test_a_failed_run_is_not_tried_again(engine):
    engine.fails.set()
    with connected(engine) as client, pytest.raises(openai.InternalServerError) as raised:
        client.with_options(max_retries=2).audio.speech.create(**HELLO)
    assert raised.value.body["message"] == "The model gave NaN."
    assert raised.value.request.headers["x-stainless-retry-count"] == "0"


def test_a_stream_that_fails_cannot_be_taken_for_a_whole_one(engine):
    with connected(engine) as client:
        body = HELLO | {"response_format": "pcm"}
        with httpx.stream("POST", f"{client.base_url}audio/speech", json=body) as answer:
            engine.fails.set()
            with pytest.raises(httpx.RemoteProtocolError):
                answer.read()


def test_events_end_with_the_error(engine):
    with connected(engine) as client, stream(client, stream_format="sse") as answer:
        engine.fails.set()
        *_, name, data = filter(None, answer.iter_lines())
    assert name == "event: error" and "The model gave NaN." in data
