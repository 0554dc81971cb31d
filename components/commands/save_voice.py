"""`triptych save-voice`."""

from pathlib import Path
from typing import Annotated

import typer

import pipelines


def save_voice(
    clip: Annotated[Path, typer.Argument(help=pipelines.SpeechRecipe.knobs()["voice"].help)],
    output: Annotated[Path, typer.Option("-o", "--output", help="The .wav file to write.")],
    voice_text: Annotated[str | None, typer.Option(help="What the clip says.")] = None,
) -> None:
    """Keep a clip and its transcript in one file, to use again with `speech --voice`."""
    print(pipelines.save_voice(clip, output, voice_text))
