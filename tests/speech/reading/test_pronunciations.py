"""Pronunciations that a text gives, as in "[wind](/W IH1 N D/)"."""

import pytest

from pipelines import InputError
from pipelines.speech.families.small_voice.reader import Reader


@pytest.mark.parametrize(
    ("text", "phonemes", "caption"),
    [
        ("The [wind](/W AY1 N D/).", "DH AH0 W AY1 N D", "The wind."),
        ("**[wind](/ w ih1\nn d /)** it", "W IH1 N D IH0 T", "wind it"),
        ("[a](/EY1/) [the](/DH IY1/)", "EY1 DH IY1", "a the"),
        ("Go. A [SQL](/S IY1 K W AH0 L/)", "G OW1 . ^ AH0 S IY1 K W AH0 L", "Go.A SQL"),
        ("[Dr. 5](/D AA1 K/) go", "D AA1 K G OW1", "Dr. 5 go"),
        ("[Nguyễn](/W IH1 N/)’s", "W IH1 N Z", "Nguyễn's"),
    ],
)
def test_the_built_in_voice_says_the_phonemes_and_writes_the_word(text, phonemes, caption, voice):
    reader = Reader(voice, text)
    sentences = reader.read(text)
    symbols = [phoneme.symbol for sentence in sentences for phoneme in sentence.phonemes]
    assert " ".join(symbols) == f"^ {phonemes} ."
    typed = ["".join(word.typed for word in sentence.words).strip() for sentence in sentences]
    assert "".join(typed) == caption
    assert reader.notes() == []


def test_a_published_model_gets_just_the_word(prepare):
    assert prepare("The [wind](/W IH1 N D/) is cold.") == (
        "The wind is cold.",
        ["Not read aloud: /W IH1 N D/"],
    )


@pytest.mark.parametrize(
    ("phonemes", "cause"),
    [
        ("W XX1 N D", '"XX1", which is no ARPAbet phoneme'),
        ("W IH3 N D", '"IH3", which is no ARPAbet phoneme'),
        ("WIH1ND", '"WIH1ND", which is no ARPAbet phoneme'),
        ("wˈɪnd", "which is no ARPAbet phoneme"),
        ("W , D", '",", which is no ARPAbet phoneme'),
        ("W IH N D", "the vowel IH without its stress"),
        ("", "1 to 60 phonemes, not 0"),
        ("W " * 61, "1 to 60 phonemes, not 61"),
    ],
)
def test_a_bad_phoneme_is_named(phonemes, cause, voice):
    with pytest.raises(InputError, match=f'The pronunciation of "wind" .*{cause}'):
        Reader(voice).read(f"The [wind](/{phonemes}/) is cold.")


@pytest.mark.parametrize("address", ["/docs/", "/API/", "/layer2/", "/en/guide/", "/café/"])
def test_a_link_to_a_folder_is_still_a_link(address, say):
    assert say(f"See [the guide]({address}) first.")[0] == "see the guide first"
