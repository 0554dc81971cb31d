"""What is said of a script's cues: each line once, with no label and no description of a sound."""

import pytest

from pipelines import SpeechRecipe
from pipelines.speech.script import parse_script


def script(*cues):
    blocks = [f"00:{start:06.3f} --> 00:{end:06.3f}\n{text}" for start, end, text in cues]
    return "\n\n".join(["WEBVTT", *blocks])


def in_a_row(*texts):
    return script(*[(2 * index, 2 * index + 2, text) for index, text in enumerate(texts)])


def youtube(lines, word_times):
    """Automatic captions as yt-dlp saves them, with a cue of 10 ms after each line."""
    cues = []
    for index, (above, line) in enumerate(zip([" ", *lines], lines, strict=False)):
        first, *others = line.split()
        timed = first + "".join(f"<00:00:01.000><c> {word}</c>" for word in others)
        end = 2 * index + 1.99
        cues.append((2 * index, end, f"{above}\n{timed if word_times else line}"))
        cues.append((end, end + 0.01, f"{line}\n "))
    return script(*cues)


def said(content):
    return [cue.text for cue in parse_script(content) if cue.has_words]


@pytest.mark.parametrize("word_times", [True, False])
@pytest.mark.parametrize(
    "lines",
    [
        ["today we plant beans", "first dig a hole", "then cover it"],
        ["no", "no", "no", "I said no", "no way"],
        ["go on", "go on", "go on then"],
        ["room number", "214", "215"],
        ["今天种豆", "先挖个洞"],
        ["one line only"],
    ],
    ids=range(6),
)
def test_automatic_captions_say_each_line_once_and_on_time(lines, word_times):
    cues = parse_script(youtube(lines, word_times))
    assert [(cue.start, cue.text) for cue in cues] == [(2 * i, x) for i, x in enumerate(lines)]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["A B.", "A B.\nC D.", "A B.\nC D.\nE F.", "C D.\nE F.\nG H."], "A B.|C D.|E F.|G H."),
        (["a b c", "a b c\nd e f", "d e f"], "a b c|d e f"),
        (["a b c", "a b c d e f", "d e f g h i"], "a b c|d e f|g h i"),
        (["We", "We are", "We are here."], "We are here."),
        (["<u>We</u> are here", "We <u>are</u> here", "We are <u>here</u>"], "We are here"),
        (["[Music]", "[Music]\nhi there all", "hi there all\nsit down"], "hi there all|sit down"),
        ([">> ANN: HI.", ">> ANN: HI.\nSIT DOWN.", "SIT DOWN.\n>> BEN: NO."], "HI.|SIT DOWN.|NO."),
    ],
    ids=["roll-up", "held", "joined", "growing", "highlight", "music", "broadcast"],
)
def test_other_captions_that_show_a_line_again(texts, expected):
    assert said(in_a_row(*texts)) == expected.split("|")


@pytest.mark.parametrize(
    "texts",
    [
        ["No.", "No.", "No."],
        ["No.", "<i>No.</i>", "Nothing."],
        ["Wait.", "Wait.\nI said wait.", "Why?"],
        ["I said\nno", "no way"],
        ["Row your boat\ndown the stream.", "Row your boat\ndown the stream."],
        ["Thank you very much.", "Thank you very much.", "Thank you very much. Bye."],
        ["We need to go", "We need to go now, I said."],
        ["Ready?\nYes.", "Yes.\nThen go.", "Fine."],
        ["Who?", "Me.", "Go", "Go, go", "Go, go, go!", "Why?", "Run.", "Fine."],
    ],
    ids=range(9),
)
def test_what_is_truly_said_twice_stays(texts):
    plain = [text.replace("\n", " ").replace("<i>", "").replace("</i>", "") for text in texts]
    assert said(in_a_row(*texts)) == plain


@pytest.mark.parametrize(
    ("text", "words", "descriptions"),
    [
        ("[door creaks] Is anyone home?", "Is anyone home?", ["[door creaks]"]),
        ("(in French) We are here.", "We are here.", ["(in French)"]),
        ("[thunder rumbling\nfar away]\nClose it.", "Close it.", ["[thunder rumbling far away]"]),
        ("I was (sighs) tired [laughter].", "I was tired.", ["(sighs)", "[laughter]"]),
        ("Go away. (glass breaks)", "Go away.", ["(glass breaks)"]),
        ("MAN (on radio): Rain.", "Rain.", ["(on radio)"]),
        ("(softly) ANN: Rain.", "Rain.", ["(softly)"]),
        ("DOOR SLAMS\nWho is it?", "Who is it?", ["DOOR SLAMS"]),
        ("♪ la la\nla la ♪\nStop that.", "Stop that.", ["♪ la la la la ♪"]),
        ("*coughs* Sorry.", "Sorry.", ["*coughs*"]),
        ("（笑）你好", "你好", ["（笑）"]),
        ("what the [&nbsp;__&nbsp;] is it", "what the is it", ["[ __ ]"]),
    ],
)
def test_descriptions_are_left_out_and_kept_for_a_note(text, words, descriptions):
    (cue,) = parse_script(in_a_row(text))
    assert (cue.text, list(cue.descriptions)) == (words, descriptions)


