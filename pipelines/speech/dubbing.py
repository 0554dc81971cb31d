"""Speaking a script: each cue starts at its time, and is fitted to its length.

A cue is sampled once. Its tokens are then turned into sound at the speed that makes it fit, so the
pitch stays. Cues that overlap are spoken one after another, in the time that they have together.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from pipelines.core.errors import InputError
from pipelines.core.events import Event, Progress
from pipelines.files.spool import Samples
from pipelines.speech.layout import MAX_CUE_SPEED, MAX_REFITS, PlacedCue
from pipelines.speech.reading.notes import list_some
from pipelines.speech.script import Cue, speaker_names, usual_seconds
from pipelines.speech.settings import SpeechSettings
from pipelines.speech.speech_run import Render, SpeechRun
from pipelines.speech.tracing import SpokenPassage

MIN_SPEED_SHARE = 0.8  # of the recipe's speed; a cue with more time than that needs ends early
REFIT_MARGIN = 1.01  # the silence at a sound's ends does not scale exactly with its speed
SILENCE_SHARE = 0.02  # of a cue's peak
EDGE_SECONDS = 0.02  # kept on each side of a cue's sound, and faded
MAX_SHARING_CUES = 20  # that are looked ahead to, where each cue overlaps the next

# What became of a cue. Each is the start of a note.
RAN_LATE = "Too long for their time even at twice the speed, so they end late"
CUT_SHORT = "Too long for their time even at twice the speed, so they are cut short"
NO_TIME = "Not spoken, since other cues leave them no time"
AFTER_THE_END = "Not spoken, since they start after the video has ended"
NO_WORDS = "Not spoken, since they have no words that this model can say"


class Take(NamedTuple):
    """A cue's sound at one speed."""

    passages: list[SpokenPassage]
    samples: Samples  # without the silence at its ends
    skipped: int  # samples of silence that came before
    speeds: tuple[float, ...]  # that the cue has been rendered at; the last is this take's


class Slot(NamedTuple):
    """The time that a cue has, in seconds."""

    start: float
    end: float  # the cue is fitted to end here
    latest_end: float  # or up to here, if it would have to hurry; that delays the next cue
    deadline: float  # where it is cut off


def dub(speech: SpeechRun) -> Iterator[Event]:
    """Add a script's cues to the run's empty track, which then lasts as long as any video."""
    settings = speech.settings
    track = speech.track
    cues = [cue for cue in settings.cues if cue.has_words]
    problems: dict[str, list[Cue]] = defaultdict(list)
    last_end = max(cue.end for cue in settings.cues)
    video_end = settings.video.seconds if settings.video else np.inf
    shown_until = list(accumulate((cue.end for cue in cues), max))

    for index, cue in enumerate(cues):
        start = max(cue.start, track.length / track.sample_rate)
        slot = _find_slot(cues, shown_until, index, start, video_end)
        if slot.deadline - start < 2 * EDGE_SECONDS:
            is_too_late = video_end - cue.start < 2 * EDGE_SECONDS
            problems[AFTER_THE_END if is_too_late else NO_TIME].append(cue)
            continue
        render = yield from speech.speak_cue(cue, Progress(index, len(cues), "cue"))
        problem = _place(cue, render, slot, speech) if render else NO_WORDS
        if problem:
            problems[problem].append(cue)
        yield Progress(index + 1, len(cues), "cue")

    notes = _notes(settings, problems)
    speech.run.notes += notes
    if not track.length:
        raise InputError(f"No cue of the script could be spoken. {notes[-1]}")
    seconds = video_end if settings.video else last_end
    track.add_silence(round(seconds * track.sample_rate) - track.length)


def _find_slot(
    cues: list[Cue], shown_until: list[float], index: int, start: float, video_end: float
) -> Slot:
    """Return the time of one cue, which leaves the cues that overlap it their share.

    Args:
        cues: All cues, in the order of their starts.
        shown_until: For each cue, the last end among it and those before it.
        index: Of the cue.
        start: When the cue can start, which is late if the one before is still being spoken.
        video_end: Where all sound ends.
    """
    cue = cues[index]
    last = index  # of the cues that overlap
    while last + 1 < len(cues) and cues[last + 1].start < min(shown_until[last], video_end):
        if last - index == MAX_SHARING_CUES:
            break
        last += 1
    free_until = max(cues[last + 1].start, shown_until[last]) if last + 1 < len(cues) else np.inf
    free_until = min(free_until, video_end)
    own_end = min(start + cue.seconds, shown_until[index], free_until)
    if last == index:
        return Slot(start, own_end, own_end, free_until)

    needs = list(accumulate(usual_seconds(each.text) for each in cues[index : last + 1]))
    fair_end = min(
        start + (min(until, free_until) - start) * needs[0] / need
        for until, need in zip(shown_until[index : last + 1], needs, strict=True)
    )
    end = min(own_end, cues[index + 1].start)
    latest_end = max(end, min(own_end, fair_end))
    deadline = max(latest_end, start + (free_until - start) * needs[0] / needs[-1])
    return Slot(start, end, latest_end, deadline)


