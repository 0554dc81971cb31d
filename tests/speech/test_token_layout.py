"""A run's own tokens give its samples again, with their pauses and their timing."""

import json
from pathlib import Path

import numpy as np
import pytest
import soundfile

import pipelines
from components.controls import to_text
from pipelines import InputError, SpeechRecipe
from pipelines.core.entry import ASSETS
from pipelines.files.clips import SAMPLE_VOICE, Clip
from pipelines.runner import stream_with_trace
from pipelines.sharing.links import from_link, to_link
from pipelines.sharing.stored import StoredRecipe
from pipelines.sharing.token_files import read_token_file
from pipelines.speech.token_text import parse_tokens
from tests import stand_in
from tests.support import run

SPEECH = dict(kind="speech", seed=77, device="cpu")
PARAGRAPHS = dict(text="Good day. Come in.\n\nSit down.", paragraph_pause=1.5, speed=1.5)
EXAMPLE_DUB = dict(script=ASSETS / "examples/lines.srt", video=ASSETS / "examples/clip.mp4")
# A cue that is cut short, one of two sentences, one that overlaps it, and silence at the end.
CROWDED = """WEBVTT

00:00.100 --> 00:00.300
Ann Lee: The train to the city leaves early in the morning.

00:00.300 --> 00:01.500
Ben: Yes. It does.

00:01.000 --> 00:02.000
Ann Lee: Good.

00:04.000 --> 00:05.000
[music]
"""


def assert_decodes_again(result, **files):
    """From its JSON, from a link, and from the page's text box."""
    fields = json.loads(json.dumps(result.decoding_recipe))
    forms = [fields, from_link(to_link(fields)), fields | {"tokens": to_text(fields["tokens"])}]
    recipes = [StoredRecipe.from_fields(form).to_recipe(device="cpu", **files) for form in forms]
    assert recipes[0] == recipes[1] == recipes[2]
    assert not (recipes[0].text or recipes[0].script or recipes[0].video)
    again = pipelines.run(recipes[0])
    assert np.array_equal(again.samples, result.samples) and result.samples.any()
    assert again.tokens == result.tokens
    assert again.decoding_recipe == result.decoding_recipe


def marks(result):
    return [row for row in result.decoding_recipe["tokens"] if isinstance(row[0], str)]


@pytest.fixture(params=[stand_in.COSYVOICE, stand_in.CINEFORGE])
def published(request, repositories):
    model = pipelines.add_model(repositories / request.param)
    return SPEECH | dict(model=model, min_tokens=12, max_tokens=14, mel_steps=2)


@pytest.mark.parametrize(
    "settings",
    [PARAGRAPHS, PARAGRAPHS | {"max_tokens": 45}, EXAMPLE_DUB, {"script": CROWDED, "speed": 0.5}],
    ids=["paragraphs", "cut off", "video", "crowded"],
)
def test_the_built_in_voice(settings):
    *_, result = stream_with_trace(SpeechRecipe(**SPEECH | settings))
    assert result.trace.decoding_recipe == result.decoding_recipe
    assert_decodes_again(result)


def test_a_published_models_pause(published):
    result = run(published | PARAGRAPHS)
    assert marks(result) == [["pause=1.5"]]
    assert_decodes_again(result)


def test_a_published_models_dub_with_a_speakers_clip(published, tmp_path):
    clip = tmp_path / "clip.wav"
    soundfile.write(clip, Clip.load(SAMPLE_VOICE).resample(16_000)[:30_000], 16_000)
    result = run(published, script=CROWDED, speaker=[f"Ann Lee={clip}"])
    first_cue = marks(result)[0]
    assert "speaker=Ann%20Lee" in first_cue and any("tried=" in mark for mark in first_cue)
    assert_decodes_again(result, speaker=[f"Ann Lee={clip}"])
    with pytest.raises(InputError, match="needs its speaker clip"):
        StoredRecipe.from_fields(result.decoding_recipe).to_recipe()


