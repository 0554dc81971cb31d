"""A public server. SPACE_ID makes one public here, so that nothing listens beyond loopback."""

import json
import math
import os
import signal
import subprocess
import sys
from base64 import urlsafe_b64encode
from dataclasses import replace
from itertools import chain
from types import SimpleNamespace

import httpx
import pytest
from PIL import Image

import pipelines
from components.live.limits import Limits
from components.live.services import Services
from components.page import offer
from components.server.guard import MAX_UPLOAD_REQUEST_BYTES
from components.server.settings import PUBLIC_MAX_SECONDS, ServerSettings
from pipelines import FlowRecipe, InputError, SpeechRecipe, TokensRecipe
from pipelines.catalog import hub as downloads
from pipelines.catalog import registry
from pipelines.engines.local import Engine
from pipelines.engines.zero_gpu import ZeroGPUEngine
from tests import forking
from tests.support import BUNDLED, ROOT, free_port, run, wait_until_listening
from tests.visitors import ENDLESS, Visitor, mixed

HELLO = SpeechRecipe(text="Hello.", seed=1, device="cpu")
PIXELS = Image.new("RGB", (1024, 1024))


@pytest.mark.parametrize(
    ("settings", "variables", "is_public"),
    [
        ({}, {}, False),
        ({"host": "localhost"}, {}, False),
        ({"host": "[::1]"}, {}, False),
        ({"host": "127.0.0.1"}, {"GRADIO_SERVER_NAME": "0.0.0.0"}, False),
        ({"host": "0.0.0.0"}, {}, True),
        ({"host": "demo.example"}, {}, True),
        ({"share": True}, {}, True),
        ({}, {"GRADIO_SERVER_NAME": "0.0.0.0"}, True),
        ({}, {"SPACE_ID": "someone/triptych"}, True),
    ],
)
def test_the_limits_are_on_where_others_can_reach_it(settings, variables, is_public, monkeypatch):
    monkeypatch.setattr(os, "environ", variables)
    server = ServerSettings(**settings)
    assert server.is_public == is_public
    assert server.time_limit(is_public) == (PUBLIC_MAX_SECONDS if is_public else math.inf)
    assert replace(server, max_seconds=7).time_limit(is_public) == 7
    assert replace(server, max_seconds=0).time_limit(is_public) == math.inf


def test_a_request_is_judged_by_the_runs_that_were_timed_and_told_what_to_lower():
    services = Services(Engine(), 1, Limits(max_seconds=10))
    timed = replace(run(HELLO.to_dict()), timings={"load": 100, "sample": 0.1})
    services.estimator.record(HELLO, timed)
    services.require_allowed([HELLO] * 99)
    with pytest.raises(InputError, match=r"about 11 s, and this server allows 10 s.*fewer seeds"):
        services.require_allowed([HELLO] * 110, "use fewer seeds")
    services.require_allowed([HELLO] * 110, share_computed=0.5)
    endless = HELLO.changed(min_tokens=30_000, max_tokens=30_000, kv_cache=False)
    with pytest.raises(
        InputError, match=r"take days or more.*turn on kv_cache, or lower min_tokens"
    ):
        services.require_allowed([endless])


@pytest.mark.parametrize(
    ("recipe", "advice"),
    [
        (FlowRecipe(model="omnigen-v1", prompt="a cat"), "lower steps, width or height"),
        (TokensRecipe(model="llamagen-xl-384", class_=1, count=16), "lower count"),
        (SpeechRecipe(model="fun-cosyvoice3", text="Hello there. " * 99), "shorten the text"),
    ],
    ids=lambda value: getattr(value, "kind", ""),
)
def test_a_published_model_that_has_not_run_yet_is_judged_by_its_size(recipe, advice, monkeypatch):
    monkeypatch.setattr(Engine, "describe_device", lambda *_: "CPU")
    with pytest.raises(InputError, match=f"about \\d+ (min|h).*{advice}"):
        Services(Engine(), 1, Limits(max_seconds=120)).require_allowed([recipe])


def caller(**claims):
    payload = urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip("=")
    return SimpleNamespace(headers={"x-ip-token": f"header.{payload}.signature"})


def test_on_zero_gpu_what_a_visitors_whole_quota_cannot_fit_is_refused():
    services = Services(ZeroGPUEngine(forking.GPU, "cpu", "float32"), 1)
    two = FlowRecipe(model="omnigen-v1", prompt="both", image=[PIXELS] * 2)
    three = two.changed(image=[PIXELS] * 3)
    services.require_allowed([two], request=caller(user=None))
    services.require_allowed([HELLO] * 1000, request=caller(user=None))
    for too_much in ([three], [two, two]):
        for anonymous in (caller(user=None), SimpleNamespace(headers={})):
            with pytest.raises(InputError, match=r"has 120 s a day\. Sign in .* or lower steps"):
                services.require_allowed(too_much, request=anonymous)
        services.require_allowed(too_much, request=caller(user="ann"))
        services.require_allowed(too_much, request=caller(unknown="format"))
    with pytest.raises(InputError, match="no account has more than 2400 s"):
        services.require_allowed([three.changed(count=16, steps=200)], request=caller(user="ann"))


