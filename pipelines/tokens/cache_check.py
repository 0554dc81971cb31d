"""The image-token part of `triptych check`: logits computed with the KV cache and without it."""

from itertools import islice

import torch
from torch import Tensor

from pipelines.runtime.pool import POOL
from pipelines.runtime.state import RunState
from pipelines.tokens.decode import decode
from pipelines.tokens.family import family_of
from pipelines.tokens.sampler import greedy_sampler
from pipelines.tokens.settings import TokensSettings

TOKEN_COUNT = 12


@torch.inference_mode()
def logits_with_and_without_cache(settings: TokensSettings) -> tuple[Tensor, Tensor]:
    """Return the first cells' logits from the decode loop, and then from teacher forcing."""
    run = RunState(settings)
    with POOL.lease(run) as model:
        conditional, unconditional = family_of(settings.entry).embed_condition(model, settings, run)
        loop = decode(
            model.network, conditional, unconditional, greedy_sampler, cfg=1, cfg_interval=-1
        )
        steps = list(islice(loop, TOKEN_COUNT))
        tokens = torch.cat([step.tokens for step in steps], dim=1)
        cached = torch.cat([step.logits for step in steps], dim=1)
        return cached, model.network(conditional, tokens[:, :-1])
