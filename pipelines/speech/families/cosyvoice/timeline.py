"""Fun-CineForge's timeline: the tags that say who speaks when, and a face for each video frame."""

import numpy as np
from numpy.typing import NDArray

from pipelines.files.faces import FACE_SIZE, Faces
from pipelines.speech.script import Cue, speaker_names
from pipelines.speech.segments import MAX_SECONDS, MAX_SPEAKERS, Segment
from pipelines.speech.settings import SpeechSettings

FRAME_RATE = 25
FRAMES_PER_FACE = 5

# The tags from 1 to 1499 are times, in frames.
UNKNOWN_TAG = 0
SCENE_TAGS = {"narration": 1500, "monologue": 1501, "dialogue": 1502, "multi-speaker": 1503}
GENDER_TAGS = {"male": 1504, "female": 1505}
AGE_TAGS = {"child": 1506, "teenager": 1507, "adult": 1508, "middle-aged": 1509, "elderly": 1510}
FIRST_SPEAKER_TAG = 1511


def segment_tags(segment: Segment) -> list[int]:
    """Return a segment's five tags: its start, speaker, gender, age and end."""
    return [
        _time_tag(segment.start),
        FIRST_SPEAKER_TAG + segment.speaker - 1,
        GENDER_TAGS[segment.gender] if segment.gender else UNKNOWN_TAG,
        AGE_TAGS[segment.age] if segment.age else UNKNOWN_TAG,
        _time_tag(segment.end),
    ]


def _time_tag(seconds: float) -> int:
    return int(FRAME_RATE * seconds + 1)


def settings_for_cue(settings: SpeechSettings, cue: Cue) -> SpeechSettings:
    """Return the settings that make one cue the whole timeline, with its own length and faces."""
    seconds = min(cue.seconds, MAX_SECONDS)
    frame_count = round(FRAME_RATE * seconds)
    faces = settings.faces and settings.faces.excerpt(round(FRAME_RATE * cue.start), frame_count)
    # The default minimum is two seconds, which many a cue does not have.
    min_tokens = min(settings.min_tokens, frame_count // 2)
    changes = {"duration": seconds, "faces": faces, "min_tokens": min_tokens}
    return settings.model_copy(update=changes)


def speaker_number(cues: tuple[Cue, ...], cue: Cue) -> int:
    """Return the number of a cue's speaker, counted from 1 in the order that they first speak."""
    names = [name.casefold() for name in speaker_names(cues)]
    position = names.index(cue.speaker.casefold()) if cue.speaker else 0
    return position % MAX_SPEAKERS + 1


def face_track(faces: Faces | None, frame_count: int) -> NDArray[np.float32]:
    """Return a vector for each frame, [frame_count, FACE_SIZE], with zeros where no face is seen.

    Each face lasts FRAMES_PER_FACE frames, or until the next.
    """
    track = np.zeros((frame_count, FACE_SIZE), np.float32)
    if faces:
        vectors = np.frombuffer(faces.vectors, "<f4").reshape(-1, FACE_SIZE)
        for frame, vector in zip(faces.frames, vectors, strict=True):
            track[frame : frame + FRAMES_PER_FACE] = vector
    return track
