"""The speech part of `triptych check`: logits computed with the KV cache and without it."""

import torch
from torch import Tensor

from pipelines.runtime.pool import POOL
from pipelines.runtime.state import RunState
from pipelines.speech.language_models import NativeLM
from pipelines.speech.settings import SpeechSettings

TOKEN_COUNT = 12


@torch.inference_mode()
def logits_with_and_without_cache(settings: SpeechSettings) -> tuple[Tensor, Tensor]:
    """Return the logits after each of a few tokens: fed one by one, and then all at once."""
    with POOL.lease(RunState(settings)) as model:
        lm = NativeLM(model.network)
        embeddings = [lm.embed(token) for token in range(TOKEN_COUNT)]
        sequence = lm.new_sequence(TOKEN_COUNT)
        cached = torch.stack([sequence.append(embedding) for embedding in embeddings])
        hidden = model.network(torch.cat(embeddings)[None])
        return cached, model.network.lm_head(hidden)[0]
