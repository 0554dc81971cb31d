"""A trace's cells, candidates and patches must be what the run had to choose from."""

import math

import numpy as np
import pytest
import torch

import pipelines
from pipelines import TokensRecipe
from pipelines.core.traces import TokensTrace
from pipelines.methods.chain import entropy_bits
from pipelines.runner import stream_with_trace
from pipelines.tokens import patches
from pipelines.tokens import sampler as samplers
from pipelines.tokens.candidates import describe_cell, preview_cell
from pipelines.tokens.patches import draw_patches
from tests.support import BUNDLED, assert_close, run

CAT = dict(kind="tokens", prompt="a big cat on blue", seed=1, device="cpu")
# By token. From the likeliest down, the tokens are 2, 0, 4, 1, 3, 5 and 6.
PROBS = [1 / 4, 1 / 16, 1 / 2, 1 / 32, 1 / 8, 1 / 64, 1 / 64]


def one_cell(conditional, unconditional=None):
    """Return the trace of one cell with these probabilities, and no record of any cut."""
    logits = np.log([conditional], dtype=np.float32)
    guided_from = np.log([unconditional], dtype=np.float32) if unconditional else logits[:0]
    return TokensTrace([0], logits, guided_from, logits, logits, [], [], [])


def settings(**changes):
    return TokensRecipe(**CAT | {"cfg": 1, "top_k": 0} | changes)


def traced(**changes):
    *_, result = stream_with_trace(TokensRecipe(**CAT | changes), previews=False)
    return result


def column(distribution, name):
    return [getattr(candidate, name) for candidate in distribution.candidates]


def test_a_cell_by_hand():
    cell = preview_cell(one_cell(PROBS), 0, settings(top_k=4, top_p=0.7))
    assert column(cell, "token") == [2, 0, 4, 1, 3, 5, 6]
    assert column(cell, "rank") == list(range(7))
    assert column(cell, "guided_prob") == pytest.approx(sorted(PROBS, reverse=True))
    assert column(cell, "sampling_prob") == pytest.approx([2 / 3, 1 / 3, 0, 0, 0, 0, 0])
    assert entropy_bits(torch.tensor(PROBS)) == pytest.approx(1.96875)


def test_guidance_and_temperature_by_hand():
    trace = one_cell([0.5, 0.25, 0.25], unconditional=[0.8, 0.05, 0.15])

    # At a CFG of 2, each is conditional² / unconditional: 5/16, 5/4 and 5/12, or 3 : 12 : 4.
    cell = preview_cell(trace, 0, settings(cfg=2))
    assert column(cell, "token") == [1, 2, 0]
    assert column(cell, "guided_prob") == pytest.approx([12 / 19, 4 / 19, 3 / 19])
    assert column(cell, "unguided_prob") == pytest.approx([0.25, 0.25, 0.5])

    # A temperature of 0.5 squares them all.
    cell = preview_cell(trace, 0, settings(cfg=2, temperature=0.5))
    assert column(cell, "guided_prob") == pytest.approx([144 / 169, 16 / 169, 9 / 169])
    assert column(cell, "unguided_prob") == pytest.approx([1 / 6, 1 / 6, 4 / 6])

    for cfg in (1, 0.5):  # guidance is off
        assert column(preview_cell(trace, 0, settings(cfg=cfg)), "guided_prob") == pytest.approx(
            [0.5, 0.25, 0.25]
        )


@pytest.mark.parametrize(
    ("knobs", "kept", "cut_by"),
    [
        ({}, 7, ""),
        ({"top_k": 7}, 7, ""),
        ({"top_p": 0.99}, 7, ""),
        ({"top_k": 3}, 3, "top_k"),
        ({"top_k": 3, "top_p": 0.95}, 3, "top_k"),
        ({"top_p": 0.8}, 3, "top_p"),
        ({"top_k": 3, "top_p": 0.8}, 2, "top_p"),  # of what top-k left, the best two have 6/7
        ({"top_p": 0.1}, 1, "top_p"),
        ({"top_p": 0}, 1, "top_p"),
        ({"top_k": 1}, 1, "top_k"),
        ({"top_k": 1, "top_p": 0.1}, 1, "top_k"),
        ({"temperature": 0, "top_k": 3}, 1, "temperature"),
        ({"greedy": True, "top_k": 1}, 1, "greedy"),
    ],
    ids=str,
)
def test_the_cut_is_named_after_the_knob_that_makes_it(knobs, kept, cut_by):
    cell = preview_cell(one_cell(PROBS), 0, settings(**knobs))
    label = cut_by if cut_by in ("", "greedy") else f"{cut_by.replace('_', '-')} {knobs[cut_by]}"
    assert (cell.kept, cell.cut_by) == (kept, label)
    assert np.count_nonzero(column(cell, "sampling_prob")) == kept
    assert sum(column(cell, "sampling_prob")) == pytest.approx(1)
    assert sum(column(cell, "guided_prob")) == pytest.approx(1)


