"""`force` puts a token in a cell, and leaves all else to the model."""

import json
from functools import cache

import numpy as np
import pytest
from PIL import Image

import pipelines
from pipelines import InputError, TokensRecipe
from pipelines.runner import run_batch, stream_with_trace
from pipelines.sharing.snippets import as_command, as_python
from pipelines.tokens.candidates import describe_cell
from pipelines.tokens.forcing import MAX_FORCED_CELLS
from tests.support import BUNDLED, ROOT, run

CAT = dict(kind="tokens", prompt="a big cat on blue", seed=1, temperature=1.5, device="cpu")
CELL = 3


@cache
def unforced():
    return run(CAT).tokens[0]


def foreign_token():
    """Return a token that the cat does not have: the middle of a pizza."""
    token = run(CAT, prompt="a big pizza on red").tokens[0][27]
    assert token not in unforced()
    return token


@pytest.mark.parametrize("cell", [0, CELL, 30, 63])
def test_the_cell_has_the_token_and_the_earlier_cells_stay(cell):
    token = foreign_token()
    (tokens,) = run(CAT, force={cell: token}).tokens
    assert tokens[: cell + 1] == [*unforced()[:cell], token]


def test_the_later_cells_follow_the_model():
    """Each later cell is the model's likeliest, given the forced token before it."""
    red = run(CAT, prompt="a small cat on red", greedy=True).tokens[0][0]
    *_, plain = stream_with_trace(TokensRecipe(**CAT, greedy=True))
    *_, forced = stream_with_trace(TokensRecipe(**CAT, greedy=True, force={0: red}))

    later_cells = range(1, 64)
    likeliest = [
        describe_cell(forced.trace, cell, forced.recipe).candidates[0] for cell in later_cells
    ]
    assert forced.tokens[0][1:] == [candidate.token for candidate in likeliest]
    assert forced.tokens[0][1:] != plain.tokens[0][1:]


@pytest.mark.parametrize("speculative", [False, True])
def test_forcing_the_drawn_tokens_changes_nothing(speculative):
    force = {cell: unforced()[cell] for cell in (0, CELL, 20, 21)}
    assert run(CAT, force=force, speculative=speculative).tokens == [unforced()]
    assert run(CAT, seed=2, force=force).tokens != [unforced()]  # so the noise does matter


@pytest.mark.parametrize(
    "knobs", [{}, {"greedy": True}, {"count": 3}, {"cfg": 3, "cfg_interval": 7}], ids=str
)
def test_speculation_gives_the_same_tokens(knobs):
    force = {CELL: foreign_token(), 8: 5, 9: 6, 40: 1023}
    plain = run(CAT, force=force, speculative=False, **knobs)
    drafted = run(CAT, force=force, speculative=True, **knobs)
    assert drafted.tokens == plain.tokens
    assert drafted.forward_passes < plain.forward_passes
    for picture in drafted.tokens:
        assert {cell: picture[cell] for cell in force} == force


def test_each_recipe_of_a_batch_has_its_own_forced_cells():
    changes = [
        {"force": "3=5"},
        {},
        {"force": "3=6, 30=7", "count": 2},
        {"force": "0=9", "top_k": 1},
    ]
    recipes = [TokensRecipe(**CAT | change) for change in changes]
    together = run_batch(recipes)
    assert len({result.forward_passes for result in together}) == 1  # they did share their passes
    assert [result.tokens for result in together] == [run(CAT | each).tokens for each in changes]


def test_a_published_model_is_forced_too():
    recipe = dict(kind="tokens", model=pipelines.add_model(BUNDLED / "llamagen"), class_=3, seed=1)
    (plain,) = run(recipe).tokens
    token = int(plain[2] == 0)
    assert run(recipe, force={2: token}).tokens[0][:3] == [*plain[:2], token]