@pytest.mark.parametrize(
    "text",
    [
        "The price (with tax) is ten.",
        "The agency (NASA) agreed.",
        "(And I mean it.)",
        "(555) 123-4567",
        "Bring your friend(s) and items[0].",
        "That is *very* good.",
        "Note: the door is open.",
        "Step 2: stir.",
        "10:30 - 11:00",
        "10:30:15",
        "Meet at 10:00:00,000 or 11:00:00,000.",
        "Then 5 --> 6.",
        "Yes. Remember: we wait.",
        "STOP",
        "OPEN THE DOOR",
        r"Open C:\New\home now.",
        "The [wind](/W IH1 N D/) blows.",
    ],
)
def test_what_only_looks_like_a_label_or_a_description_is_said(text):
    cue = parse_script(in_a_row(text, "Good."))[0]
    assert (cue.speaker, cue.text, cue.descriptions) == ("", text, ())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[SPEAKER_00]: Hi.", [("SPEAKER_00", "Hi.")]),
        ("SPEAKER_01: Hi.", [("SPEAKER_01", "Hi.")]),
        ("(speaker 0) Hi.", [("speaker 0", "Hi.")]),
        ("[Nora] Hi.", [("Nora", "Hi.")]),
        ("[Laughs] Hi.", [("", "Hi.")]),
        ("[whispers]: Hi.", [("", "Hi.")]),
        ("Maria de la Cruz (she/her): Hi.", [("Maria de la Cruz", "Hi.")]),
        ("Ann's Mother: Hi.", [("Ann's Mother", "Hi.")]),
        ("MAN #2: Hi.", [("MAN #2", "Hi.")]),
        ("&gt;&gt; Hi. &gt;&gt; Ben: Bye.", [("", "Hi."), ("Ben", "Bye.")]),
        ("Ann: Hi. Ben: Bye.", [("Ann", "Hi."), ("Ben", "Bye.")]),
        ("<i>-Stay</i>\n-WOMAN: <i>Go</i>", [("", "Stay"), ("WOMAN", "Go")]),
        ("<v Ann>Hi.</v>\n<v Lee, Ben>Bye.</v>", [("Ann", "Hi."), ("Lee, Ben", "Bye.")]),
        ("<v Ann>Ann: Hi.", [("Ann", "Hi.")]),
        ("<v Ann>Paris: a city.", [("Ann", "Paris: a city.")]),
    ],
)
def test_labels(text, expected):
    assert [(cue.speaker, cue.text) for cue in parse_script(in_a_row(text))] == expected


def test_a_long_stretch_may_roll_in_a_file_that_does_not():
    ordinary = ["I know", "I know you did.", *[f"Line {index}." for index in range(20)]]
    cues = parse_script(in_a_row(*ordinary, "a", "a\nb", "b\nc", "c\nd", "d\ne"))
    assert [cue.text for cue in cues] == [*ordinary, *"abcde"]
    assert [cue.text for cue in cues if cue.rolls] == [*"bcde"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Use <div>, then </div>.", "Use div, then div."),
        ("The <b> tag is <i>old</i>.", "The b tag is old."),
        ("A List<Table> here.", "A List Table here."),
        ("I said <i> no </i>", "I said no"),
        ("If a<b and c>d.", "If a<b and c>d."),
        ("Go <strong>now</strong>.", "Go <strong>now</strong>."),
    ],
)
def test_a_tag_that_stands_as_a_word_is_one(text, words):
    assert said(in_a_row(text)) == [words]


@pytest.mark.parametrize(
    "texts",
    [
        ["Price: too high.", "Quality: too low.", "Weight: 5 kg.", "Cost (net): $5."],
        ["Price: high.", "So we left.", "Price: low.", "We stayed."],
        ["1914: War.", "1918: Peace.", "1939-1945: War."],
        ["He said: Go.", "She said: No.", "He said: Please."],
        ["My first idea: Wait.", "The other one: Run."],
    ],
    ids=range(5),
)
def test_words_before_a_colon_are_said(texts):
    assert said(in_a_row(*texts)) == texts


def test_a_name_from_another_cue_may_have_lower_case_after_it():
    texts = ["Ann: Hi.", "Well.", "Ann: and you?", "MAN: and me?", "Fine."]
    assert said(in_a_row(*texts)) == ["Hi.", "Well.", "and you?", "and me?", "Fine."]


@pytest.mark.parametrize("unlabelled", [[], ["Okay.", "Here is the plan: We wait."]])
def test_no_label_of_a_meeting_is_said(unlabelled):
    labels = ["John's iPhone", "Smith, Bob [ACME]", "14155550123", "+1 (415) 555-0123", "iPad (2)"]
    labels += ["Maria Lopez (Acme Inc.)", "Al Ray | Acme Corp, VP of Sales", "jo@example.com"]
    texts = [f"{label}: Yes." for label in labels]
    assert said(in_a_row(*texts, *unlabelled)) == len(labels) * ["Yes."] + unlabelled


def test_a_line_that_fades_in_frame_by_frame_is_said_once():
    assert said(script((1, 1.05, "Go."), (1.05, 1.1, "Go."), (1.1, 3, "Go."))) == ["Go."]


def test_lyrics_are_said_where_a_script_has_nothing_else():
    assert said(in_a_row("♪ Row your boat ♪", "[applause]")) == ["Row your boat"]


def test_a_meetings_transcript_may_have_any_names():
    cues = parse_script(
        in_a_row("ann's laptop: Hi.", "Lee, Ben: Yes.", "ann's laptop: Go.", "Al: No.")
    )
    assert [cue.speaker for cue in cues] == ["ann's laptop", "Lee, Ben", "ann's laptop", "Al"]


def test_a_published_model_keeps_the_tags_that_it_acts_on():
    content = in_a_row("Well [breath] yes. [door slams]", "[laughter]")
    cues = SpeechRecipe(model="fun-cosyvoice3", script=content).cues
    assert [cue.text for cue in cues] == ["Well [breath] yes.", ""]
    assert SpeechRecipe(model="small-voice", script=content).cues[0].text == "Well yes."
