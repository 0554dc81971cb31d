"""Fetching single files into the Hub's cache.

Only `download`, `current_size` and `list_repository` go online.
"""

import errno
import io
import shutil
import threading
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import huggingface_hub as hf
from tqdm import tqdm

from pipelines.core.entry import HubFile, ModelFile, ModelFiles, format_bytes
from pipelines.core.errors import CheckpointError, DownloadError

TIMEOUT_SECONDS = 20  # to wait for the Hub's first answer
SECONDS_BETWEEN_REPORTS = 0.2
# How the names of the HTTP client's and the Hub library's connection errors begin.
CONNECTION_ERRORS = ("Connect", "Read", "Proxy", "Remote", "LocalEntry")
MAKE_ROOM = "Make room, or set HF_HOME to a folder on another disk."

_pinned_paths: dict[HubFile, Path] = {}  # where each was, as `pin_as_cached` found it


def repository_files(repo: str, revision: str, **parts: tuple[str, int]) -> dict[str, HubFile]:
    """Describe files of one repository, each given as `part=(path, size in bytes)`."""
    return {part: HubFile(repo, path, size, revision) for part, (path, size) in parts.items()}


def missing_files(files: Iterable[ModelFile]) -> list[HubFile]:
    """Return the files that would have to be downloaded."""
    return [file for file in files if isinstance(file, HubFile) and not _cached_path(file)]


def local_paths(files: ModelFiles) -> dict[str, Path]:
    """Return where each file is on this machine. All must have been downloaded."""
    paths = {}
    for part, file in files.items():
        path = _cached_path(file) if isinstance(file, HubFile) else file
        if path is None:
            raise CheckpointError(f"The model's {part} file has gone from the cache. Try again.")
        paths[part] = path
    return paths


def pin_as_cached(files: Iterable[ModelFile]) -> None:
    """Never again call these cached files missing, since their model is loaded and stays so."""
    for file in files:
        if isinstance(file, HubFile) and (path := _cached_path(file)):
            _pinned_paths[file] = path


def current_size(file: ModelFile) -> int:
    """Return a file's size in bytes. If the Hub has it and does not answer, the listed size."""
    if isinstance(file, Path):
        return file.stat().st_size
    try:
        return _ask_for_size(file)
    except DownloadError:
        return file.size


def list_repository(repo: str) -> tuple[dict[str, HubFile], dict[str, Any]]:
    """Ask the Hub about a repository. Return its files by path, and its model card's metadata."""
    with _report_download_errors(repo, "the file list"):
        info = hf.HfApi().model_info(repo, files_metadata=True, timeout=TIMEOUT_SECONDS)
    revision = info.sha or "main"
    files = {
        file.rfilename: HubFile(repo, file.rfilename, file.size or 0, revision)
        for file in info.siblings or []
    }
    return files, info.card_data.to_dict() if info.card_data else {}


def download(files: Iterable[ModelFile]) -> Generator[tuple[int, int], None, None]:
    """Fetch the missing files, and yield the bytes done and their total. Close it to stop."""
    missing = missing_files(files)
    if not missing:
        return
    yield 0, sum(file.size for file in missing)

    # Asking for every size first also finds a refusal before any long wait.
    sizes = [_ask_for_size(file) for file in missing]
    total = sum(sizes)
    _require_disk_space(total)

    finished = 0
    for file, size in zip(missing, sizes, strict=True):
        thread = _DownloadThread(file)
        thread.start()
        try:
            while thread.is_alive():
                yield finished + min(thread.bytes_done, size), total
                thread.join(SECONDS_BETWEEN_REPORTS)
        finally:
            thread.cancelled = True
        if thread.error:
            raise thread.error
        finished += size
    yield total, total


