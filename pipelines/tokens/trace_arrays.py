"""An image-token trace as the arrays that `trace=True` gives."""

import numpy as np
import torch

from pipelines.core.traces import Arrays, TokensTrace
from pipelines.tokens.settings import TokensSettings


def to_arrays(trace: TokensTrace, settings: TokensSettings) -> Arrays:
    """Return each cell's logits before and after guidance, and the distribution of its draw."""
    sampling_probs = torch.from_numpy(trace.final_scores).softmax(-1).numpy()
    unconditional = np.full_like(trace.guided_logits, np.nan)
    unconditional[: len(trace.unconditional_logits)] = trace.unconditional_logits
    arrays: Arrays = {
        "tokens": np.array(trace.tokens, np.int64),
        "is_forced": np.isin(np.arange(len(trace.tokens)), [each.cell for each in settings.force]),
        "conditional_logits": trace.conditional_logits,
        "unconditional_logits": unconditional,
        "guided_logits": trace.guided_logits,
        "sampling_probs": sampling_probs,
        "kept": np.count_nonzero(sampling_probs, axis=1).astype(np.int64),
        "entropy": np.array(trace.entropies, np.float32),
    }
    if trace.processed_logits is not None:
        arrays["processed_logits"] = trace.processed_logits
    return arrays
