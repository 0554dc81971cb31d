"""`python -m training.score REPORT` measures the weights in assets/."""

from collections.abc import Callable
from functools import partial
from typing import Literal

import typer

from training.fashion import score as fashion
from training.images import score as images
from training.images import teacache
from training.voice import homographs
from training.voice import score as voice

REPORTS: dict[str, Callable[..., voice.Report]] = {
    "flow": partial(images.report, "flow"),
    "teacache": teacache.report,
    "tokens": partial(images.report, "tokens"),
    "fashion": fashion.report,
    "voice": voice.report,
    "voice-modes": voice.compare_modes,
    "homographs": homographs.report,
}


def main(
    report: Literal["flow", "teacache", "tokens", "fashion", "voice", "voice-modes", "homographs"],
    count: int = 200,
    seed: int = 0,
    precision: str = "float32",
) -> None:
    """`count` is the number of prompts, edits or sentences for each line."""
    for name, value in REPORTS[report](count, seed, precision=precision):
        print(f"{name}: {value}", flush=True)


if __name__ == "__main__":
    typer.run(main)
