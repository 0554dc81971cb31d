"""Text files, in each encoding that editors and spreadsheets save them in."""

import pytest

from pipelines import InputError
from pipelines.files.text import ENCODINGS, read_text
from tests.support import ROOT

SAMPLES = ROOT / "tests" / "samples"
MANY_SCRIPTS = "A café, кот, 猫 and 🦊"
SENTENCES = {
    "ascii": "A fox on a blue background",
    "utf-8": MANY_SCRIPTS,
    "utf-8-sig": MANY_SCRIPTS,
    "utf-16": MANY_SCRIPTS,
    "utf-16-le": MANY_SCRIPTS,
    "utf-16-be": MANY_SCRIPTS,
    "utf-32": MANY_SCRIPTS,
    "cp1252": "It’s £5 for a “café crème”",
    "cp1251": "Сегодня хорошая погода",
    "gb18030": "请慢慢说，谢谢。",
    "cp932": "青い背景のキツネ",
}


@pytest.fixture
def read(tmp_path):
    """Write bytes to a file, and read it as text."""

    def write_and_read(content, **options):
        path = tmp_path / "prompts.txt"
        path.write_bytes(content)
        return read_text(path, "prompt list", **options)

    return write_and_read


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_one_short_line(encoding, read):
    text = SENTENCES[encoding]
    assert read(text.encode(encoding)) == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("déjà vu", "cp1252"),
        ("à la", "cp1252"),
        ("non è corretto", "cp1252"),
        ("ОС", "cp1251"),
        ("WALファイルが全くありません", "cp932"),
        ("Proszę mówić wolniej, bo jeszcze się uczę.", "cp1250"),
        ("Bugün hava çok güzel, dışarı çıkalım mı?", "cp1254"),
        ("Καλημέρα, τι κάνετε σήμερα;", "cp1253"),
        ("오늘은 날씨가 좋습니다.", "cp949"),
        ("今天天氣很好，我們去公園。", "big5"),
    ],
)
def test_a_file_whose_encoding_is_unsure_is_refused(text, encoding, read):
    with pytest.raises(InputError, match=r"prompts\.txt is not in UTF-8.*Save it as UTF-8"):
        read(text.encode(encoding))
    assert read(text.encode()) == text


@pytest.mark.parametrize("rows", [1, 10_000])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_table(encoding, rows, read):
    text = "kind;text\r\n" + rows * f"speech;{SENTENCES[encoding]}\r\n"
    assert read(text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_long_file_whose_only_accent_is_at_its_end(encoding, read):
    text = 20_000 * "a fox on a blue background\n" + "a piñata\n"
    assert read(text.encode(encoding)) == text


@pytest.mark.parametrize("stray", [b"\x92", b"\xe9", b"\xa0"])
@pytest.mark.parametrize("line", ["It’s a “fox”.", "Un café, déjà vu.", "a piñata"])
def test_utf_8_with_a_stray_byte_is_refused(line, stray, read):
    half = 200 * f"We sat down to talk. {line}\n".encode()
    with pytest.raises(InputError, match=r"prompts\.txt .*UTF-8.*Save it as UTF-8"):
        read(half + b"it" + stray + b"s\n" + half)


@pytest.mark.parametrize(
    ("line", "encoding"),
    [
        ("Er sagte „Gruß“ und ging über die Straße.", "cp1252"),  # ß“ is valid UTF-8 too
        ("Il a dit «\xa0un café\xa0» à la fenêtre.", "cp1252"),
        ("Mojibake looks like cafÃ©.", "utf-8"),
    ],
)
def test_what_only_looks_like_mixed_encodings_is_read(line, encoding, read):
    assert read(50 * line.encode(encoding)) == 50 * line


@pytest.mark.parametrize(
    ("name", "sentence"),
    [("chinese-gbk.csv", "今天天气很好"), ("japanese-sjis.csv", "今日は晴れです")],
)
def test_a_chinese_and_a_japanese_spreadsheet(name, sentence):
    lines = read_text(SAMPLES / name, "batch file").splitlines()
    assert lines == ["kind,model,text", f"speech,fun-cosyvoice3,{sentence}"]


@pytest.mark.parametrize("text", ["", "\n", "\r\n", "5", "{}", "a\tb"])
@pytest.mark.parametrize("encoding", ["ascii", "utf-8-sig", "utf-16"])
def test_an_empty_or_tiny_file(text, encoding, read):
    assert read(text.encode(encoding)) == text


@pytest.mark.parametrize(
    "name", ["assets/examples/fox.png", "assets/examples/voice.wav", "tests/samples/tone.m4a"]
)
def test_a_binary_file_is_refused(name):
    with pytest.raises(InputError, match=r"The recipe \S+ is not a text file"):
        read_text(ROOT / name, "recipe")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_file_that_ends_inside_a_character_is_refused(encoding, read):
    with pytest.raises(InputError, match=r"prompts\.txt is cut short"):
        read(MANY_SCRIPTS.encode(encoding)[:-1])


def test_a_file_may_be_as_large_as_the_limit_and_no_larger(read):
    megabyte = 2**20
    assert read(megabyte * b"a", max_bytes=megabyte) == megabyte * "a"
    with pytest.raises(InputError, match=r"prompts\.txt is over 1 MB"):
        read((megabyte + 1) * b"a", max_bytes=megabyte)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"Cannot read the profile none\.json"):
        read_text(tmp_path / "none.json", "profile")
