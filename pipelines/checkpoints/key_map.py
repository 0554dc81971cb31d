"""Translating a network's parameter names into those of a weights file, and checking the fit."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from torch import Tensor, nn

from pipelines.checkpoints.reading import WeightsFile
from pipelines.core.errors import CheckpointError

MAX_KEYS_REPORTED = 3


@dataclass(frozen=True)
class KeyMap:
    """How a file's keys relate to a network's. With no arguments, they are the same."""

    # Regular expressions and their replacements, applied in order to each of the network's keys.
    # A result such as "{q,k,v}_proj" stands for several of the file's tensors, concatenated.
    rules: Mapping[str, str] = field(default_factory=dict)
    ignored: str = ""  # a regular expression for the file's keys that the network does not need
    keep_float32: str = ""  # one for the network's keys that stay in float32 at any precision
    transform: Callable[[str, Tensor], Tensor] | None = None  # gets each key and loaded tensor

    def file_keys(self, key: str) -> list[str]:
        """Return the keys of the file's tensors that make up one of the network's."""
        for pattern, replacement in self.rules.items():
            key = re.sub(pattern, replacement, key)
        braces = re.fullmatch(r"(.*)\{(.*)\}(.*)", key)
        if not braces:
            return [key]
        before, alternatives, after = braces.groups()
        return [before + alternative + after for alternative in alternatives.split(",")]

    def expected_shapes(self, network: nn.Module) -> dict[str, list[int]]:
        """Return the keys and shapes that a file must have for this network."""
        shapes = {}
        for key, tensor in network.state_dict().items():
            file_keys = self.file_keys(key)
            layer = network.get_submodule(key.rpartition(".")[0])
            split_sizes = getattr(layer, "split_sizes", ())
            if split_sizes and len(file_keys) > 1:
                parts = tensor.split(split_sizes)
            else:
                parts = tensor.chunk(len(file_keys))
            for file_key, part in zip(file_keys, parts, strict=True):
                shapes[file_key] = list(part.shape)
        return shapes

    def require_match(self, network: nn.Module, file: WeightsFile) -> None:
        """Refuse a file with a missing, extra or misshapen tensor, named as the file names it."""
        expected = self.expected_shapes(network)
        found = {key: list(shape) for key, shape in file.shapes.items()}

        missing = [key for key in expected if key not in found]
        refuse_keys(f"{file.name} lacks", missing)

        extra = [key for key in found if key not in expected]
        unexpected = [key for key in extra if not re.fullmatch(self.ignored, key)]
        refuse_keys(f"{file.name} has the unexpected", unexpected)

        misshapen = [
            f"{key} ({found[key]}, not {shape})"
            for key, shape in expected.items()
            if found[key] != shape
        ]
        refuse_keys(f"{file.name} has the wrong shape for", misshapen)


SAME_KEYS = KeyMap()


def refuse_keys(problem: str, keys: Sequence[str]) -> None:
    """Raise an error that states a problem and the first keys that have it, if any do."""
    if not keys:
        return
    listed = ", ".join(keys[:MAX_KEYS_REPORTED])
    unlisted = len(keys) - MAX_KEYS_REPORTED
    more = f" and {unlisted} more" if unlisted > 0 else ""
    raise CheckpointError(f"{problem} {listed}{more}.")
