"""Reasoning, front matter and fenced code, which no model speaks."""

import pytest

import pipelines
from pipelines import InputError

POST = """---
title: Garden notes
draft: false
tags: [plants, spring]
---

# Garden notes

Run this first.

```python
for i in range(3):

    print(beds[i])
```

Then go outside.
"""


@pytest.mark.parametrize(
    "text",
    [
        "<think>\nThe user wants a tip.\n\nKeep it short.\n</think>\n\nWater the fern.",
        "<thinking>plan</thinking>Water the fern.",
        '<Reasoning effort="low">plan</Reasoning> Water the fern.',
        "<seed:think>plan</seed:think>Water the fern.",
        "Water <think>which one?</think> the fern.",
        "<think>one</think>Water<think>two</think>the fern.",
        "<think>one <think>two</think> three</think>Water the fern.",
        "<think><think>plan</think>Water the fern.",
        "<think>plan</think>Water the fern.</think>",
        "The user wants a tip.\n\nKeep it short.\n</think>\n\nWater the fern.",
        "I should answer it </think> Water the fern.",
        "Water the fern.\n<think>\nIs that enough?\n\nPerhaps",
        "Water the fern. <think>is that",
        "<think>\n```python\nx = 1\n</think>\nWater the fern.",
        "<think>plan</think>\n<answer>Water the fern.</answer>",
        "<think>用户想要一个建议，我应该简短地回答这个问题。</think>Water the fern.",
        '<tool_call>{"name": "weather"}</tool_call>Water the fern.',
        "Thinking...\nThe user wants a tip.\n\nBe brief.\n...done thinking.\n\nWater the fern.",
        "[THINK]plan[/THINK]Water the fern.",
        "<|begin_of_thought|>plan<|end_of_thought|>Water the fern.",
        "<|channel|>analysis<|message|>plan<|end|><|start|>assistant<|channel|>final<|message|>"
        "Water the fern.",
        '<details type="reasoning" done="true">\n<summary>Thought</summary>\n> plan\n</details>\n'
        "Water the fern.",
    ],
)
def test_reasoning_is_left_out(text, say):
    spoken, notes = say(text)
    assert spoken == "water the fern"
    assert "Not read aloud: reasoning" in notes


@pytest.mark.parametrize(
    "matter",
    [
        "---\ntitle: Notes\n---\n",
        "\ufeff---  \r\ntitle: Notes\r\n---\r\n",
        "\n---\n\n# A comment\nTitle: Part 1: Beans\ntags:\n- a\n  - b\n\nbody: |\n  Text.\n...\n",
        "---\nName: Ann\nStatus: Draft\n---\n",
        '+++\ntitle = "Notes"\n\n[params]\ntags = [\n"a",\n]\n+++\n',
    ],
)
def test_front_matter_is_left_out(matter, say):
    spoken, notes = say(matter + "Water the fern.")
    assert spoken == "water the fern"
    assert "Not read aloud: the front matter" in notes


@pytest.mark.parametrize(
    "text",
    [
        "Run this.\n```\nx = 1\n\ny = 2\n```\nThen rest.",
        "Run this.\n\n~~~sh\nls\n~~~\n\nThen rest.",
        "Run this.\n\n~~~\nls -l\n~~~\n\nThen rest.",
        "Run this.\n````md\n```\ninner\n```\n````\nThen rest.",
        "- Run this.\n\n    ```sh\n    ls\n    ```\n- Then rest.",
        "> Run this.\n> ```\n> ls\n> ```\n> Then rest.",
        "Run this: ```python\nx = 1\n```\nThen rest.",
        "Run this.\n```python\nprint(x)```\nThen rest.",
        "Run this.\n```xml\n</think>\n<think>\n```\nThen rest.",
        "Run this. Then rest.\n```python\nx = ",
    ],
)
def test_fenced_code_is_left_out(text, say):
    spoken, notes = say(text)
    assert spoken == "run this then rest"
    assert "Not read aloud: code" in notes


