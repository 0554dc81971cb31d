"""The Space's requirements.txt, which pins every library that the app needs."""

from collections.abc import Collection
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

# The latest that ZeroGPU lists: https://huggingface.co/docs/hub/spaces-zerogpu#supported-versions
ZERO_GPU_TORCH = "2.11.0"
# The README's `sdk_version` pins Gradio, and Gradio pins its client.
PINNED_BY_PLATFORM = {"gradio", "gradio-client"}
SPACE_ENVIRONMENT = {
    "os_name": "posix",
    "sys_platform": "linux",
    "platform_system": "Linux",
    "platform_machine": "x86_64",
    "python_version": "3.12",
    "python_full_version": "3.12.12",
}


def pinned_requirements(folder: Path, plugin_libraries: Collection[str] = ()) -> str:
    """Return this folder's requirements, and all that they need, at constraints.txt's versions.

    A Space reads no constraints file, and that one has the development tools too. A plug-in's
    library that Triptych does not need gets no pin, so that pip can fit it to the Space's torch.
    """
    direct = _read(folder / "requirements.txt")
    constraints = _read(folder / "constraints.txt")
    pins: dict[str, str] = {canonicalize_name(pin.name): str(pin) for pin in constraints}
    pins["torch"] = f"torch=={ZERO_GPU_TORCH}"
    needed = _all_needed(direct)
    lines = [pins[name] for name in sorted((needed - PINNED_BY_PLATFORM) & set(pins))]
    lines += sorted({canonicalize_name(name) for name in plugin_libraries} - needed)
    return "\n".join(["gradio[mcp]", *lines]) + "\n"


def _read(path: Path) -> list[Requirement]:
    lines = (line.partition("#")[0].strip() for line in path.read_text("utf-8").splitlines())
    return [Requirement(line) for line in lines if line]


def _all_needed(requirements: list[Requirement]) -> set[str]:
    """Return the names of these packages, and of all that they need on a Space."""
    seen: set[tuple[str, str]] = set()  # each name, with one of its extras or with ""
    unread = list(requirements)
    while unread:
        requirement = unread.pop()
        name = canonicalize_name(requirement.name)
        for extra in ("", *requirement.extras):
            if (name, extra) not in seen:
                seen.add((name, extra))
                unread += _needed_by(name, extra)
    return {name for name, _ in seen}


def _needed_by(name: str, extra: str) -> list[Requirement]:
    try:
        requirements = [Requirement(text) for text in metadata.requires(name) or []]
    except metadata.PackageNotFoundError:  # only Linux needs it, and this is another system
        return []
    environment = SPACE_ENVIRONMENT | {"extra": extra}
    return [each for each in requirements if not each.marker or each.marker.evaluate(environment)]