def test_a_streamed_pause(repositories):
    model = pipelines.add_model(repositories / stand_in.COSYVOICE)
    settings = dict(model=model, min_tokens=60, max_tokens=60, mel_steps=1, stream=True, speed=1)
    assert_decodes_again(run(SPEECH | PARAGRAPHS | settings))


def test_marks_that_are_typed_among_ids_and_played():
    rows = ((100, 101), ("pause=0.5",), (102,), ("end=3",))
    for typed in ("100 101 pause=0.5 102 end=3", "100\r\n101\r\npause=0.5\r\n102\r\nend=3\r\n"):
        assert parse_tokens(typed) == rows
    recipe = SpeechRecipe(**SPEECH, tokens=rows)
    assert recipe.work().amount == 3
    *events, result = pipelines.stream(recipe)
    pieces = [event.samples for event in events if isinstance(event, pipelines.Sound)]
    assert np.array_equal(np.concatenate(pieces), result.samples)
    assert len(result.samples) == 3 * result.sample_rate


@pytest.mark.parametrize(
    ("tokens", "message"),
    [
        ("1; pause=-1; 2", "pause= must be from 0 to 7200"),
        ("1; pause=nan; 2", "pause= must be"),
        ("1; wait=1; 2", "cannot have the marks 'wait=1'"),
        ("speed=2; 1", "a cue, which has at="),
        ("at=1, speed=0; 1", "speed= must be from 0.4 to 2"),
        ("at=1, tried=1/1/1/1; 1", "may have 3 speeds"),
        ("1; at=1", "has no ids after it"),
        ("pause=1", "marks, but no ids"),
        ("1; pause=7000; 2; pause=7000; 3", "over 2 hours"),
    ],
)
def test_bad_marks_are_named(tokens, message):
    with pytest.raises(InputError, match=message):
        SpeechRecipe(tokens=tokens)


def samples(path):
    return soundfile.read(path, dtype="int16")[0]


@pytest.mark.parametrize(
    "flags",
    ["'One.\n\nTwo.' --paragraph-pause 1.5 --speed 1.5 --include-eos", "--script lines.vtt"],
)
def test_the_command_takes_the_settings_from_the_file(triptych, flags):
    Path("lines.vtt").write_text(CROWDED)
    _, printed, _ = triptych(f"speech {flags} --seed 77 --json -o first.wav")
    report = json.loads(printed)
    assert all(isinstance(token, int) for token in report["tokens"])
    Path("report.json").write_text(printed, "utf-16")  # as PowerShell's > writes it
    Path("download.json").write_text(json.dumps(report["decoding_recipe"]))
    for name in ("report.json", "download.json"):
        assert read_token_file(name) == report["decoding_recipe"]
        assert triptych(f"speech --tokens {name} -o again.wav")[0] == 0
        assert np.array_equal(samples("again.wav"), samples("first.wav"))

    _, printed, _ = triptych("speech --tokens report.json --seed 5 --json -o other.wav")
    assert json.loads(printed)["recipe"]["seed"] == 5
    assert not np.array_equal(samples("other.wav"), samples("first.wav"))


def test_other_token_files(tmp_path):
    def read(content):
        (path := tmp_path / "tokens.txt").write_text(content)
        return read_token_file(path)

    assert (
        read("1, 2; 3") == read('{"tokens": [[1, 2], [3]], "seed": 3}') == {"tokens": [[1, 2], [3]]}
    )
    report = run(SPEECH, text="Hi.").to_dict()
    edited = read(json.dumps(report | {"tokens": [4, 5]}))
    del report["decoding_recipe"]
    assert read(json.dumps(report | {"tokens": [4, 5]})) == edited
    assert (edited["kind"], edited["seed"], edited["tokens"]) == ("speech", 77, [[4, 5]])
    with pytest.raises(InputError, match="has no tokens"):
        read(json.dumps(report["recipe"]))
    with pytest.raises(InputError, match="not from a speech run"):
        read('{"recipe": {"kind": "tokens"}, "tokens": [[1]]}')
