"""The image-token part of `triptych check`: logits computed with the KV cache and without it."""

from itertools import islice

import torch
from torch import Tensor

from pipelines.runtime.pool import POOL
from pipelines.runtime.state import RunState
from pipelines.tokens.decode import decode
from pipelines.tokens.family import family_of
from pipelines.tokens.sampler import Sampler
from pipelines.tokens.settings import TokensSettings

TOKEN_COUNT = 12


@torch.inference_mode()
def logits_with_and_without_cache(settings: TokensSettings) -> tuple[Tensor, Tensor]:
    """Return the first cells' logits from the decode loop, and then from teacher forcing."""
    run = RunState(settings)
    with POOL.lease(run) as model:
        conditional, unconditional = family_of(settings.entry).embed_condition(model, settings, run)
        sampler = Sampler(settings.changed(cfg=1, greedy=True), model.network.grid**2)
        loop = decode(model.network, conditional, unconditional, [sampler])
        steps = list(islice(loop, TOKEN_COUNT))
        tokens = torch.cat([step.tokens for step in steps], dim=1)
        cached = torch.cat([step.conditional_logits for step in steps], dim=1)
        return cached, model.network(conditional, tokens[:, :-1])
