"""How long a password's verdict is held back. The clock here stands still unless it is moved."""

import asyncio
from types import SimpleNamespace

import pytest
from starlette.exceptions import HTTPException

from components.server import password_delay
from components.server.password_delay import PasswordDelay


def test_wrong_passwords_slow_down_their_own_address_for_a_while(monkeypatch):
    now, slept = [0], []

    async def sleep(seconds):
        slept.append(seconds)

    monkeypatch.setattr(password_delay, "time", SimpleNamespace(monotonic=lambda: now[0]))
    monkeypatch.setattr(password_delay, "anyio", SimpleNamespace(sleep=sleep))
    delay = PasswordDelay()

    def wait(address, is_right):
        slept.clear()
        asyncio.run(delay.wait(address, is_right))
        return sum(slept)

    assert [wait("guesser", False) for _ in range(8)] == [0, 0, 0, 0, 0, 1, 2, 3]
    assert wait("guesser", True) == wait("guesser", False) == 4
    assert [wait("guesser", False) for _ in range(6)] == [5, 6, 7, 8, 9, 10]
    for is_right in (False, True):
        with pytest.raises(HTTPException, match="429"):
            wait("guesser", is_right)
    assert [wait("other", True) for _ in range(30)] == [0] * 30
    now[0] = 15
    assert wait("guesser", True) == 0
