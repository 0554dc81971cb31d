"""Recording the logits that each cell of a run's first picture was sampled from."""

from collections import defaultdict

import torch
from torch import Tensor

from pipelines.core.traces import TokensTrace
from pipelines.methods.chain import Chain, entropy_bits
from pipelines.tokens.decode import DecodeStep

MAX_FLOAT32_LOGITS = 2**22  # the page keeps a larger trace in float16, at half the size


class Tracer:
    """Keeps the first picture's logits. They stay on the device until the end, so nothing waits."""

    def __init__(self, chain: Chain, is_full: bool) -> None:
        self.chain = chain
        self.is_full = is_full
        self._parts: dict[str, list[Tensor]] = defaultdict(list)  # each has a row for each cell

    def record(self, step: DecodeStep) -> None:
        """Keep one pass's cells."""
        cells = slice(0, step.tokens.shape[1])
        scores = step.first_sample.scores
        final = scores.final[cells]
        parts = {
            "tokens": step.tokens[0],
            "conditional": step.conditional_logits[0],
            "guided": step.first_sample.guided_logits[0, cells],
            "final": final - final.amax(-1, keepdim=True),  # which float16 holds best
            "entropy": entropy_bits(scores.tempered[cells].softmax(-1)),
            "counts": scores.count_left(cells),
        }
        if step.unconditional_logits is not None:
            parts["unconditional"] = step.unconditional_logits[0]
        if self.chain.early and self.is_full:
            parts["processed"] = scores.processed[cells]
        for name, part in parts.items():
            self._parts[name].append(part.clone())  # a view would keep the whole batch alive

    def finish(self) -> TokensTrace:
        """Return everything that was recorded."""
        whole = {name: torch.cat(self._parts.pop(name)).cpu() for name in list(self._parts)}
        whole.setdefault("unconditional", whole["conditional"][:0])
        is_exact = self.is_full or whole["conditional"].numel() <= MAX_FLOAT32_LOGITS
        dtype = torch.float32 if is_exact else torch.float16
        counts = whole["counts"].tolist()
        return TokensTrace(
            tokens=whole["tokens"].tolist(),
            conditional_logits=whole["conditional"].to(dtype).numpy(),
            unconditional_logits=whole["unconditional"].to(dtype).numpy(),
            guided_logits=whole["guided"].to(dtype).numpy(),
            final_scores=whole["final"].to(dtype).numpy(),
            entropies=whole["entropy"].tolist(),
            kept=[each[-1] for each in counts],
            cut_by=[self.chain.last_cut(each) for each in counts],
            processed_logits=whole["processed"].numpy() if "processed" in whole else None,
        )
