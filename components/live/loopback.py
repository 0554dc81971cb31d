"""Telling this machine's own names from others. It imports no Gradio, so it is quick."""

import ipaddress


def is_loopback(host: str) -> bool:
    """Whether a host's name or address can be reached only from this machine."""
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"