@pytest.mark.parametrize(
    "spelling",
    [
        "4=17,30=2",
        "30=2, 4=17",
        " 4 = 17 ; 30 = 2 ",
        "4=17 30=2",
        "4=17\n30=2\n",
        "04=017,30=2,4=17,",
        ["4=17", "30=2"],
        ["4=17, 30=2"],
        [[4, 17], [30, 2]],
        ((30, 2), (4, 17)),
        {4: 17, 30: 2},
        {"4": "17", "30": 2},
    ],
    ids=repr,
)
def test_every_spelling(spelling):
    recipe = TokensRecipe(**CAT, force=spelling)
    assert recipe.force == ((4, 17), (30, 2))
    assert recipe.to_dict()["force"] == ["4=17", "30=2"]
    assert recipe.changed(seed=2).force == recipe.force


@pytest.mark.parametrize("nothing", ["", " ", [], {}, None], ids=repr)
def test_no_forced_cells(nothing):
    assert TokensRecipe(**CAT, force=nothing) == TokensRecipe(**CAT)


@pytest.mark.parametrize(
    "spelling",
    ["4", 4, "4=", "=17", "4:17", "-4=17", "4=-1", "4=1.5", "4=1=2", "a=b", [4, 17], [[4]], True],
    ids=repr,
)
def test_other_spellings_are_refused(spelling):
    with pytest.raises(InputError, match="force takes CELL=TOKEN"):
        TokensRecipe(**CAT, force=spelling)


def test_two_tokens_for_a_cell_and_endless_lists_are_refused():
    with pytest.raises(InputError, match="the cell 4 two different tokens"):
        TokensRecipe(**CAT, force="4=17, 4=18")
    pairs = [f"{cell}=0" for cell in range(MAX_FORCED_CELLS + 1)]
    for too_many in (pairs, ",".join(pairs)):
        with pytest.raises(InputError, match="may have 4096 cells"):
            TokensRecipe(**CAT, force=too_many)


@pytest.mark.parametrize(
    ("force", "message"),
    [("64=0", "cell 64; this model's are 0 to 63"), ("0=1024", "1024; this model's are 0 to 1023")],
)
def test_a_cell_or_a_token_that_the_model_lacks_is_refused(force, message, triptych):
    code, out, error = triptych(f"tokens cat --force {force}")
    assert (code, out) == (2, "") and message in error


def test_the_flag_repeats_and_every_carrier_makes_the_picture_again(triptych):
    line = "tokens 'a cat' --seed 1 --force 30=2 --force 4=17,5=900 -o a.png --json --device cpu"
    report = json.loads(triptych(line)[1])
    (tokens,) = report["tokens"]
    assert (tokens[4], tokens[5], tokens[30]) == (17, 900, 2)
    assert report["recipe"]["force"] == ["4=17", "5=900", "30=2"]

    command = as_command(report["recipe"]).removeprefix("triptych ")
    assert "--force 4=17 --force 5=900 --force 30=2" in command
    for again in ("replay a.png", f"replay '{report['link']}'", command):
        code, _, error = triptych(f"{again} -o again.png --device cpu")
        assert code == 0 and "Note" not in error
        assert np.array_equal(Image.open("again.png"), Image.open("a.png"))

    names = {}
    exec(as_python(report["recipe"]), names)
    assert names["result"].recipe.force == ((4, 17), (5, 900), (30, 2))


def test_a_recipe_from_before_the_knob_forces_nothing():
    stored = ROOT / "tests" / "formats" / "batch-1" / "00002-tokens-598543.png"
    assert b"force" not in stored.read_bytes()
    assert pipelines.open_recipe(stored).force == ()


def test_the_api_takes_it_as_a_list_or_as_text(server):
    from gradio_client import Client

    client = Client(server, verbose=False)
    for force in (["4=17", "30=2"], "4=17, 30=2"):
        _, facts = client.predict(prompt="a cat", seed=1, force=force, api_name="/tokens")
        assert (facts["tokens"][0][4], facts["tokens"][0][30]) == (17, 2)