def test_only_what_is_named_or_on_disk_is_offered_and_no_visitor_downloads(hub, capsys):
    services = Services(Engine(), 1, Limits(allows_downloads=False))

    def published_on_offer(*named):
        entries = chain(*offer(named, services.limited_engine).values())
        return [entry.name for entry in entries if not entry.built_in]

    recipe = TokensRecipe(model="llamagen-b-256", class_=1)
    assert published_on_offer() == []
    with pytest.raises(InputError, match="visitors cannot download"):
        services.require_allowed([recipe])
    with pytest.raises(InputError, match="visitors cannot download"):
        next(services.limited_engine.run(pipelines.stream, recipe))
    assert not hub.asked

    assert published_on_offer("llamagen-b-256") == ["llamagen-b-256"]
    assert not downloads.missing_files(recipe.model_files())
    assert published_on_offer() == ["llamagen-b-256"]

    hub.faults[registry.find_model("flow", "omnigen-v1").files["weights"].path] = 403
    assert published_on_offer("omnigen-v1") == []
    assert "omnigen-v1 is not offered" in capsys.readouterr().err


def test_an_upload_has_a_limit_for_all_its_parts_together(server):
    parts = [("files", (f"{number}.wav", bytes(MAX_UPLOAD_REQUEST_BYTES // 2))) for number in "ab"]
    reply = Visitor(server).http.post("/upload", files=parts)
    assert reply.status_code == 413 and "uploaded together" in reply.text


def test_a_request_of_very_many_values_is_not_parsed(server):
    visitor = Visitor(server)
    reply = visitor.ask(visitor.by_api("speech", text="Hi", tokens=[[]] * 10**6))
    assert reply.status_code == 413 and "more values" in reply.text


def test_the_server_does_not_keep_what_a_session_sent(server):
    visitor = Visitor(server)
    visitor.finish(visitor.by_page(**mixed(0) | {"prompt": "a fox, a fox, a fox"}))
    link = visitor.http.get("/deep_link", params={"session_hash": visitor.session}).json()
    config = visitor.http.get(f"{server}/config", params={"deep_link": link})
    assert link and "a fox, a fox" not in config.raise_for_status().text


@pytest.mark.slow
def test_one_visitor_cannot_hog_it_and_ctrl_c_ends_it_quietly(tmp_path):
    # A model that has never run has no estimate, so these are let in, and then stopped.
    untimed = dict(kind="flow", model="original", prompt="a", width=512, height=512, steps=200)
    untimed |= dict(count=16)
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    command = [sys.executable, ROOT / "app.py", "--host", "127.0.0.1", "--port", str(port)]
    command += ["--max-seconds", "5", "--models", f"emoji-flow,{BUNDLED / 'omnigen/original'}"]
    variables = dict(SPACE_ID="someone/triptych", GRADIO_TEMP_DIR=str(tmp_path), HF_HUB_OFFLINE="1")
    variables |= dict(CUDA_VISIBLE_DEVICES="")
    with subprocess.Popen(command, env=os.environ | variables, stderr=subprocess.PIPE) as process:
        try:
            wait_until_listening(port, process)
            hog, other = Visitor(url), Visitor(url)
            advice = "this server allows 5 s. To make it shorter, turn on kv_cache"
            assert advice in other.ask(other.by_api(**ENDLESS[1])).text
            other.ask(other.by_page(**ENDLESS[1]))
            assert advice in other.wait_for_status("speech", "allows")
            body = {"input": "Hi", "min_tokens": 30_000, "max_tokens": 30_000, "kv_cache": False}
            reply = httpx.post(f"{url}/v1/audio/speech", json=body, trust_env=False)
            assert reply.status_code == 400 and advice in reply.text

            for _ in range(4):
                hog.ask(hog.by_api(**untimed)).raise_for_status()
            with hog.http.stream("GET", "/queue/data", params={"session_hash": hog.session}) as sse:
                endings = (line for line in sse.iter_lines() if "process_completed" in line)
                other.finish(other.by_api(**mixed(1)))
                assert "Stopped at this server's limit of 5 s" in next(endings)
                other.ask(other.by_page(**mixed(0)))  # the hog's jobs are still going
                other.wait_for_status("flow", "Waiting for its turn: 1 ahead")
                process.send_signal(signal.SIGINT)
                assert process.wait() == 0 and process.stderr.read() == b""
        finally:
            process.kill()