def _place(cue: Cue, render: Render, slot: Slot, speech: SpeechRun) -> str | None:
    """Add a cue to the track. Return what went wrong, if anything did."""
    settings = speech.settings
    track = speech.track
    rate = track.sample_rate
    start = round(slot.start * rate)
    speed = settings.speed
    take = _make_take(render, (speed,), rate)
    shortest, longest = (round(end * rate) - start for end in (slot.end, slot.latest_end))
    if len(take.samples) <= shortest:
        take = _fit(render, take, shortest, speed, rate)
    elif len(take.samples) > longest:
        take = _fit(render, take, longest, speed, rate)

    room = len(take.samples) if slot.deadline == np.inf else round(slot.deadline * rate) - start
    track.add_silence(start - track.length)
    excerpt = fade_edges(take.samples[:room], rate)
    has_own_clip = any(each.name.casefold() == cue.speaker.casefold() for each in settings.speaker)
    placed = PlacedCue(
        number=cue.number,
        at=track.length / rate,
        speed=take.speeds[-1],
        skip=take.skipped / rate,
        length=len(excerpt) / rate,
        tried=take.speeds[:-1] if speech.renders_share_noise else (),
        speaker=cue.speaker if has_own_clip else "",
    )
    is_cut_short = len(take.samples) > room
    track.add_cue(placed, take.passages, excerpt, is_cut_short)
    if is_cut_short:
        return CUT_SHORT
    return RAN_LATE if len(take.samples) > longest else None


def _fit(render: Render, take: Take, wanted_length: int, usual_speed: float, rate: int) -> Take:
    """Render a take again, at the allowed speed that brings it nearest to a length from below."""
    speed = usual_speed
    for _ in range(MAX_REFITS):
        needed_speed = REFIT_MARGIN * speed * len(take.samples) / max(1, wanted_length)
        speed = min(max(needed_speed, MIN_SPEED_SHARE * usual_speed), MAX_CUE_SPEED)
        take = _make_take(render, (*take.speeds, speed), rate)
        if len(take.samples) <= wanted_length or speed == MAX_CUE_SPEED:
            break
    return take


def _make_take(render: Render, speeds: tuple[float, ...], rate: int) -> Take:
    """Render a cue at the last of these speeds, and trim the silence from its ends."""
    passages = render(speeds[-1])
    samples = np.concatenate([passage.samples for passage in passages])
    levels = np.abs(samples.astype(np.int32))
    (audible,) = np.nonzero(levels >= SILENCE_SHARE * levels.max())
    edge = round(EDGE_SECONDS * rate)
    first = max(0, int(audible[0]) - edge)
    return Take(passages, samples[first : audible[-1] + edge], first, speeds)


def fade_edges(samples: Samples, rate: int) -> Samples:
    """Fade a sound in and out, so that it does not click where it was cut."""
    positions = np.arange(len(samples))
    distances = np.minimum(positions, positions[::-1])
    gains = np.minimum(1, distances / (EDGE_SECONDS * rate))
    return (samples * gains).round().astype(np.int16)


def _notes(settings: SpeechSettings, problems: dict[str, list[Cue]]) -> list[str]:
    notes = []
    if any(cue.rolls for cue in settings.cues):
        notes.append(
            "Taken as rolling captions: words that the next cue shows again are said once."
        )
    names = speaker_names(settings.cues)
    if names:
        notes.append(f"Taken as speakers' names, and not read aloud: {list_some(names, ', ')}.")
    descriptions = [text for cue in settings.cues for text in cue.descriptions]
    if descriptions:
        listed = list_some(descriptions, ", ")
        notes.append(f"Taken as sounds, remarks, signs or lyrics, and not read aloud: {listed}.")
    for problem, cues in problems.items():
        named = [f'cue {cue.number} at {cue.start:.1f} s ("{cue.text:.40}")' for cue in cues]
        notes.append(f"{problem}: {', '.join(named)}.")
    return notes
