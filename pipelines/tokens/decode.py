"""The image-token loop, one token at a time or by speculative Jacobi decoding.

With speculation, a pass reads the last accepted token and some drafts of the next ones, and samples
again after each. A cell's sample depends only on its logits, so it is final if every draft before
it was right. The other samples become the next pass's drafts.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from pipelines.backend.cache import KVCache
from pipelines.backend.device import copy_to_device
from pipelines.core.processors import LogitsProcessor
from pipelines.models.token_network import Prefix, TokenNetwork, concatenate_prefixes
from pipelines.runtime.logits import process_logits
from pipelines.tokens.sampler import Sampler


class DecodeStep(NamedTuple):
    """The n cells that one forward pass settled, in each of B pictures."""

    tokens: Tensor  # [B, n]
    logits: Tensor  # [B, n, vocab], after guidance and any logits processor
    conditional_logits: Tensor  # the same before both
    unconditional_logits: Tensor | None  # None while guidance is off


def decode(
    network: TokenNetwork,
    conditional: Prefix,
    unconditional: Prefix,
    sampler: Sampler,
    cfg: float | Sequence[float],
    cfg_interval: int,
    window: int = 1,
    processors: Sequence[LogitsProcessor] = (),
) -> Iterator[DecodeStep]:
    """Fill a batch of grids row by row, and yield after each forward pass.

    `cfg` is one scale for all pictures, or one for each. `window` is the most cells that a pass
    samples. At 1 there are no drafts, and nothing here waits for the device.
    """
    if processors:
        window = 1  # a processor may keep state, so it must see each cell once, and no draft
    batch_size = len(conditional.vectors)
    cell_count = network.grid**2
    scales = torch.tensor(cfg, dtype=torch.float32).view(-1, 1, 1)
    guided_cells = _count_guided_cells(float(scales.max()), cfg_interval, cell_count)
    scales = copy_to_device(scales, conditional.vectors.device)

    # While guidance is on, the batch has each picture twice: conditional, then unconditional.
    prefix = concatenate_prefixes([conditional, unconditional]) if guided_cells else conditional
    rotation = network.rotation(prefix)
    cache = KVCache(prefix.length + cell_count - 1)

    x = prefix.vectors
    grid = x.new_zeros(batch_size, cell_count, dtype=torch.long)  # accepted tokens, then drafts
    done = 0
    drafts = 0
    while True:
        logits = network.forward_cached(x, prefix, rotation, cache, 1 + drafts).float()
        conditional_logits = logits[:batch_size]
        unconditional_logits = None
        if done < guided_cells:
            unconditional_logits = logits[batch_size:]
            logits = unconditional_logits + scales * (conditional_logits - unconditional_logits)
        if processors:
            logits = process_logits(processors, grid[:, :done], logits[:, 0])[:, None]
        tokens = sampler(logits, done)

        right_drafts = _count_right_drafts(grid[:, done : done + drafts], tokens[:, :-1])
        cache.drop_last(drafts - right_drafts)
        accepted = slice(0, right_drafts + 1)
        yield DecodeStep(
            tokens[:, accepted],
            logits[:, accepted],
            conditional_logits[:, accepted],
            None if unconditional_logits is None else unconditional_logits[:, accepted],
        )

        sampled_until = done + drafts + 1
        grid[:, done:sampled_until] = tokens
        done += right_drafts + 1
        if done == cell_count:
            return
        if done == guided_cells:  # from here on, nothing needs the unconditional rows
            prefix = conditional
            cache.keep_rows(batch_size)

        # A pass is guided or not as a whole, so its window must not cross the end of guidance.
        stage_end = guided_cells if done < guided_cells else cell_count
        drafts = min(window, stage_end - done) - 1
        _draft_new_cells(grid, range(sampled_until, done + drafts), network.grid)
        copies = len(prefix.vectors) // batch_size
        x = network.tok_embeddings(grid[:, done - 1 : done + drafts].repeat(copies, 1))


def _count_guided_cells(cfg: float, cfg_interval: int, cell_count: int) -> int:
    """Return how many of the first cells get guidance. An interval N means N + 2, as upstream."""
    if cfg <= 1:
        return 0
    if cfg_interval < 0:
        return cell_count
    return min(cfg_interval + 2, cell_count)


def _count_right_drafts(drafts: Tensor, samples: Tensor) -> int:
    """Count the leading drafts [B, n] that equal their samples in every picture of the batch."""
    if drafts.shape[1] == 0:
        return 0  # without reading a value, which would wait for the device
    is_right = (samples == drafts).all(0)
    return int(is_right.cumprod(0).sum())


def _draft_new_cells(grid: Tensor, cells: range, side: int) -> None:
    """Give each cell its first draft: the token above it, or in the top row the one before it."""
    for cell in cells:
        neighbour = cell - side if cell >= side else cell - 1
        grid[:, cell] = grid[:, neighbour]
