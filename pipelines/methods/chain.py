"""The chain of cuts, from a model's logits to the scores that a token is drawn from."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pipelines.core.errors import GenerationError
from pipelines.core.processors import LogitsProcessor
from pipelines.methods.calling import bind, bind_processor
from pipelines.methods.method import Method
from pipelines.methods.registry import methods_of

MIN_TEMPERATURE = 1e-5  # keeps the scores finite


class BoundCut(NamedTuple):
    """A cut with its knobs set, ready to call on `(input_ids, scores)`."""

    label: str  # its name with its knobs' values, such as "top-p 0.9"
    function: Callable[[Tensor, Tensor], Tensor]
    is_built_in: bool


class Scores(NamedTuple):
    """Some logits [B, vocab] on their way through a chain."""

    processed: Tensor  # after the cuts that come before temperature
    tempered: Tensor  # after temperature
    final: Tensor  # after every cut
    stages: Sequence[Tensor]  # the logits themselves, and then each cut's output

    def count_left(self, rows: slice) -> Tensor:
        """Count the tokens that some rows have left at each stage, [rows, stages]."""
        return (torch.stack([scores[rows] for scores in self.stages], dim=1) > -torch.inf).sum(-1)


class Chain:
    """One run's logits processors, cuts and temperature, in the order in which they apply."""

    def __init__(
        self,
        kind: str,
        settings: Mapping[str, Any],
        processors: Sequence[LogitsProcessor] = (),
        greedy_label: str = "",
    ) -> None:
        """Take the cuts that some settings turn on.

        A greedy run gives `greedy_label`, which names the knob that makes it so. It takes the
        likeliest token last, in the place of our cuts that come after temperature.
        """
        used = [method for method in methods_of("cut", kind) if method.is_used(settings)]
        # A user's cut sees the model's own logits, or after temperature what ours have left.
        used.sort(key=lambda method: method.is_built_in != method.after_temperature)
        self.early = [BoundCut("a logits processor", bind_processor(p), False) for p in processors]
        self.early += [
            _bind_cut(method, settings) for method in used if not method.after_temperature
        ]
        self.late = [_bind_cut(method, settings) for method in used if method.after_temperature]
        if greedy_label:
            self.late = [cut for cut in self.late if not cut.is_built_in]
            self.late.append(BoundCut(greedy_label, _keep_likeliest, True))
        self.temperature = max(settings["temperature"], MIN_TEMPERATURE)
        self.is_built_in = all(cut.is_built_in for cut in (*self.early, *self.late))

    def __call__(self, input_ids: Tensor, logits: Tensor) -> Scores:
        """Pass logits [B, vocab] through the chain, given the tokens so far [B, n]."""
        stages = [logits]
        processed = _apply(self.early, input_ids, logits.float(), stages)
        tempered = processed if self.temperature == 1 else processed / self.temperature
        return Scores(processed, tempered, _apply(self.late, input_ids, tempered, stages), stages)

    def last_cut(self, counts: Sequence[int]) -> str:
        """Name the last cut that removed a token, if any did, given a row of `count_left`."""
        steps = zip((*self.early, *self.late), pairwise(counts), strict=True)
        labels = [cut.label for cut, (before, after) in steps if after < before]
        return labels[-1] if labels else ""


def entropy_bits(probs: Tensor) -> Tensor:
    """Return the entropy of each distribution along the last axis, in bits."""
    entropy: Tensor = torch.special.entr(probs).sum(-1)
    return entropy / math.log(2)


def _bind_cut(method: Method, settings: Mapping[str, Any]) -> BoundCut:
    defaults = method.arguments({})
    label = ", ".join(
        f"{method.knobs[name].flag.removeprefix('--')} {_format(value)}"
        for name, value in method.arguments(settings).items()
        if value != defaults[name]
    )
    if not method.is_built_in:
        label = f"{method.name} ({label})"
    return BoundCut(label, bind(method, settings), method.is_built_in)


def _format(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def _apply(
    cuts: Sequence[BoundCut], input_ids: Tensor, scores: Tensor, stages: list[Tensor]
) -> Tensor:
    """Apply some cuts, and add their outputs to `stages`. None brings back a forbidden token."""
    is_forbidden = None if all(cut.is_built_in for cut in cuts) else scores == -torch.inf
    for cut in cuts:
        scores = cut.function(input_ids, scores)
        if is_forbidden is not None:
            scores = scores.masked_fill(is_forbidden, -torch.inf)
            if (scores.amax(-1) == -torch.inf).any():
                raise GenerationError(
                    f"The cut by {cut.label} left only tokens that are avoided, or that would "
                    "end the speech before its minimum length."
                )
        stages.append(scores)
    return scores


def _keep_likeliest(input_ids: Tensor, scores: Tensor) -> Tensor:
    best = scores.argmax(-1, keepdim=True)
    return torch.full_like(scores, -torch.inf).scatter_(-1, best, scores.gather(-1, best))
