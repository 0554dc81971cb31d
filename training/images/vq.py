"""Train the token model's VQ: its encoder, codebook and decoder together."""

from random import Random

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pipelines.tokens.families.llamagen.sticker_vq import StickerVQ
from training.fit import fit
from training.images import artwork, autoencoder
from training.images.latents import SceneLatents
from training.images.scenes import COLOURS, NAMES, Request, arrange
from training.quantize import Quantizer

SHAPE = (128, 128)
CONFIG = {"channels": autoencoder.CONFIG["channels"], "codes": 1024, "code_size": 16}
CONFIG |= {"width": 192, "depth": 4}
STEPS = 6_000
SCENES, OTHERS = 28, 4  # in a batch


def other_picture(rng: Random) -> Tensor:
    """A drawing that the generator never sees, off the grid, so that codes are of general use."""
    ink = rng.choice([ink for ink in artwork.other_stickers() if ink.shape[1] <= min(SHAPE)])
    size = ink.shape[1]
    x, y = (rng.randint(0, side - size) for side in SHAPE)
    ink = F.pad(ink.float(), (x, SHAPE[0] - size - x, y, SHAPE[1] - size - y))
    return artwork.over(ink, artwork.colour(rng.choice(COLOURS)))


def train(latents: SceneLatents) -> StickerVQ:
    torch.manual_seed(0)
    network = StickerVQ(**CONFIG)
    quantizer = Quantizer(network.codebook)

    def losses(rng: Random) -> dict[str, Tensor]:
        requests = (Request(tuple(rng.sample(NAMES, rng.randint(1, 3)))) for _ in range(SCENES))
        known = torch.stack([latents(arrange(rng, request, SHAPE)) for request in requests])
        others = latents.encode(torch.stack([other_picture(rng) for _ in range(OTHERS)]))
        target = torch.cat([known, others]).permute(0, 2, 3, 1)
        codes, _, loss = quantizer(network.encoder(target))
        error = ((network.from_codes(codes) - target).square().mean(-1) + 1e-3).sqrt()
        return {"known": error[:SCENES].mean(), "other": 0.1 * error[SCENES:].mean(), "vq": loss}

    fit("sticker-vq", nn.ModuleList([network, quantizer]), losses, STEPS, rate=0.003)
    return network.requires_grad_(False)
