"""Loading the autoencoder and the vocabulary that the two built-in emoji models share."""

from dataclasses import fields
from functools import cache
from pathlib import Path

import torch

from pipelines.backend.device import Backend
from pipelines.checkpoints.reading import WeightsFile, read_config
from pipelines.checkpoints.vocabulary import Vocabulary
from pipelines.checkpoints.weights import empty_weights, load_weights
from pipelines.core.entry import ModelEntry
from pipelines.models.sticker_autoencoder import StickerAutoencoder


def load_autoencoder(folder: Path, device: torch.device) -> StickerAutoencoder:
    """Load the sticker autoencoder, in float32."""
    with empty_weights():
        network = StickerAutoencoder(**read_config(folder / "config.json")["network"])
    file = WeightsFile(folder / "autoencoder.safetensors")
    return load_weights(network, file, Backend(device, "float32"))


def find_vocabulary(entry: ModelEntry) -> Vocabulary | None:
    """Return the only words that a model knows. None for one that reads any text."""
    return load_vocabulary(entry.vocabulary) if entry.vocabulary else None


@cache
def load_vocabulary(path: Path) -> Vocabulary:
    """Load a vocabulary.json."""
    config = read_config(path)
    return Vocabulary(**{field.name: config[field.name] for field in fields(Vocabulary)})
