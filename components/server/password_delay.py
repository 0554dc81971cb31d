"""Slowing down an address that sends wrong passwords, and no other."""

import time

import anyio
from cachetools import LRUCache
from starlette.exceptions import HTTPException

FREE_TRIES = 5  # so that a few slips of the finger cost nothing
SECONDS_PER_TRY = 1
MAX_WAIT_SECONDS = 10
MAX_ADDRESSES = 10_000
TOO_MANY_TRIES = "Too many wrong passwords have come from this address. Try again in a moment."


class PasswordDelay:
    """A leaky bucket for each address, which wrong passwords fill. Use it on the event loop."""

    def __init__(self) -> None:
        self._empty_at: LRUCache[str, float] = LRUCache(MAX_ADDRESSES)

    async def wait(self, address: str, is_right: bool) -> None:
        """Return once a password's verdict may be told. Raise a 429 if that is too far off.

        A right password waits as long as a wrong one would, or the wait itself would tell a
        guesser which is which.
        """
        now = time.monotonic()
        backlog = max(0, self._empty_at.get(address, now) - now)
        seconds = backlog - (FREE_TRIES - 1) * SECONDS_PER_TRY
        if seconds > MAX_WAIT_SECONDS:
            raise HTTPException(429, TOO_MANY_TRIES, {"retry-after": str(MAX_WAIT_SECONDS)})
        if not is_right:
            self._empty_at[address] = now + backlog + SECONDS_PER_TRY
        if seconds > 0:
            await anyio.sleep(seconds)