class _DownloadThread(threading.Thread):
    """Downloads one file, while the caller reads `bytes_done` or sets `cancelled`.

    The Hub's library blocks, and reports only to a progress bar. So it gets a thread of its own,
    and a bar that draws nothing.
    """

    def __init__(self, file: HubFile) -> None:
        super().__init__(daemon=True)
        self.file = file
        self.bytes_done = 0
        self.cancelled = False
        self.error: DownloadError | None = None

    def run(self) -> None:
        thread = self

        class SilentBar(tqdm):
            def __init__(self, **options: Any) -> None:
                super().__init__(total=options.get("total"), file=io.StringIO())
                self.received = options.get("initial", 0)

            def update(self, n: int = 1) -> None:
                if thread.cancelled:
                    raise InterruptedError
                self.received += n
                thread.bytes_done = max(thread.bytes_done, self.received)  # Xet keeps two bars

        file = self.file
        try:
            with _report_download_errors(file.repo, file.path):
                hf.hf_hub_download(
                    file.repo, file.path, revision=file.revision, tqdm_class=SilentBar
                )
        except DownloadError as error:
            self.error = error


def _cached_path(file: HubFile) -> Path | None:
    path = hf.try_to_load_from_cache(file.repo, file.path, revision=file.revision)
    if isinstance(path, str):
        return Path(path)
    former = _pinned_paths.get(file)
    return former if former and former.is_relative_to(hf.constants.HF_HUB_CACHE) else None


def _ask_for_size(file: HubFile) -> int:
    with _report_download_errors(file.repo, file.path):
        url = hf.hf_hub_url(file.repo, file.path, revision=file.revision)
        return hf.get_hf_file_metadata(url, timeout=TIMEOUT_SECONDS).size or file.size


def _require_disk_space(size: int) -> None:
    cache = Path(hf.constants.HF_HUB_CACHE).absolute()
    existing_folder = next(path for path in (cache, *cache.parents) if path.exists())
    free = shutil.disk_usage(existing_folder).free
    if size > free:
        raise DownloadError(
            f"The download needs {format_bytes(size)} and the disk has {format_bytes(free)} free.",
            host_advice=MAKE_ROOM,
        )


@contextmanager
def _report_download_errors(repo: str, what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # from the library, its HTTP client, or Xet, with no common base
        cause, advice = _describe_failure(error, repo)
        message = f"Cannot download {what} from {repo}: {cause}"
        raise DownloadError(message, host_advice=advice) from error


def _describe_failure(error: BaseException, repo: str) -> tuple[str, str]:
    """Return why a download failed, and what the host can do about it."""
    # The library reports some refusals as a file that is not in the cache, with them as the cause.
    response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
    status = getattr(response, "status_code", None)
    if status in (401, 403):
        return f"the Hub refused ({status}).", _advice_on_refusal(status, repo)
    if status == 404:
        return "the Hub does not have it (404).", ""
    if status:
        return f"the Hub answered with error {status}. Try again later.", ""
    if isinstance(error, hf.errors.OfflineModeIsEnabled):
        return "it is not in the cache.", "HF_HUB_OFFLINE is set."
    if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT) or "No space" in str(error):
        return "the disk is full.", MAKE_ROOM
    if "Consistency check" in str(error) or "complete message body" in str(error):
        return "it arrived cut short. Try again.", ""
    if type(error).__name__.startswith(CONNECTION_ERRORS):
        return (
            "the Hub cannot be reached; the built-in models do not need it.",
            "Check the connection.",
        )
    return f"{getattr(error, 'strerror', None) or error}.", ""


def _advice_on_refusal(status: int, repo: str) -> str:
    """The Hub answers 401 if it does not know who asks, and 403 if they may not have the file."""
    page = f"https://huggingface.co/{repo}"
    if status == 403:
        return (
            f"If it is gated, accept its terms at {page}, and wait for any approval. A "
            "fine-grained token also needs the permission to read gated repositories."
        )
    if hf.get_token():
        return (
            "Check the name. If it is right, your token has expired or is wrong: replace it in "
            "HF_TOKEN, or if that is not set, with `hf auth login --force`."
        )
    return f"Check the name. If it is gated, accept its terms at {page}, and run `hf auth login`."
