"""Speech that was cut off claims only what it said, and is marked wherever it goes."""

import json
import re

import pytest

import pipelines
from pipelines.files import riff, sound
from pipelines.files.media import read_recipe_tag
from pipelines.runner import stream_with_trace
from pipelines.sharing.stored import open_recipe
from pipelines.speech import settings
from pipelines.speech.heard import Heard, heard_part
from tests import stand_in
from tests.speech.test_dubbing import SCRIPT, TOO_LONG, VIDEO, dubbed
from tests.support import run

TEXT = "The boat came in at night, and we all went down to see it there."
SAY = dict(kind="speech", text=TEXT, seed=1)


def words(text):
    return re.findall(r"[a-z']+", text.lower())


def captioned(result):
    return " ".join(caption.text for caption in result.captions)


@pytest.mark.parametrize("limit", [1, 30, 60])
def test_only_the_words_that_were_reached(limit):
    whole = run(SAY)
    *_, traced = stream_with_trace(whole.recipe)
    seconds_per_token = next(timed.duration for timed in traced.trace.passages[0] if timed.duration)
    tokens_until = {
        index: round((word.start + word.duration - 0.2) / seconds_per_token)
        for index, word in enumerate(traced.trace.words)
    }
    reached = [word for index, word in enumerate(words(TEXT)) if tokens_until[index] <= limit]

    cut = run(SAY, max_tokens=limit)
    assert words(cut.spoken) == words(captioned(cut))
    # One more if the limit fell within its last phoneme.
    assert words(cut.spoken) in (reached, words(TEXT)[: len(reached) + 1])
    assert len(words(cut.spoken)) < 8 and whole.spoken.startswith(cut.spoken)
    assert cut.caption().endswith(", cut off") and "cut off" not in whole.summary()


def test_each_sentence_of_a_long_text(monkeypatch):
    monkeypatch.setattr(settings, "LONG_TEXT_CHARACTERS", 10)
    result = run(SAY, text=f"{TEXT}\n\nYes. {TOO_LONG}", max_tokens=50)
    first, second = result.spoken.split("\n\n")
    assert first.startswith("the boat") and second.startswith("yes. the train")
    assert not {"there", "morning"} & set(words(result.spoken))
    assert words(result.spoken) == words(captioned(result))


def test_a_price_that_is_cut_is_not_captioned_whole():
    result = run(SAY, text="Pay $777.77 now.", max_tokens=70)
    assert result.spoken.startswith("pay seven") and "cents" not in result.spoken
    assert words(captioned(result)) == words(result.spoken)


def test_cues_that_a_limit_or_the_next_cue_cuts():
    for result in (
        dubbed((0, 0.5, TOO_LONG), (0.6, 2, "Yes.")),
        dubbed((0, 4, TOO_LONG), (5, 6, "Yes."), max_tokens=50),
    ):
        first, second = result.spoken.split("\n")
        assert first.startswith("the train") and "morning" not in first and second == "yes."
        assert words(result.spoken) == words(captioned(result))


@pytest.mark.parametrize("name", [stand_in.COSYVOICE, stand_in.CINEFORGE])
def test_a_published_models_cut_passage_is_marked(repositories, name):
    model = pipelines.add_model(repositories / name)
    cut = run(SAY, model=model, min_tokens=5, max_tokens=5)
    assert cut.spoken == f"[Cut off in: {TEXT}]"
    assert captioned(cut) == f"[Cut off in: {TEXT.removesuffix(' there.')}\u2026]"

    ended = run(SAY, model=model, min_tokens=2, max_tokens=5, eos_tokens=cut.tokens[3:4])
    assert ended.hit_eos and ended.spoken == captioned(ended) == TEXT


def test_passages_that_were_not_started_are_left_out():
    pieces = [("One.", Heard.WHOLE), ('"Two."', Heard.PARTLY), ("Three.", Heard.NOT)]
    assert heard_part('One.\n\n"Two." Three. Four.', pieces) == 'One.\n\n[Cut off in: "Two."]'
    chinese = [("\u4f60\u597d\u3002", Heard.WHOLE)]
    assert heard_part("\u4f60\u597d\u3002\u518d\u89c1\u3002", chinese) == chinese[0][0]


def embedded(path):
    if path.suffix != ".wav":
        return json.loads(read_recipe_tag(path, unreadable=""))
    with path.open("rb") as file:
        return json.loads(riff.read_chunk(file, sound.RECIPE_CHUNK))


def test_every_saved_file_says_so_and_replays(tmp_path):
    cut = run(SAY, max_tokens=20)
    for suffix in sound.SOUND_FORMATS:
        (path,) = pipelines.save(cut, tmp_path / f"cut{suffix}")
        assert embedded(path)["cut_off"] is True
        assert open_recipe(path, device="cpu") == cut.recipe.read_from(path)
    assert run(embedded(path)).tokens == cut.tokens

    dub = run(SAY, text="", script=SCRIPT, video=VIDEO, max_tokens=20)
    assert embedded(*pipelines.save(dub, tmp_path / "cut.mp4"))["cut_off"] is True
    assert "cut_off" not in embedded(*pipelines.save(run(SAY, text="Hi."), tmp_path / "whole.wav"))
