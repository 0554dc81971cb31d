"""The state of one speech run, which each family fills in with its own way to speak."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator
from typing import ClassVar, NamedTuple

import numpy as np

from pipelines.core.events import Event, Progress, Sound
from pipelines.files.spool import Samples
from pipelines.runtime.state import RunState
from pipelines.speech.layout import Ids, PlacedCue
from pipelines.speech.script import Cue
from pipelines.speech.settings import SpeechSettings
from pipelines.speech.tracing import SpokenPassage
from pipelines.speech.track import Track

# Turns a cue's tokens into sound at the given speed.
Render = Callable[[float], list[SpokenPassage]]


class Ending(NamedTuple):
    """What a run has drawn, and how it ended."""

    tokens: list[int]  # without end tokens
    final_eos: int | None  # the token that ended the speech, unless a limit did
    is_cut_off: bool  # whether a limit left anything unsaid


class SpeechRun(ABC):
    """Adds a recipe's sound to `track`, passage by passage, so that memory stays level."""

    # Whether a cue's renders draw from one stream of noise, so that each depends on those before.
    renders_share_noise: ClassVar[bool] = False

    def __init__(
        self, settings: SpeechSettings, run: RunState, sample_rate: int, streams: bool
    ) -> None:
        """`streams` says that the sound comes in pieces, which can be played before the end."""
        self.settings = settings
        self.run = run
        self.track = Track(sample_rate, run.options)
        self._plays = streams and run.options.previews

    @abstractmethod
    def speak_text(self) -> Iterator[Event]:
        """Add the sound of the recipe's text to the track."""

    @abstractmethod
    def speak_cue(self, cue: Cue, progress: Progress) -> Generator[Event, None, Render | None]:
        """Sample a cue's tokens, and return what turns them into sound. None if there are none."""

    @abstractmethod
    def check_given_tokens(self) -> None:
        """Refuse the recipe's own tokens, if the model cannot decode them."""

    @abstractmethod
    def decode_passage(self, ids: Ids, index: int, count: int) -> Iterator[Event]:
        """Add the sound of one of the recipe's own `count` passages to the track."""

    @abstractmethod
    def decode_cue(self, cue: PlacedCue, progress: Progress) -> Generator[Event, None, Render]:
        """Return what turns one of the recipe's own cues into sound."""

    @abstractmethod
    def finish(self) -> Ending:
        """Add notes on the whole run to `run.notes`, and say how it ended."""

    def seed_of(self, cue: Cue | PlacedCue) -> int:
        """Return a seed of the cue's own, so that editing one cue changes no other."""
        return self.settings.seed + cue.number

    def start_paragraph(self) -> Iterator[Sound]:
        """Add the pause between paragraphs, unless this is the first."""
        if self.track.length:
            length = round(self.settings.paragraph_pause * self.track.sample_rate)
            self.track.add_silence(length)
            yield from self.play(np.zeros(length, np.int16))

    def play(self, samples: Samples) -> Iterator[Sound]:
        """Yield some samples as a `Sound`, if the run streams and the caller wants them early."""
        if self._plays and len(samples):
            yield Sound(samples, self.track.sample_rate)
