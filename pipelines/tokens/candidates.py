"""What a cell of a traced picture might have been, as the run had it or with some knobs moved."""

from typing import NamedTuple

import torch
from torch import Tensor

from pipelines.core.traces import TokensTrace
from pipelines.tokens.sampler import Sampler
from pipelines.tokens.settings import TokensSettings


class Candidate(NamedTuple):
    """One token that a cell might have had."""

    token: int
    rank: int  # from 0: by `sampling_prob`, and among the cut tokens by `guided_prob`
    unguided_prob: float  # after temperature
    guided_prob: float  # after guidance and temperature, before any cut
    sampling_prob: float  # of being drawn, once the cut tokens are gone


class CellDistribution(NamedTuple):
    """The distribution that one cell's token is drawn from."""

    candidates: list[Candidate]  # every token, by rank
    kept: int  # how many of the first candidates stay in the draw
    cut_by: str  # the cut that sets that number, such as "top-p 0.9"; empty if every token stays


def describe_cell(trace: TokensTrace, cell: int, settings: TokensSettings) -> CellDistribution:
    """Return what the run with these settings recorded for a cell."""
    recorded = (trace.conditional_logits, trace.guided_logits, trace.final_scores)
    conditional, guided, final = (torch.tensor(each[cell]).float() for each in recorded)
    candidates = _rank(conditional, guided, final, settings)
    return CellDistribution(candidates, trace.kept[cell], trace.cut_by[cell])


def preview_cell(trace: TokensTrace, cell: int, settings: TokensSettings) -> CellDistribution:
    """Pass a cell's recorded logits through the sampler of other settings, with no plug-in."""
    sampler = Sampler(settings, len(trace.tokens))
    conditional, unconditional = (
        torch.tensor(each[None, cell : cell + 1]).float()
        for each in (trace.conditional_logits, trace.unconditional_logits)
    )
    is_guided = settings.is_guided and unconditional.numel()
    guided = sampler.guide(conditional, unconditional if is_guided else None, cell)
    scores = sampler.chain(torch.tensor([trace.tokens[:cell]], dtype=torch.long), guided[0])
    (counts,) = scores.count_left(slice(0, 1)).tolist()
    candidates = _rank(conditional[0, 0], guided[0, 0], scores.final[0], settings)
    return CellDistribution(candidates, counts[-1], sampler.chain.last_cut(counts))


def _rank(
    conditional: Tensor, guided: Tensor, final: Tensor, settings: TokensSettings
) -> list[Candidate]:
    order = guided.argsort(descending=True, stable=True)
    order = order[final[order].argsort(descending=True, stable=True)]
    temperature = settings.listed_temperature
    probs = [each.softmax(-1) for each in (conditional / temperature, guided / temperature, final)]
    rows = zip(order.tolist(), *(each[order].tolist() for each in probs), strict=True)
    return [Candidate(token, rank, *chances) for rank, (token, *chances) in enumerate(rows)]
