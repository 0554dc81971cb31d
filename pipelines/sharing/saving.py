"""Saving results and voices. Each result's file has the recipe that makes that file alone."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from pipelines.core.errors import InputError
from pipelines.core.events import Output, Result
from pipelines.core.recipe import Recipe
from pipelines.files import writing
from pipelines.files.clips import Clip
from pipelines.files.overwrites import refuse_overwrites
from pipelines.files.sound import SOUND_FORMATS
from pipelines.files.video import Video
from pipelines.sharing.recipe_files import default_suffix, encode_output, write_output


def save(result: Result, target: str | Path | None = None) -> list[Path]:
    """Write a result's pictures, sound or video, and return the files' paths.

    If `target` names a file, that file is replaced, and its suffix chooses the format. If it is a
    folder (by default the current one), each file gets a name that is not yet taken. A target
    that is one of the recipe's input files is refused.
    """
    path = Path(target or ".").expanduser()
    check_target(result.recipe, path)
    outputs = result.outputs()
    if len(outputs) == 1:
        name = file_name(result.recipe, outputs[0])
        suffix = default_suffix(outputs[0]) if path.is_dir() else path.suffix.lower()
        return [writing.write_to_target(partial(write_output, outputs[0], suffix), path, name)]
    writing.remove_partial_files(path)
    return [
        writing.write_new_file(encode_output(output), path / file_name(result.recipe, output))
        for output in outputs
    ]


def check_target(recipe: Recipe, target: Path | None, *side_files: Path | None) -> None:
    """Refuse, before any work is done, a target that `save` could not write, or must not.

    `side_files` are the run's other outputs, such as its trace.
    """
    if recipe.output_count == 1:
        refuse_overwrites(recipe.input_paths(), [target, *side_files])
        video: Video | None = getattr(recipe, "video", None)
        suffixes = [*SOUND_FORMATS] if recipe.output_suffix == ".wav" else [recipe.output_suffix]
        if video and target and not target.is_dir():
            video.require_container(target.suffix.lower())
        writing.check_file_target(target, *(video.suffixes if video else ()), *suffixes)
        return
    refuse_overwrites(recipe.input_paths(), side_files, folders=[target])
    if target and target.suffix.lower() == recipe.output_suffix and not target.is_dir():
        raise InputError(f"Several pictures need a folder, not the file name {target}.")
    writing.check_folder_target(target)


def file_name(recipe: Recipe, output: Output) -> str:
    """Return the usual name for one output of a recipe, such as "flow-7.png" for seed 7."""
    return f"{recipe.kind}-{output.fields['seed']}{default_suffix(output)}"


def save_voice(clip: str | Path, target: str | Path, text: str | None = None) -> Path:
    """Write a clip and its transcript as one WAV file, which a recipe's `voice` can take."""
    voice = Clip.load(clip)
    path = Path(target).expanduser()
    if path.suffix.lower() != ".wav":
        raise InputError(f"{path} must end in .wav.")
    refuse_overwrites({Path(clip).expanduser(): "recording"}, [path])
    if text is not None:
        voice = replace(voice, text=text.strip())
    return writing.write_to_target(voice.to_saved_voice(), path, "voice.wav")
