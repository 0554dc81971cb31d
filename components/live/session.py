"""One open page: the state of its parts, and the views of that state, for the browser to pull.

Nothing is pushed. The browser asks for what has changed, draws it, and only then asks again. So a
slow browser skips the states in between, and those are never even rendered.
"""

import asyncio
import itertools
import secrets
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar
from weakref import WeakSet

import anyio

from components.live.history import History
from components.live.scheduler import Job

# They start from the clock, so that a restarted server repeats none that a browser has seen.
_versions = itertools.count(time.time_ns() // 1000)
_open_sessions: WeakSet["Session"] = WeakSet()
_open_sessions_lock = threading.Lock()


class View(NamedTuple):
    """What one place on the page should show now."""

    facts: object  # all that it depends on; it is rendered again only when they change
    render: Callable[[], str]
    is_slow: bool = False  # to render, so the other views go first


class SessionPart(Protocol):
    """A part of the page that has a state of its own, such as a tab."""

    def views(self) -> Mapping[str, View]:
        """Derive its views from its state, by their element ids. This must be quick."""

    def files(self) -> Iterable[Path]:
        """Return the files that it shows or uses."""


PartType = TypeVar("PartType", bound=SessionPart)


def next_version() -> int:
    """Return a number above every one that was returned before, also before a restart."""
    return next(_versions)


class Session:
    """What the server keeps for one open page."""

    def __init__(self) -> None:
        self.new_secret = secrets.token_hex(16)  # this page's own name in the queue
        self.secret = self.new_secret  # its visitor's, unless their browser keeps one already
        self.history = History(self.secret)
        self._lock = threading.RLock()
        self._parts: dict[str, Any] = {}
        self._views: dict[str, tuple[int, View]] = {}  # with their versions
        self._jobs: list[Job] = []
        self._actions_handled = 0
        self._last_sequences: dict[str, int] = {}
        self._quiet_until = 0.0
        self._wake_poll: Callable[[], object] = lambda: None

    def part(self, name: str, create: Callable[[], PartType]) -> PartType:
        """Return one part of the page, and create it the first time."""
        with self._lock:
            if name not in self._parts:
                self._parts[name] = create()
            part: PartType = self._parts[name]
            return part

    def has_part(self, name: str) -> bool:
        """Whether the visitor has opened this part of the page."""
        return name in self._parts

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Change the page's state, with nothing else at the same time, and lease its files."""
        with _open_sessions_lock:
            _open_sessions.add(self)
        try:
            with self._lock:
                try:
                    yield
                finally:
                    self.renew_leases()
        finally:
            self.wake()

    @contextmanager
    def handling_action(self) -> Iterator[None]:
        """Change the state for one of the actions that the browser counts, and count it too."""
        with self.changing():
            try:
                yield
            finally:
                self._actions_handled += 1

    def renew_leases(self) -> None:
        """Lease every file that the page shows or uses."""
        with self._lock:
            self.history.leases.add(path for part in self._parts.values() for path in part.files())

    def add_job(self, job: Job) -> None:
        """Remember a job of this page's, until it has ended."""
        self._jobs = [other for other in self._jobs if other.is_active] + [job]

    def close(self) -> None:
        """Cancel all jobs, because the page has gone."""
        with _open_sessions_lock:
            _open_sessions.discard(self)
        for job in self._jobs:
            job.cancel()

    def accept(self, part_name: str, sequence: int) -> bool:
        """Whether to obey a part's action. One that a later action has overtaken is not obeyed."""
        is_latest = sequence > self._last_sequences.get(part_name, 0)
        if is_latest:
            self._last_sequences[part_name] = sequence
        return is_latest

    @property
    def is_working(self) -> bool:
        """Whether a job may still change a view."""
        return any(job.is_active for job in self._jobs)

    def keep_quiet(self, seconds: float) -> None:
        """Show no change for this long, so that a quick run is drawn once. 0 ends the quiet."""
        self._quiet_until = time.monotonic() + seconds

    def wake(self) -> None:
        """Make a waiting `wait_for_changes` look again. Any thread may call this."""
        with suppress(RuntimeError):  # the server's loop has closed
            self._wake_poll()

    async def wait_for_changes(
        self, seen: Mapping[str, int], actions_sent: int, timeout: float
    ) -> dict[str, tuple[int, View]]:
        """Return the views whose versions are not those in `seen`, each with its version.

        If there are none, but a job or an action on its way may change some, wait for that.
        """
        woken = asyncio.Event()
        loop = asyncio.get_running_loop()
        self._wake_poll = lambda: loop.call_soon_threadsafe(woken.set)
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while True:
                    woken.clear()
                    with anyio.move_on_after(self._quiet_until - time.monotonic()):
                        await woken.wait()
                        continue
                    # Asked first, so that a job's last change is never missed.
                    expects_more = self.is_working or self._actions_handled < actions_sent
                    changed = await anyio.to_thread.run_sync(self.changed_views, seen)
                    if changed or not expects_more:
                        return changed
                    await woken.wait()
        return {}

    def changed_views(self, seen: Mapping[str, int]) -> dict[str, tuple[int, View]]:
        """Derive all views. Return those that differ from what was `seen`, the quick ones first."""
        with self._lock:
            for part in list(self._parts.values()):
                for view_id, view in part.views().items():
                    version, before = self._views.get(view_id, (0, None))
                    is_same = before is not None and before.facts == view.facts
                    self._views[view_id] = (version if is_same else next_version(), view)
            changed = {key: each for key, each in self._views.items() if each[0] != seen.get(key)}
        quick = {key: each for key, each in changed.items() if not each[1].is_slow}
        return quick or changed


def renew_leases_of_open_pages() -> None:
    """Keep the files that any open page shows or uses from expiring."""
    with _open_sessions_lock:
        sessions = list(_open_sessions)
    for session in sessions:
        session.renew_leases()
