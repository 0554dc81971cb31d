"""On loopback, a request that a proxy has forwarded is a public one."""

import httpx
import pytest
from starlette.requests import Request

from components.live.visitors import address_of, is_forwarded
from tests.mcp_client import ask
from tests.visitors import ENDLESS, Visitor

FORWARDED = {"x-forwarded-for": "8.8.4.4"}


def request_with(headers, version="1.1"):
    headers = {"host": "127.0.0.1:7860"} | headers
    raw = [(name.encode(), value.encode()) for name, value in headers.items()]
    scope = {"type": "http", "http_version": version, "headers": raw, "client": ("127.0.0.1", 1)}
    return Request(scope)


@pytest.mark.parametrize(
    ("headers", "address"),
    [
        ({"x-forwarded-for": "1.1.1.1, 8.8.4.4"}, "8.8.4.4"),
        ({"x-real-ip": "192.168.0.7"}, "192.168.0.7"),
        ({"forwarded": "for=1.1.1.1, For=8.8.4.4:443;proto=https"}, "8.8.4.4"),
        ({"forwarded": 'for="[2606:4700:1:2::6]:443"'}, "2606:4700:1:2::/64"),
        ({"x-forwarded-proto": "https"}, "127.0.0.1"),
        ({"host": "demo.example"}, "127.0.0.1"),
        ({"origin": "https://demo.example"}, "127.0.0.1"),
    ],
)
def test_a_proxy_is_known_by_any_of_its_marks(headers, address):
    assert is_forwarded(request_with(headers)) and address_of(request_with(headers)) == address


@pytest.mark.parametrize("host", ["127.0.0.1:7860", "LOCALHOST", "[::1]:7860", "app.localhost"])
def test_a_browser_on_this_machine_is_no_proxy(host):
    headers = {"host": host, "origin": f"http://{host}"}
    assert not is_forwarded(request_with(headers))
    assert is_forwarded(request_with(headers, version="1.0"))


def refusals(server, route, body, kind, **settings):
    """What the page, the API, MCP and /v1 each say to a forwarded request."""
    visitor = Visitor(server)
    visitor.http.headers.update(FORWARDED)
    visitor.ask(visitor.by_page(kind, **settings))
    return [
        visitor.wait_for_status(kind, "this server"),
        visitor.ask(visitor.by_api(kind, **settings)).text,
        ask(server, "call_tool", kind, settings, headers=FORWARDED).content[0].text,
        httpx.post(f"{server}/v1/{route}", json=body, headers=FORWARDED).text,
    ]


def test_every_way_in_has_the_time_limit(server):
    body = {"input": "Hello.", "min_tokens": 30_000, "max_tokens": 30_000, "kv_cache": False}
    for said in refusals(server, "audio/speech", body, **ENDLESS[1]):
        assert "this server allows 120 s" in said


def test_an_unknown_model_is_answered_with_those_that_can_run(server):
    body = {"model": "emoji-tokens", "input": "Hi."}
    said = httpx.post(f"{server}/v1/audio/speech", json=body, headers=FORWARDED).text
    assert "for this route. These are ready for it: small-voice." in said


def test_only_a_request_from_this_machine_starts_a_download(full_server):
    server, hub = full_server
    body = {"model": "llamagen-l-256", "class": "1"}
    assert body["model"] in httpx.get(f"{server}/v1/models").text
    assert body["model"] not in httpx.get(f"{server}/v1/models", headers=FORWARDED).text
    asked_before = len(hub.asked)
    for said in refusals(server, "images/generations", body, "tokens", **body):
        assert "visitors cannot download it" in said
    assert len(hub.asked) == asked_before
    assert httpx.post(f"{server}/v1/images/generations", json=body, timeout=180).status_code == 200
