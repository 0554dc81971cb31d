"""Reads a picture by comparing its pixels with the artwork. It uses no trained weights."""

from functools import cache
from itertools import permutations, product
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from training.images import artwork
from training.images.artwork import SIZES
from training.images.edits import Edit
from training.images.scenes import COLOURS, Item, Request, Scene

STEP = 16  # pixels between the places where it looks
COLOUR_ERROR = 0.08  # the most by which a channel of the background may be off
MATCH_ERROR = 0.10  # of a drawing's squared contrast with the background
STRAY_CONTRAST, STRAY_PIXELS = 0.15, 30


class Templates(NamedTuple):
    keys: list[tuple[str, int, bool]]
    contrasts: Tensor  # [drawings, 3 * size * size]: each drawing minus the background
    squared_norms: Tensor  # [drawings]


@cache
def _templates(size: int, background: str) -> Templates:
    backdrop = artwork.colour(background)
    inks = {key: ink for key, ink in artwork.all_sprites().items() if key[1] == size}
    drawn = artwork.over(torch.stack(list(inks.values())), backdrop)
    contrasts = (drawn - backdrop[:, None, None]).flatten(1)
    return Templates(list(inks), contrasts, contrasts.square().sum(1))


def read(image: Image.Image) -> Scene | None:
    """The scene in the picture; None if it has anything but whole drawings on a named colour."""
    pixels = torch.from_numpy(np.array(image)).permute(2, 0, 1) / 255
    border = torch.cat([pixels[:, [0, -1]].flatten(1), pixels[:, :, [0, -1]].flatten(1)], dim=1)
    errors = {
        name: (border.median(1).values - artwork.colour(name)).abs().max() for name in COLOURS
    }
    background = min(errors, key=lambda name: errors[name])
    if errors[background] > COLOUR_ERROR:
        return None

    contrast = pixels - artwork.colour(background)[:, None, None]
    stray = contrast.abs().amax(0) > STRAY_CONTRAST
    items = []
    for size in SIZES.values():
        keys, templates, squared_norms = _templates(size, background)
        places = list(product(*(range(0, side - size + 1, STEP) for side in image.size)))
        boxes = torch.stack([contrast[:, y : y + size, x : x + size].flatten() for x, y in places])
        relative_errors = torch.cdist(boxes, templates).square() / squared_norms
        for (x, y), error, best in zip(places, *relative_errors.min(1), strict=True):
            if error < MATCH_ERROR:
                items.append(Item(*keys[int(best)], x, y))
                stray[y : y + size, x : x + size] = False
    return None if stray.sum() > STRAY_PIXELS else Scene(image.size, background, tuple(items))


def follows(image: Image.Image, request: Request) -> bool:
    """Exactly the objects asked for, with any background, size and relation that was named."""
    scene = read(image)
    if scene is None or request.background not in (None, scene.background):
        return False
    return any(
        tuple(item.name for item in items) == request.names
        and (request.size is None or items[0].size == SIZES[request.size])
        and (request.relation is None or items[0].stands(request.relation, items[1]))
        for items in permutations(scene.items)
    )


def edited(image: Image.Image, edit: Edit) -> bool:
    """The change is made, and everything else has stayed where it was."""
    scene = read(image)
    if scene is None or scene.background != edit.after.background:
        return False
    if edit.kind == "add":
        kept = set(edit.before.items) <= set(scene.items)
        return kept and sorted(scene.names) == sorted(edit.after.names)
    return set(scene.items) == set(edit.after.items)