@pytest.mark.parametrize(
    "text",
    [
        "---\n\nThe first part.\n\n---\n\nThe last part.",
        "---\nThe first part.\nThe last part.",
        "---\nNote: the first part.\n---\nThe last part.",
        "---\n# The first part\n---\nThe last part.",
        "+++\nThe first part.\n+++\nThe last part.",
        "The first part.\n\n---\ntitle: the last part\n---\n",
        "One.\n\n~~~\n\nThe first part\n\n~~~\n\nThe last part.",
        "One.\n~~~\nThe first part.\n~~~\nThe last part.",
        "The first part\n~~~~~~~~~~~~~~\n\nThe last part",
        "~~~ The first part ~~~\nThe last part.",
        "The first part has ```this``` and `that`.\nThe last part.",
        "Type ``` for the first part.\nThe last part.",
        "The first part.\n```\nThe last part.",
        "The first part has a `<think>` tag. The last part.",
        "The first part ends at `</think>`. The last part.",
        "Use <think> for the first part. The last part.",
        "The <think> tag starts the first part, and the </think> tag the last part.",
        "Thinking...\nThe first part.\n\nThe last part.",
        "The first part.\nI was...done thinking. The last part.",
        "【The first part】 and {{the last part}}.",
        "The set {<the first part>} has the last part.",
        "Type `{% the first part %}`. The last part.",
        "Type {% for the first part.\n\nThe last part has %}.",
        "import the first part from 'Spain'\n\nexport the last part",
        "The first part is to\nimport wine from 'Spain'\nfor the last part.",
        "[[The first part]] and [[ a || the last part ]].",
        "<details>The first part.</details> The last part.",
    ],
)
def test_what_only_looks_like_a_block_is_spoken(text, say):
    spoken, notes = say(text)
    assert "the first part" in spoken
    assert "the last part" in spoken
    assert "Not read aloud" not in notes


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("Water the fern【4:0†source】.", "a citation"),
        ("Water the fern.\ue200cite\ue202turn0search1\ue201", "a citation"),
        ("Water the fern.:contentReference[oaicite:0]{index=0}", "a citation"),
        ("[cite_start]Water the fern [cite: 1, 2].", "a citation"),
        ("import A from '../A.astro'\nimport {\n  B,\n} from \"b\";\n\nWater the fern.", "code"),
        ("import './a.css'\n\nexport const meta = {\n  a: 1,\n}\n\nWater the fern.", "code"),
        ('Water the fern.\n\n<Figure src="a.png" />', "code"),
        ('{{< figure\n  src="a.png" >}}\nWater the fern.', "code"),
        ("{{% note %}}Water the fern.{{% /note %}}", "code"),
        ('Water [the fern]({{< ref "fern.md" >}}).', "code"),
        ("{%- include note.html a={{ b }} -%}\nWater the fern. {{ page.date }}", "code"),
        ("{% highlight c %}\nint x;\n\nint y;\n{% endhighlight %}\nWater the fern.", "code"),
        ("{{< highlight c >}}int x;{{< /highlight >}}Water the fern.", "code"),
        ("Water [[House Plants|the fern]].", "House Plants"),
    ],
)
def test_the_markup_of_chats_and_sites_is_left_out(text, named, say):
    spoken, notes = say(text)
    assert spoken == "water the fern"
    assert f"Not read aloud: {named}" in notes


def test_a_text_that_is_all_reasoning_is_refused_as_such(say):
    with pytest.raises(InputError, match="nothing to say once this is left out: reasoning"):
        say("<think>The user wants a")


def test_blocks_leave_a_text_in_any_language(prepare):
    text = "<think>The user wants a short tip about plants.</think>Gieße den Farn 2 Mal pro Woche."
    assert prepare(text)[0] == "Gieße den Farn 2 Mal pro Woche."


def test_a_text_that_is_not_normalised_keeps_its_blocks(prepare):
    assert prepare("<think>a</think> b", normalise=False)[0] == "<think>a</think> b"


def test_a_run_has_no_block_in_its_words_or_its_subtitles():
    result = pipelines.run(pipelines.SpeechRecipe(model="small-voice", text=POST, seed=1))
    assert result.spoken == "garden notes.\n\nrun this first.\n\nthen go outside."
    captions = [caption.text for caption in result.captions]
    assert captions == ["Garden notes", "Run this first.", "Then go outside."]
    (note,) = result.notes
    assert "the front matter" in note
    assert "code" in note
