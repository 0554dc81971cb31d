"""The built-in voice's entry, and recognising a copy of its folder."""

from pipelines.catalog.built_in_folders import LICENCE, built_in_files, entry_of_copy, is_copy
from pipelines.catalog.listing import Listing
from pipelines.core.entry import ModelEntry
from pipelines.speech.families.small_voice.family import SmallVoiceFamily

OTHER_FILES = (
    "encoder.safetensors",
    "decoder.safetensors",
    "speller.safetensors",
    "cmudict.dict.xz",
)

SMALL_VOICE = ModelEntry(
    name="small-voice",
    kind="speech",
    family=SmallVoiceFamily(),
    files=built_in_files("voice"),
    licence=LICENCE,
    about=(
        "A small demonstration voice: one English speaker, with a vocoder's buzz. It makes 43 "
        "tokens a second, with ids 0 to 2047, and ends each phoneme with token 2048."
    ),
    defaults={"min_tokens": 0, "max_tokens": 15_000},
)

RELEASES = (SMALL_VOICE,)


def recognise(listing: Listing) -> ModelEntry | None:
    """Make the entry of a copy of the built-in voice's folder. None for any other listing."""
    if not is_copy(listing, {"speller", "longest_phoneme"}):
        return None
    return entry_of_copy(SMALL_VOICE, listing, OTHER_FILES)
