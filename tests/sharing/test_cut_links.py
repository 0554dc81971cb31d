"""A link that was cut short is refused as such."""

import json
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest

from pipelines import FlowRecipe, InputError, SpeechRecipe, TokensRecipe, open_recipe
from pipelines.sharing.links import LOCAL_PAGE, format_value, from_link, from_query, to_link
from pipelines.sharing.recipe_files import read_fields
from pipelines.sharing.stored import StoredRecipe
from tests.support import ROOT

FORMATS = ROOT / "tests" / "formats"
FOX = ROOT / "assets" / "examples" / "fox.png"
RELEASED_LINKS = [
    sample["link"] for sample in json.loads((FORMATS / "version-1.json").read_bytes())
]
FIELDS = {
    "flow": FlowRecipe(prompt="a cat & a café", seed=123, steps=12, count=12).to_dict(),
    "edit": FlowRecipe(prompt="pink", seed=1, image=FOX, teacache=0.25, precision="int8").to_dict(),
    "sweep": FlowRecipe(prompt="a cat", seed=1).to_dict() | {"x": "cfg=1,2.5", "y": "steps=5,20"},
    "tokens": TokensRecipe(class_="owl", seed=1, force="4=17,30=25", precision="float16").to_dict(),
    "speech": SpeechRecipe(text="Hello.", seed=1, speed=1.25, precision="bfloat16").to_dict(),
    "given tokens": SpeechRecipe(tokens=[[15, 16], [17]], seed=1, precision="float32").to_dict(),
}


def link_without_checksum(fields):
    """As the release wrote it: `version` first, and `precision` last."""
    texts = {key: format_value(value) for key, value in fields.items() if value is not None}
    texts["precision"] = texts.pop("precision")
    return f"{LOCAL_PAGE}/?{urlencode(texts, safe=',:')}"


def assert_every_cut_is_refused(link, end):
    for length in range(len("http:"), end):
        with pytest.raises(InputError, match="cut short"):
            open_recipe(link[:length])
    for length in range(link.index("?") + 2, end):  # the page is given the parsed parameters
        with pytest.raises(InputError, match="cut short"):
            from_query(dict(parse_qsl(urlsplit(link[:length]).query, keep_blank_values=True)))


@pytest.mark.parametrize("write", [to_link, link_without_checksum])
@pytest.mark.parametrize("name", FIELDS)
def test_a_link_opens_whole_and_is_refused_wherever_it_is_cut(name, write):
    link = write(FIELDS[name])
    assert StoredRecipe.from_fields(from_link(link)) == StoredRecipe.from_fields(FIELDS[name])
    assert_every_cut_is_refused(link, len(link))


def test_a_link_of_a_few_settings_is_known_to_be_cut_too():
    link = to_link({"kind": "flow", "prompt": "a cat and a dog"})
    assert open_recipe(link).prompt == "a cat and a dog"
    assert_every_cut_is_refused(link, len(link))


@pytest.mark.parametrize("link", RELEASED_LINKS, ids=range(len(RELEASED_LINKS)))
def test_one_of_the_oldest_links_is_refused_up_to_the_last_key_that_all_of_them_have(link):
    assert open_recipe(link).seed == 7
    last_key = "&speed=" if "kind=speech" in link else "&count="
    assert_every_cut_is_refused(link, link.index(last_key) + len(last_key) + 1)


@pytest.mark.parametrize("name", ["flow-1.png", "speech-1.wav", "sweep-1.png", "tokens-1.json"])
def test_the_link_of_a_released_file_opens(name):
    fields = read_fields(FORMATS / name)
    assert StoredRecipe.from_fields(from_link(to_link(fields))) == StoredRecipe.from_fields(fields)


@pytest.mark.parametrize(
    "query",
    [
        "kind=flow&prompt=a+cat",
        "version=1&kind=flow&prompt=a+cat",
        "version=1&kind=flow&model=emoji-flow&seed=1&prompt=a+cat",
    ],
)
def test_a_typed_link_may_leave_out_any_setting(query):
    assert open_recipe(f"{LOCAL_PAGE}/?{query}").prompt == "a cat"


def test_a_links_values_may_be_edited_added_to_or_sorted():
    link = to_link(FIELDS["flow"])
    assert open_recipe(link.replace("seed=123", "seed=4")).seed == 4
    assert from_link(f"{link}&x=cfg%3D1,2&utm_source=chat")["x"] == "cfg=1,2"
    parameters = parse_qsl(urlsplit(link).query, keep_blank_values=True)
    assert from_query(dict(sorted(parameters))) == from_link(link)


def test_a_link_that_lost_its_middle_is_refused_until_its_checksum_is_removed():
    link = to_link(FIELDS["flow"]).replace("&steps=12", "")
    with pytest.raises(InputError, match=r"cut short or damaged.*remove check="):
        open_recipe(link)
    assert open_recipe(f"{LOCAL_PAGE}/?{link.partition('&')[2]}").steps != 12


@pytest.mark.parametrize("command", ["replay", "sweep --x cfg=1,2"])
def test_the_command_line_refuses_a_cut_link(command, triptych):
    code, _, error = triptych(f"{command} '{to_link(FIELDS['flow']).partition('&count')[0]}'")
    assert code == 2 and "cut short" in error


@pytest.mark.parametrize(("ampersand", "end"), [("&amp;", ""), ("&", "."), ("&", "),")])
def test_a_whole_link_opens_as_it_is_copied_from_html_or_a_chat(ampersand, end):
    link = to_link(FIELDS["flow"])
    assert open_recipe(link.replace("&", ampersand) + end) == open_recipe(link)
