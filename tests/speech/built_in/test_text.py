import pytest

from pipelines.speech.families.small_voice.text import MAX_SENTENCE_WORDS, normalise_text

DICTIONARY = {"stop": "S T AA1 P", "i": "AY1"}


def sentences_of(text):
    sentences = normalise_text(text, DICTIONARY).sentences
    return [[word.text for word in sentence.words] for sentence in sentences]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Hello", "hello ."),
        ("“It’s a café” — STOP! Why?", "it's a cafe , stop ! | why ?"),
        ("one\r\nline\r\n\r\nnext...", "one line . | next ."),
        ("Dr. Lee & Mrs. Day, BBC", "doctor lee and missus day , b. b. c. ."),
        ("$12.50 or £1", "twelve dollars and fifty cents or one pound ."),
        ("$2.5 million", "two point five million dollars ."),
        ("at 4:05 p.m. today", "at four oh five p. m. today ."),
        ("at 9:00. Go", "at nine o'clock . | go ."),
        ("March 2, 1984", "march second , nineteen eighty four ."),
        ("the 21st in 2005", "the twenty first in two thousand five ."),
        ("1,500 or -3.14%", "one thousand five hundred or minus three point one four percent ."),
        ("agent 007", "agent zero zero seven ."),
    ],
)
def test_as_people_type_it(text, expected):
    assert " | ".join(map(" ".join, sentences_of(text))) == expected


def test_characters_that_cannot_be_spoken_are_listed():
    assert sentences_of("hi 猫 🙂") == [["hi", "."]]
    assert normalise_text("hi 猫 🙂", DICTIONARY).unspeakable == ["猫", "🙂"]


@pytest.mark.parametrize("text", ["word " * 200, "a few words, " * 70, "so, " + "word " * 99])
def test_a_long_sentence_is_split_and_loses_nothing(text):
    sentences = sentences_of(text)
    assert max(map(len, sentences)) <= MAX_SENTENCE_WORDS + 1
    assert sum(word.isalpha() for sentence in sentences for word in sentence) == len(text.split())
