"""Who a request is from, and the order in which visitors take turns.

A name costs nothing to make up, and one address may be a whole office. So turns go round the
addresses first, and within each address round its names.
"""

import ipaddress
import json
import os
import re
from base64 import urlsafe_b64decode
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import zip_longest
from typing import NamedTuple, Self, TypeVar
from urllib.parse import urlsplit

import gradio as gr
from starlette.requests import Request

from components.gradio_internals import current_request, has_own_session, http_version
from components.live.loopback import is_loopback

Item = TypeVar("Item")

IPV6_HOUSEHOLD_BITS = 64  # one subscriber has every address that shares these
# Proxies and tunnels add these headers, and no browser or client library does.
PROXY_HEADERS = ("x-forwarded-", "forwarded", "x-real-ip", "via", "cf-connecting-ip")
# A sender in the header `Forwarded` of RFC 7239, such as for="[2001:db8::1]:80", without its port.
FORWARDED_SENDER = re.compile(r'\bfor="?(?:\[([^\]]{1,60})\]|([\d.]+))', re.IGNORECASE)


class Visitor(NamedTuple):
    """One open page or one program, at one address."""

    address: str
    name: str

    @classmethod
    def of_page(cls, name: str) -> Self:
        """Return the visitor of the page whose event is being handled."""
        request = current_request()
        return cls(address_of(request) if request else "", name)

    @classmethod
    def of_program(cls, request: gr.Request) -> Self:
        """Return who made a call. Without a session, they are known by their key and their tool."""
        name = str(request.session_hash)
        if not has_own_session(request):
            name = f"{request.headers.get('authorization')} {request.headers.get('user-agent')}"
        return cls(address_of(request), name)


HOST = Visitor("", "")  # for the server's own work


def is_anonymous(request: gr.Request | None) -> bool:
    """Whether ZeroGPU is sure to take a request for that of someone who is not signed in.

    The platform adds a token to each request. We only read it to refuse early; the platform checks
    it. So one that we cannot read gets the benefit of the doubt.
    """
    request = request or current_request()
    token = request.headers.get("x-ip-token") if request else None
    if not token:
        return True
    try:
        _, payload, _ = token.split(".")
        return not json.loads(urlsafe_b64decode(f"{payload}=="))["user"]
    except (ValueError, KeyError, TypeError, RecursionError):
        return False


def is_forwarded(request: gr.Request | Request) -> bool:
    """Whether a request to a server on loopback has come through a proxy or a tunnel.

    A proxy that adds no header of its own still gives itself away: it passes on the public name
    that the visitor used, or it speaks HTTP/1.0, as a bare `proxy_pass` of nginx does.
    """
    headers = request.headers
    if any(name.startswith(PROXY_HEADERS) for name in headers):
        return True
    if http_version(request) == "1.0":
        return True
    origin = headers.get("origin", "")
    if origin.startswith("http") and not _names_this_machine(origin):
        return True
    return not _names_this_machine(f"//{headers.get('host', 'localhost')}")


def _names_this_machine(address: str) -> bool:
    try:
        host = urlsplit(address).hostname or ""
    except ValueError:
        return False
    return is_loopback(host) or host.endswith(".localhost")


def address_of(request: gr.Request | Request) -> str:
    """Return the address that a request came from, before any proxy that we can trust."""
    peer = request.client.host if request.client else ""
    headers = request.headers
    standard = ",".join(map("".join, FORWARDED_SENDER.findall(headers.get("forwarded", ""))))
    senders = headers.get("x-forwarded-for") or headers.get("x-real-ip") or standard
    return find_address(peer, senders)


def find_address(peer: str, forwarded_for: str) -> str:
    """Return the visitor's address, given the sender's and a list of those before it.

    Each proxy adds its sender to the end of `forwarded_for`, and any before that may be made up.
    A proxy on this machine is believed. So are a Space's, which have private addresses.
    """
    senders = [sender.strip() for sender in reversed(forwarded_for.split(","))]
    if is_loopback(peer) and senders[0]:
        peer = senders[0]
    hops = [peer, *senders] if os.environ.get("SPACE_ID") else [peer]
    for hop in hops:
        try:
            address = ipaddress.ip_address(hop)
        except ValueError:
            break
        address = getattr(address, "ipv4_mapped", None) or address
        if address.is_global and address.version == 6:
            return str(ipaddress.ip_network((address, IPV6_HOUSEHOLD_BITS), strict=False))
        if address.is_global:
            return str(address)
    return peer


def group_by(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    """Return the items with equal keys together, in the order in which the keys first appear."""
    groups: dict[Hashable, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def interleave(groups: Sequence[Sequence[Item]]) -> list[Item]:
    """Return the first item of each group, then the second of each, and so on."""
    return [item for row in zip_longest(*groups) for item in row if item is not None]
