"""Drawing what one cell of a picture would look like with other tokens in it, on the CPU."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import torch
from PIL import Image

from pipelines.core.entry import ModelEntry, ModelFile
from pipelines.runtime.pixels import to_images
from pipelines.tokens.family import PixelDecoder, family_of

# A cell's pixels depend on the whole grid, which a built-in decoder is given. A published one is
# thousands of times the work, so it gets only this many cells on each side, and is not exact.
PUBLISHED_CONTEXT = 1
DECODERS_KEPT = 3


@dataclass(frozen=True)
class _ByFiles:
    """An entry as a cache's key: entries that have the same files are equal."""

    files: tuple[ModelFile, ...]
    entry: ModelEntry = field(compare=False)


@torch.inference_mode()
def draw_patches(
    entry: ModelEntry, grid: Sequence[int], cell: int, tokens: Sequence[int]
) -> list[Image.Image]:
    """Return the cell's pixels with each of the tokens in it. `grid` is the picture, row by row."""
    side = math.isqrt(len(grid))
    row, column = divmod(cell, side)
    context = side if entry.built_in else PUBLISHED_CONTEXT
    top = max(0, row - context)
    left = max(0, column - context)

    grids = torch.tensor(grid).view(1, side, side).repeat(len(tokens), 1, 1)
    grids[:, row, column] = torch.tensor(tokens)
    neighbourhoods = grids[:, top : row + context + 1, left : column + context + 1]
    pixels = _load_decoder(_ByFiles(tuple(entry.files.values()), entry))(neighbourhoods)

    size = pixels.shape[-1] // neighbourhoods.shape[-1]
    y = (row - top) * size
    x = (column - left) * size
    return to_images(pixels[:, :, y : y + size, x : x + size])


@lru_cache(maxsize=DECODERS_KEPT)
def _load_decoder(key: _ByFiles) -> PixelDecoder:
    """Load a copy of its own, so that looking at a cell never waits for a run or for a GPU."""
    return family_of(key.entry).load_decoder(key.entry)