def test_top_k_keeps_ties():
    cell = preview_cell(one_cell([0.5, 0.2, 0.2, 0.1]), 0, settings(top_k=2))
    assert (cell.kept, cell.cut_by) == (3, "top-k 2")


@pytest.mark.parametrize(
    "knobs",
    [
        {"cfg": 3, "cfg_interval": 30, "temperature": 2, "top_k": 20, "top_p": 0.9},
        {"cfg": 1, "temperature": 2.5, "top_k": 0, "top_p": 0.6},
        {"cfg": 1.5, "temperature": 0.7, "top_k": 5},
    ],
    ids=str,
)
def test_the_chances_are_those_that_the_sampler_drew_from(knobs, monkeypatch):
    drawn_from = []
    real_draw = samplers.sample_with_noise

    def recording_draw(probs, noise):
        drawn_from.append(probs)
        return real_draw(probs, noise)

    monkeypatch.setattr(samplers, "sample_with_noise", recording_draw)
    result = traced(**knobs, speculative=False)

    assert len(drawn_from) == 64
    for cell, probs in enumerate(drawn_from):
        described = describe_cell(result.trace, cell, result.recipe)
        in_order = probs.flatten()[column(described, "token")]
        assert_close(column(described, "sampling_prob"), in_order, 1e-5)
        assert described.kept == torch.count_nonzero(probs)
        assert preview_cell(result.trace, cell, result.recipe) == described


@pytest.mark.parametrize("knobs", [{}, {"speculative": False}, {"top_k": 1}, {"count": 2}], ids=str)
def test_the_cells_are_the_runs(knobs):
    result = traced(cfg=3, cfg_interval=30, **knobs)
    trace = result.trace
    assert trace.tokens == result.tokens[0] == run(result.recipe.to_dict()).tokens[0]

    moved_by_guidance = []
    for cell, token in enumerate(trace.tokens):
        described = describe_cell(trace, cell, result.recipe)
        assert sorted(column(described, "token")) == list(range(1024))
        (drawn,) = (each for each in described.candidates if each.token == token)
        assert drawn.rank < described.kept and drawn.sampling_prob > 0
        moved_by_guidance.append(
            column(described, "unguided_prob") != column(described, "guided_prob")
        )
    assert moved_by_guidance == [True] * 32 + [False] * 32
    assert all(0 <= bits <= math.log2(1024) for bits in trace.entropies)


def pixels_of_cell(result, cell):
    side = math.isqrt(len(result.tokens[0]))
    picture = np.asarray(result.images[0])
    size = len(picture) // side
    row, column = divmod(cell, side)
    return picture[row * size : (row + 1) * size, column * size : (column + 1) * size]


@pytest.mark.parametrize(
    "subject",
    [{"temperature": 2.2, "top_k": 0}, {"model": "fashion-tokens", "prompt": "", "class_": "bag"}],
    ids=["emoji", "fashion"],
)
def test_the_patch_of_the_drawn_token_is_its_cell_of_the_picture(subject):
    result = traced(**subject)
    (grid,) = result.tokens
    for cell, token in enumerate(grid):
        (patch,) = draw_patches(result.recipe.entry, grid, cell, [token])
        assert_close(patch, pixels_of_cell(result, cell), 1)


@pytest.mark.parametrize("cell", [0, 29, 63])
def test_the_patch_of_another_token_is_what_forcing_it_would_draw(cell):
    result = traced()
    (grid,) = result.tokens
    others = [token for token in dict.fromkeys(grid) if token != grid[cell]][-2:]
    drawn = draw_patches(result.recipe.entry, grid, cell, others)

    for token, patch in zip(others, drawn, strict=True):
        forced = run(CAT, force=dict(enumerate(grid)) | {cell: token})
        assert_close(patch, pixels_of_cell(forced, cell), 1)
        assert not np.array_equal(patch, pixels_of_cell(result, cell))


def test_a_published_decoder_given_every_neighbour_draws_the_pictures_cell(monkeypatch):
    result = traced(model=pipelines.add_model(BUNDLED / "llamagen"), prompt="", class_=3)
    (grid,) = result.tokens
    cell = len(grid) // 2 + 1
    expected = pixels_of_cell(result, cell)

    (from_near_neighbours,) = draw_patches(result.recipe.entry, grid, cell, [grid[cell]])
    assert np.shape(from_near_neighbours) == expected.shape

    monkeypatch.setattr(patches, "PUBLISHED_CONTEXT", len(grid))
    (patch,) = draw_patches(result.recipe.entry, grid, cell, [grid[cell]])
    assert_close(patch, expected, 1)
