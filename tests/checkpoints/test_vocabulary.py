"""How the emoji models read a prompt."""

import numpy as np
import pytest

from pipelines.checkpoints.stickers import load_vocabulary
from pipelines.core.entry import ASSETS
from tests.support import run

VOCABULARY = load_vocabulary(ASSETS / "stickers" / "vocabulary.json")
CAT = dict(kind="flow", prompt="an apple next to a cat on blue", seed=1, steps=4)


def read(prompt, is_negative=False):
    return " ".join(VOCABULARY.parse(prompt, is_negative).words)


@pytest.mark.parametrize(
    ("prompt", "words"),
    [
        ("Cat", "cat"),
        ("TWO Stars!", "two star"),
        ("a photo of a kitten next to some pizza, blue background", "cat beside pizza blue"),
        ("butterflies, foxes and grapes", "butterfly fox grapes"),
        ("a soccer ball on top of a house", "ball above house"),
        ("a cat and a cat", "cat cat"),
        ("🦊", "fox"),
        ("on blue, cats", "blue cat"),
        ("a blue whale on a blue background", "blue whale blue"),
        ("make the background violet", "purple"),
        ("replace blue", "replace blue"),
        ("turn the cat into a dog", "cat dog"),
        ("make the background pink and add a star", "pink add star"),
    ],
)
def test_peoples_wording(prompt, words):
    assert VOCABULARY.parse(prompt) == (words.split(), [], [])


def test_each_thing_has_an_emoji_that_is_read_as_it():
    assert len(VOCABULARY.emoji) == 48
    assert [read(emoji) for emoji in VOCABULARY.emoji.values()] == list(VOCABULARY.emoji)


def test_unknown_words_are_named():
    words, left_out, (note,) = VOCABULARY.parse("an astronaut riding a whale")
    assert words == ["whale"] and left_out == ["astronaut", "riding"]
    assert "astronaut, riding" in note


def test_a_cut_prompt_says_so():
    words, left_out, (note,) = VOCABULARY.parse("cat dog " * 5)
    assert len(words) == VOCABULARY.max_words and "cut" in note
    assert left_out == ["dog", "cat", "dog"]


@pytest.mark.parametrize(
    ("prompt", "words"),
    [
        ("a red apple on a blue background", "apple blue"),
        ("red 🍎 on blue", "apple blue"),
        ("red apple blue", "apple blue"),
        ("blue background, red apple", "blue apple"),
        ("Background: blue. Red apple.", "blue apple"),
        ("on blue, a red apple", "blue apple"),
        ("the background is blue and the apple is red", "blue apple"),
        ("a red and white ball against light blue", "ball blue"),
        ("a cat next to a red apple, blue background", "cat beside apple blue"),
        ("blue backdrop, a cat on a red car", "blue cat car"),
    ],
)
def test_the_backgrounds_colour_wins_over_a_things(prompt, words):
    parsed = VOCABULARY.parse(prompt)
    assert parsed.words == words.split() and "red" in parsed.left_out
    assert "it took blue, not red" in parsed.notes[-1]


def test_a_things_colour_alone_becomes_the_background_with_a_note():
    words, left_out, (note,) = VOCABULARY.parse("a red apple")
    assert (words, left_out) == (["red", "apple"], []) and "made that red" in note


@pytest.mark.parametrize(
    "prompt",
    [
        "from pink to green",
        "to green from pink",
        "pink -> green",
        "change the pink background to green",
        "turn the background from pink into green",
        "make the pink background green",
        "it has a pink background, make it green",
        "the background should be green, it is pink now",
        "replace pink with green",
        "swap the pink backdrop for a green one",
        "green instead of pink",
        "green rather than pink",
        "green, not a pink background",
        "not pink but green",
    ],
)
def test_the_new_colour_wins_over_the_old(prompt):
    parsed = VOCABULARY.parse(prompt)
    assert parsed.words in (["green"], ["replace", "green"])
    assert "it took green, not pink" in parsed.notes[-1]


@pytest.mark.parametrize(
    ("prompt", "words"),
    [
        ("a cat, not red", "cat"),
        ("a cat, no red", "cat"),
        ("remove the red apple", "remove apple"),
        ("get rid of the red apple", "remove apple"),
        ("add a red heart", "add heart"),
        ("replace the red apple with a yellow banana", "replace apple banana"),
        ("turn the red apple into a banana", "apple banana"),
    ],
)
def test_a_colour_that_must_not_become_the_background_is_left_out(prompt, words):
    parsed = VOCABULARY.parse(prompt)
    assert parsed.words == words.split() and "left red" in parsed.notes[-1]


@pytest.mark.parametrize(
    "prompt",
    [
        "remove the cat",
        "without the cat",
        "get rid of the cat",
        "Please GET  RID of that kitten!",
        "take out the cat",
        "take away cat",
        "take the cat out of the picture",
        "cut the cat out",
        "rub out the cat",
        "lose the cat",
        "please hide the 🐱",
        "no cat",
        "no more cats",
        "make the cat disappear",
    ],
)
def test_ways_to_say_remove(prompt):
    assert VOCABULARY.parse(prompt) == (["remove", "cat"], [], [])


@pytest.mark.parametrize(
    ("prompt", "words"),
    [
        ("a rocket about to take off", "rocket"),
        ("a take away pizza", "pizza"),
        ("a dog about to drop the ball", "dog ball"),
        ("no text, a cat", "cat"),
    ],
)
def test_words_that_only_look_like_remove(prompt, words):
    assert read(prompt) == words


def test_the_negative_prompt_keeps_its_things_and_loses_its_colours():
    assert read("no cat", is_negative=True) == "cat"
    words, left_out, (note,) = VOCABULARY.parse("a dog, red, violet background", is_negative=True)
    assert (words, left_out) == (["dog"], ["red", "violet"])
    assert "red, violet out of the negative prompt" in note


@pytest.mark.parametrize("kind", ["flow", "tokens"])
def test_a_run_draws_what_was_read_and_has_the_note(kind):
    recipe = dict(kind=kind, seed=1)
    result = run(recipe, prompt="a red apple on a blue background")
    assert np.array_equal(result.images, run(recipe, prompt="apple blue").images)
    assert "it took blue, not red" in result.notes[0]


def test_an_edit_of_a_coloured_thing_keeps_the_background():
    (before,) = run(CAT).images
    (after,) = run(CAT, prompt="get rid of the red apple", image=before, seed=2).images
    assert np.array_equal(after, run(CAT, prompt="remove apple", image=before, seed=2).images[0])
    red, _, blue = np.median(after, axis=(0, 1))
    assert blue > 2 * red


def test_a_colour_in_the_negative_prompt_does_not_tint_the_picture():
    result = run(CAT, negative_prompt="red")
    assert np.array_equal(result.images, run(CAT).images)
    assert "left red out of the negative prompt" in result.notes[0]
    assert not np.array_equal(run(CAT, negative_prompt="dog").images, result.images)
