"""`triptych speech`, which beside its knobs can read a text file and write subtitles."""

from pathlib import Path
from typing import Annotated, Any

import typer

from commands.generate import recipe_from_flags
from commands.options import AsJson, BaseUrl, Output, TraceFile, output_option
from commands.terminal import print_report, run_and_save
from pipelines import InputError, SpeechRecipe, SpeechResult
from pipelines.files import writing
from pipelines.files.subtitles import format_srt
from pipelines.files.text import read_text
from pipelines.sharing.links import LOCAL_PAGE
from pipelines.speech.settings import MAX_CHARACTERS

TEXT_FILE_PAUSE = 0.7  # seconds between paragraphs
TEXT_FILE_HELP = (
    f"A file with the text, of up to {MAX_CHARACTERS:,} characters. "
    f"With it, --paragraph-pause is {TEXT_FILE_PAUSE} unless given."
)

TextFile = Annotated[Path | None, typer.Option(metavar="FILE", help=TEXT_FILE_HELP)]
Subtitles = Annotated[
    Path | None, output_option(metavar="OUT.srt", help="Also write subtitles, timed as spoken.")
]


def speech(
    output: Output = None,
    as_json: AsJson = False,
    base_url: BaseUrl = LOCAL_PAGE,
    trace: TraceFile = None,
    text_file: TextFile = None,
    subtitles: Subtitles = None,
    **flags: Any,
) -> None:
    """Speak a text or a script, and save the result."""
    if text_file:
        flags |= _settings_for_text_file(text_file, flags)
    recipe = recipe_from_flags(SpeechRecipe, flags)
    if text_file:
        recipe = recipe.read_from(text_file, "text")

    result, files = run_and_save(recipe, output, trace, subtitles)
    if subtitles:
        assert isinstance(result, SpeechResult)
        content = format_srt(result.captions).encode()
        files.append(writing.write_to_target(content, subtitles, f"{files[0].stem}.srt"))
        if not result.captions:
            result.notes.append("The subtitles are empty, since no words were spoken.")
    print_report(result, files, as_json, base_url)


def _settings_for_text_file(path: Path, flags: dict[str, Any]) -> dict[str, Any]:
    if flags["text"]:
        raise InputError("Give either a text or --text-file, not both.")
    pause = flags["paragraph_pause"]
    return {
        "text": read_text(path, "text file").replace("\r\n", "\n").strip(),
        "paragraph_pause": TEXT_FILE_PAUSE if pause is None else pause,
    }
