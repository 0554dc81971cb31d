"""From both branches' logits to image tokens: guidance, the chain of cuts, and the draw."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pipelines.backend.device import copy_to_device
from pipelines.core.processors import LogitsProcessor
from pipelines.methods.calling import bind
from pipelines.methods.chain import Chain, Scores
from pipelines.methods.method import Step
from pipelines.tokens.settings import TokensSettings


class Sample(NamedTuple):
    """The tokens of n cells in each of a recipe's B pictures, and what they were drawn from."""

    tokens: Tensor  # [B, n]
    guided_logits: Tensor  # [B, n, vocab]
    scores: Scores  # [B * n, vocab], picture by picture


class Sampler:
    """Samples one recipe's pictures, each from its own seed.

    Each cell gets one vector of noise, however often it is sampled, and also if it is forced. So
    neither speculation nor the rest of the batch changes a picture's tokens.
    """

    def __init__(
        self, settings: TokensSettings, cell_count: int, processors: Sequence[LogitsProcessor] = ()
    ) -> None:
        self.settings = settings
        self.cell_count = cell_count
        values = settings.by_key() | {"temperature": settings.listed_temperature}
        self._is_greedy = bool(settings.greedy_label)
        self.chain = Chain("tokens", values, processors, settings.greedy_label)
        self._rule = settings.method("guidance")
        self._mix_branches = bind(self._rule, settings)
        self._rule_state: dict[Any, Any] = {}
        self._forced_tokens = dict(settings.force)
        seeds = range(settings.seed, settings.seed + settings.count)
        self._generators = [torch.Generator().manual_seed(seed) for seed in seeds]
        self._noise: dict[int, Tensor] = {}  # [B, vocab], for the cells not yet accepted

    @property
    def can_speculate(self) -> bool:
        """Whether it may be given drafts. A user's code may keep state, so it gets none."""
        return self.chain.is_built_in and self._rule.is_built_in

    def __call__(self, conditional: Tensor, unconditional: Tensor | None, before: Tensor) -> Sample:
        """Sample the n cells of logits [B, n, vocab], which follow the tokens `before` [B, m]."""
        first_cell = before.shape[1]
        guided = self.guide(conditional, unconditional, first_cell)
        scores = self.chain(before, guided.flatten(0, 1))
        final = scores.final.view(guided.shape)
        if self._is_greedy:
            tokens = final.argmax(-1)
        else:
            tokens = sample_with_noise(final.softmax(-1), self._noise_for(final, first_cell))
        for offset in range(tokens.shape[1]):
            if first_cell + offset in self._forced_tokens:
                tokens[:, offset] = self._forced_tokens[first_cell + offset]
        return Sample(tokens, guided, scores)

    def guide(self, conditional: Tensor, unconditional: Tensor | None, first_cell: int) -> Tensor:
        """Mix the branches' logits [B, n, vocab]. With no second branch, guidance is off."""
        if unconditional is None:
            return conditional
        scale = self.settings.cfg
        if self._rule.name == "cfg":  # it is the same in every cell, so one call does them all
            return self._mix_branches(conditional, unconditional, scale, None)
        cells = []
        for offset in range(conditional.shape[1]):
            step = Step(first_cell + offset, self.cell_count, state=self._rule_state)
            branches = conditional[:, offset], unconditional[:, offset]
            cells.append(self._mix_branches(*branches, scale, step))
        return torch.stack(cells, dim=1)

    def _noise_for(self, logits: Tensor, first_cell: int) -> Tensor:
        """Return noise in the shape of the logits, drawing it for the cells that are new."""
        _, cell_count, vocab_size = logits.shape
        cells = range(first_cell, first_cell + cell_count)
        self._noise = {cell: noise for cell, noise in self._noise.items() if cell >= first_cell}
        for cell in cells:
            if cell not in self._noise:
                rows = [exponential_noise(vocab_size, generator) for generator in self._generators]
                self._noise[cell] = copy_to_device(torch.stack(rows), logits.device)
        return torch.stack([self._noise[cell] for cell in cells], dim=1)


def exponential_noise(size: int, generator: torch.Generator) -> Tensor:
    """Draw from the standard exponential distribution, on the CPU."""
    return torch.rand(size, generator=generator).log_().neg_()  # `exponential_` is thrice as slow


def sample_with_noise(probs: Tensor, noise: Tensor) -> Tensor:
    """Sample the last axis, given exponential noise of the same shape (the Gumbel-max trick)."""
    return (probs / noise.clamp(min=1e-30)).argmax(-1)
