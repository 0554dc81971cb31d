"""A full disk gives one message that names it, and no traceback, whatever was being written."""

import gc
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from pipelines import InputError, TriptychError
from pipelines.core.entry import ASSETS
from pipelines.core.events import Dub, Output, Sound
from pipelines.files import clips, spool
from pipelines.files.writing import report_write_errors
from pipelines.sharing.recipe_files import write_output
from tests.videos import write_video

FULL = Path("/dev/full")  # every write to it fails as on a full disk
NOISE = np.random.default_rng(0).integers(-9000, 9000, 200_000, np.int16)

pytestmark = [
    pytest.mark.skipif(not FULL.exists(), reason="needs /dev/full"),
    pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning"),
]


@pytest.mark.parametrize("length", [100, len(NOISE)])
@pytest.mark.parametrize(
    "suffix", [".wav", ".flac", ".mp3", ".ogg", ".mp4", ".mov", ".mkv", ".webm"]
)
def test_saving(suffix, length, tmp_path, capfd):
    video = ASSETS / "examples" / "clip.mp4"
    if suffix == ".webm":
        video = write_video(tmp_path / "a.webm", codec="libvpx")
    output = Output(Sound(NOISE[:length], 24_000), {}, Dub(video, 0.5, suffix))
    with pytest.raises(InputError, match="No space left on device"), report_write_errors(FULL):
        write_output(output, suffix, FULL)
    gc.collect()
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("module", [spool, clips])
def test_temporary_files(module, monkeypatch):
    tempfile.gettempdir()
    monkeypatch.setattr(module, "MAX_BYTES_IN_MEMORY", 10)
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: FULL.open("w+b"))
    if module is spool:
        write = partial(spool.SampleSpool().append, NOISE[:100])
    else:
        write = partial(clips.Clip.load, clips.SAMPLE_VOICE)
    with pytest.raises(TriptychError, match=r"No space left on device\. Make room in"):
        write()
    del write
    gc.collect()
