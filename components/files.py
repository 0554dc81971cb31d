"""The page's files. They lie in Gradio's cache, which serves whoever knows a file's random path.

A file stays for as long as a visitor has a lease on it, or else for `MAX_AGE_SECONDS`.
"""

import hashlib
import os
import secrets
import shutil
import tempfile
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from pipelines import InputError
from pipelines.files import writing

HOUR = 3600
MAX_AGE_SECONDS = 6 * HOUR
MAX_TOTAL_BYTES = 2 * 10**9
PASSING_RUNS = 64  # whose files are fetched at once: pieces of sound, and the API's results
KEPT_TRACES = 4  # they too are fetched at once, and are large
FILE_ROUTE = "gradio_api/file="
# Folders in the cache.
RESULTS = "results"
LEASES = "leases"


def cache_folder() -> Path:
    """Return the folder that uploads and results lie in, which is where Gradio documents it."""
    default = Path(tempfile.gettempdir()) / "gradio"
    return Path(os.environ.get("GRADIO_TEMP_DIR") or default).resolve()


def file_address(path: Path) -> str:
    """Return the address of a file in the cache, relative to the page."""
    return FILE_ROUTE + quote(path.as_posix())


def hashed_name(text: str) -> str:
    """Return a file name that stands for a secret or a path, and does not give it away."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32]


def uploaded_path(given: Any, noun: str) -> Path:
    """Return the path in a file's record or address. Refuse any file that is not in the cache."""
    text = str(given.get("path") if isinstance(given, dict) else given)
    if FILE_ROUTE in text:
        text = unquote(text.partition(FILE_ROUTE)[2])
    with suppress(ValueError, OSError):
        path = Path(text).resolve()
        if path.is_relative_to(cache_folder()) and path.is_file():
            return path
    raise InputError(f"{noun} must be uploaded. If it was, it has expired: upload it again.")


def keep_as_upload(content: bytes, name: str) -> Path:
    """Return a file in the cache with this content, which a request held. Equal ones share one."""
    path = cache_folder() / "sent" / hashlib.sha256(content).hexdigest() / name
    if path.exists():
        path.touch()  # so that it does not expire while it is in use
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    return writing.write_new_file(content, path)


def is_result(path: Path) -> bool:
    """Whether the server made this file. Any other was uploaded."""
    return path.is_relative_to(cache_folder() / RESULTS)


def passing_folder() -> Path:
    """Create a folder for files that are fetched at once, and then never again."""
    return _new_folder("passing", keep=PASSING_RUNS)


def trace_folder() -> Path:
    """Create a folder for an exported trace."""
    return _new_folder("traces", keep=KEPT_TRACES)


def lasting_folder() -> Path:
    """Create a folder for files that someone may fetch hours later."""
    return _new_folder("lasting")


def _new_folder(group: str, keep: int | None = None) -> Path:
    """Create a folder with a name that cannot be guessed. Of its group, `keep` only the latest."""
    folder = cache_folder() / RESULTS / group / f"{time.time_ns()}-{secrets.token_hex(16)}"
    folder.mkdir(parents=True)
    if keep:
        for old in sorted(folder.parent.iterdir())[:-keep]:
            shutil.rmtree(old, ignore_errors=True)
    return folder


class FileLeases:
    """The files that one visitor has uploaded, made or been shown.

    Several visitors may lease one file: equal uploads share a path, and so do equal runs. A lease
    is a small file, so it outlives a restart. It lapses `MAX_AGE_SECONDS` after its last renewal.
    """

    def __init__(self, owner: str) -> None:
        self._folder = cache_folder() / LEASES / hashed_name(owner)

    def add(self, paths: Iterable[Path]) -> None:
        """Lease these files, or renew their leases. Files outside the cache need none."""
        cache = cache_folder()
        for target in {_target(path, cache) for path in paths if path.is_relative_to(cache)}:
            lease = self._folder / hashed_name(str(target))
            with suppress(OSError):  # on a full disk, the run's own error says so
                if lease.exists():
                    os.utime(lease)
                else:
                    self._folder.mkdir(parents=True, exist_ok=True)
                    lease.write_bytes(os.fsencode(target))

    def release_all(self) -> None:
        """End every lease, and delete the files that nobody else has leased."""
        leases = self._folder.glob("*")
        targets = {lease.name: Path(os.fsdecode(lease.read_bytes())) for lease in leases}
        shutil.rmtree(self._folder, ignore_errors=True)
        still_leased = {lease.name for lease in self._folder.parent.glob("*/*")}
        for name in targets.keys() - still_leased:
            path = targets[name]
            if name != hashed_name(str(path)):  # it was being written
                continue
            if path.is_dir():
                shutil.rmtree(path, ignore_errors=True)
            else:
                path.unlink(missing_ok=True)


def remove_expired() -> None:
    """Remove old files that have no lease, then the oldest over the limit, and empty folders."""
    now = time.time()
    cache = cache_folder()
    files = []
    for folder_name, _, file_names in os.walk(cache, topdown=False):
        folder = Path(folder_name)
        with suppress(OSError):  # it is not empty, or a run is clearing it too
            files += [(folder / name, (folder / name).stat()) for name in file_names]
            if folder != cache and now - folder.stat().st_mtime > HOUR:
                folder.rmdir()

    last_renewals: dict[str, float] = {}
    for path, status in files:
        if path.is_relative_to(cache / LEASES):
            last_renewals[path.name] = max(status.st_mtime, last_renewals.get(path.name, 0))

    uses = []
    for path, status in files:
        renewed_at = last_renewals.get(hashed_name(str(_target(path, cache))), 0)
        uses.append((max(status.st_mtime, renewed_at), status.st_size, path))

    total_bytes = 0
    for last_use, size, path in sorted(uses, reverse=True):
        total_bytes += size
        if total_bytes > MAX_TOTAL_BYTES or now - last_use > MAX_AGE_SECONDS:
            path.unlink(missing_ok=True)


def _target(path: Path, cache: Path) -> Path:
    """Return what a lease on this file covers: an upload alone, or a result's whole folder."""
    return path.parent if path.is_relative_to(cache / RESULTS) else path
