"""Inside an image-token run: one cell's candidates as pictures, and the line where they are cut."""

import math
from contextlib import suppress
from functools import lru_cache
from statistics import mode
from typing import NamedTuple

import numpy as np
from PIL import Image

from components.views.inside import InsideView, Inspection
from components.views.rendering import data_address, render
from pipelines import CheckpointError, TokensRecipe
from pipelines.catalog import registry
from pipelines.core.traces import TokensTrace
from pipelines.methods.registry import methods_of
from pipelines.tokens.candidates import (
    Candidate,
    CellDistribution,
    describe_cell,
    preview_cell,
)
from pipelines.tokens.patches import draw_patches

ROWS = 7
DOUBT_COLOUR = (234, 88, 12)
MAX_DOUBT_OPACITY = 220

TokensInspection = Inspection[TokensRecipe, TokensTrace]


class Row(NamedTuple):
    """One candidate, as it is listed."""

    candidate: Candidate
    picture: str | None  # its address
    force: str  # the value of the `force` knob that draws it in this cell


class TokensInside(InsideView[TokensRecipe, TokensTrace]):
    """A cell is selected."""

    @property
    def followed_knobs(self) -> list[str]:
        cut_keys = [key for cut in methods_of("cut", "tokens") for key in cut.keys]
        return ["cfg", "temperature", *cut_keys]

    def overview(self, inspection: TokensInspection) -> str:
        return render(
            "tokens",
            "overview",
            cell_count=len(inspection.trace.tokens),
            selected=_selected_cell(inspection),
            max_entropy=max(inspection.trace.entropies),
            is_one_of_several=inspection.recipe.count > 1,
        )

    def detail(self, inspection: TokensInspection) -> str:
        trace = inspection.trace
        cell = _selected_cell(inspection)
        recipe = inspection.recipe
        distribution = _distribution(inspection, cell)
        candidates = _candidates_to_list(distribution, trace.tokens[cell])
        pictures = _pictures(recipe.model, trace, cell, [each.token for each in candidates])

        others = [str(forced) for forced in recipe.force if forced.cell != cell]
        rows = [
            Row(candidate, picture, ", ".join([*others, f"{cell}={candidate.token}"]))
            for candidate, picture in zip(candidates, pictures, strict=True)
        ]
        return render(
            "tokens",
            "detail",
            cell=cell,
            side=math.isqrt(len(trace.tokens)),
            rows=rows,
            drawn=trace.tokens[cell],
            is_forced=cell in dict(recipe.force),
            forced_count=len(recipe.force),
            kept=distribution.kept,
            vocab_size=len(distribution.candidates),
            cut=distribution.cut_by,
        )

    def decorate_result(self, inspection: TokensInspection) -> str:
        side = math.isqrt(len(inspection.trace.tokens))
        entropies = np.reshape(inspection.trace.entropies, (side, side))
        opacity = MAX_DOUBT_OPACITY * entropies / max(1, entropies.max())
        doubt = Image.new("RGB", (side, side), DOUBT_COLOUR)
        doubt.putalpha(Image.fromarray(opacity.astype(np.uint8)))
        return render("tokens", "grid", side=side, doubt=data_address(doubt, lossless=True))


def _selected_cell(inspection: TokensInspection) -> int:
    """Return the visitor's cell, or at first the one within a thing that has the most doubt."""
    cell_count = len(inspection.trace.tokens)
    if inspection.selection is not None:
        return min(inspection.selection, cell_count - 1)
    entropies = inspection.trace.entropies
    tokens = inspection.trace.tokens
    background = mode(tokens)
    # A cell on a thing's edge has its doubt too, but its candidates are nearly all background.
    inner_cells = [
        cell for cell in range(1, cell_count - 1) if background not in tokens[cell - 1 : cell + 2]
    ]
    return max(inner_cells or range(cell_count), key=lambda cell: entropies[cell])


def _candidates_to_list(distribution: CellDistribution, drawn_token: int) -> list[Candidate]:
    """Choose the likeliest few, the one that was drawn, and the two on either side of the cut."""
    candidates = distribution.candidates
    ranks = {next(each.rank for each in candidates if each.token == drawn_token)}
    if distribution.cut_by:
        ranks |= {distribution.kept - 1, min(distribution.kept, len(candidates) - 1)}
    for rank in range(len(candidates)):
        if len(ranks) >= ROWS:
            break
        ranks.add(rank)
    return [candidates[rank] for rank in sorted(ranks)]


def _distribution(inspection: TokensInspection, cell: int) -> CellDistribution:
    """Return what the run recorded for a cell, or what the dragged sliders would make of it."""
    dragged = inspection.dragged_recipe()
    # A plug-in may keep state for the run that is under way, so only runs call it.
    if dragged and not dragged.methods:
        return preview_cell(inspection.trace, cell, dragged)
    return describe_cell(inspection.trace, cell, inspection.recipe)


def _pictures(model: str, trace: TokensTrace, cell: int, tokens: list[int]) -> list[str | None]:
    """Return the address of each token's picture, and draw only those that are new."""
    known = _pictures_of_cell(model, tuple(trace.tokens), cell)
    new_tokens = [token for token in tokens if token not in known]
    if new_tokens:
        with suppress(CheckpointError):  # the model's files are only on a worker's machine
            entry = registry.find_model("tokens", model)
            patches = draw_patches(entry, trace.tokens, cell, new_tokens)
            for token, patch in zip(new_tokens, patches, strict=True):
                known[token] = data_address(patch, lossless=True)
    return [known.get(token) for token in tokens]


@lru_cache(maxsize=64)
def _pictures_of_cell(model: str, grid: tuple[int, ...], cell: int) -> dict[int, str]:
    """Return the store of one cell's pictures, by token. A drag asks for the same ones often."""
    return {}
