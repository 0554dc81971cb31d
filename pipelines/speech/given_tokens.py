"""Decoding a recipe's own tokens, laid out as their marks say. This serves every model."""

from collections.abc import Generator, Iterator
from typing import Protocol

import numpy as np

from pipelines.core.events import Event, Progress
from pipelines.files.spool import BLOCK_SAMPLES, Samples
from pipelines.speech.dubbing import Render, fade_edges
from pipelines.speech.layout import End, Ids, Pause, PlacedCue, id_rows, placed_cues, read_layout
from pipelines.speech.settings import SpeechSettings
from pipelines.speech.track import Track


class Decoder(Protocol):
    """What a model's pipeline provides."""

    track: Track

    def decode_passage(self, ids: Ids, index: int, count: int) -> Iterator[Event]:
        """Add the sound of one of `count` passages to the track."""

    def decode_cue(self, cue: PlacedCue, progress: Progress) -> Generator[Event, None, Render]:
        """Return what turns a cue's tokens into sound."""

    def play(self, samples: Samples) -> Iterator[Event]:
        """Yield some samples as a `Sound`, if this run plays while it works."""


def decode_given_tokens(settings: SpeechSettings, decoder: Decoder) -> Iterator[Event]:
    """Add the sound of the recipe's tokens to the decoder's empty track."""
    track = decoder.track
    count = len(id_rows(settings.tokens))
    is_dub = bool(placed_cues(settings.tokens))  # which, like a script, plays only when finished
    done = 0
    for part in read_layout(settings.tokens):
        if isinstance(part, Pause | End):
            length = round(part.seconds * track.sample_rate)
            if isinstance(part, End):
                length -= track.length
            events = _add_silence(length, decoder)
        elif isinstance(part, PlacedCue):
            events = _add_cue(part, settings.speed, decoder, Progress(done, count, "passage"))
            done += len(part.passages)
        else:
            events = decoder.decode_passage(part, done, count)
            done += 1
        yield from (event for event in events if not is_dub or isinstance(event, Progress))


def _add_silence(length: int, decoder: Decoder) -> Iterator[Event]:
    decoder.track.add_silence(length)
    for start in range(0, length, BLOCK_SAMPLES):
        yield from decoder.play(np.zeros(min(BLOCK_SAMPLES, length - start), np.int16))


def _add_cue(
    cue: PlacedCue, usual_speed: float, decoder: Decoder, progress: Progress
) -> Iterator[Event]:
    track = decoder.track
    rate = track.sample_rate
    render = yield from decoder.decode_cue(cue, progress)
    for speed in (*cue.tried, cue.speed or usual_speed):
        yield progress
        passages = render(speed)

    samples = np.concatenate([passage.samples for passage in passages])[round(cue.skip * rate) :]
    if cue.length is not None:
        samples = samples[: round(cue.length * rate)]
    track.add_silence(round(cue.at * rate) - track.length)
    track.add_cue(cue, passages, fade_edges(samples, rate))
