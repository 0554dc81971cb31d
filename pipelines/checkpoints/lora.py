"""Putting a LoRA on one of our own networks. It is never merged, so removing it restores them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pipelines.backend.device import Backend
from pipelines.backend.kernels import Linear
from pipelines.checkpoints.key_map import KeyMap
from pipelines.checkpoints.lora_file import DENOISER, Lora, comparable_name, read_lora
from pipelines.core.entry import ModelFiles


class Target(NamedTuple):
    """The rows of one of our linear layers that a checkpoint has as a layer of its own."""

    layer: Linear
    first_row: int
    rows: int


@contextmanager
def apply_lora(
    network: nn.Module,
    key_maps: Sequence[KeyMap],
    files: ModelFiles,
    scale: float,
    backend: Backend,
) -> Iterator[None]:
    """Add a LoRA to the network's linear layers for the length of a `with` block.

    It may name the layers as any of the checkpoints that `key_maps` describe does.
    """
    matrices = _matrices_by_layer(read_lora(files), _find_targets(network, key_maps))
    try:
        for layer, (down, up) in matrices.items():
            layer.lora = (
                down.to(backend.device, backend.dtype),
                (scale * up).to(backend.device, backend.dtype),
            )
        yield
    finally:
        for layer in matrices:
            layer.lora = None


def _find_targets(network: nn.Module, key_maps: Sequence[KeyMap]) -> dict[str, Target]:
    """Return each layer that a LoRA could name, by its `comparable_name`."""
    targets = {}
    for path, layer in network.named_modules():
        if not isinstance(layer, Linear):
            continue
        for key_map in key_maps:
            keys = key_map.file_keys(f"{path}.weight")
            sizes: Sequence[int] = [layer.out_features // len(keys)] * len(keys)
            if len(keys) > 1 and layer.split_sizes:
                sizes = layer.split_sizes
            for index, key in enumerate(keys):
                name = comparable_name(key.removesuffix(".weight"))
                targets[name] = Target(layer, sum(sizes[:index]), sizes[index])
    return targets


def _matrices_by_layer(
    lora: Lora, targets: dict[str, Target]
) -> dict[Linear, tuple[Tensor, Tensor]]:
    """Return each layer's down and up. The LoRAs of a fused layer's parts lie side by side."""
    unmatched = [
        part for part in lora.layers if part.network != DENOISER or part.name not in targets
    ]
    lora.refuse_layers("which has no layer that takes a LoRA for", unmatched)
    placed = [(part, targets[part.name]) for part in lora.layers]
    lora.refuse_layers(
        "since these have sizes for another model",
        [part for part, target in placed if not part.fits(target.layer.in_features, target.rows)],
    )
    lora.refuse_layers(
        "whose biases it cannot change. It has one beside",
        [part for part in lora.layers if part.bias is not None and part.bias.any()],
    )

    downs = defaultdict(list)
    ups = defaultdict(list)
    for part, (layer, first_row, rows) in placed:
        downs[layer].append(part.down)
        ups[layer].append(F.pad(part.up, (0, 0, first_row, layer.out_features - first_row - rows)))
    return {layer: (torch.cat(downs[layer]), torch.cat(ups[layer], dim=1)) for layer in downs}
