"""Folders of published models at their real size, with random weights.

The keys, shapes and file names are the real ones. Tokenizers and ONNX graphs are the tests' tiny
ones.
"""

import json
import math
import shutil
from importlib import import_module
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor

from pipelines.catalog import registry
from pipelines.core.entry import HubFile

# Imported by name, so that mypy does not follow them into the tests.
manifests = import_module("tests.manifests")
stand_in = import_module("tests.stand_in")

# Recipes for them, but for the model's name. The speech lasts 4 s.
PICTURE_RECIPE = {"kind": "tokens", "class": "tiger"}
SPEECH_RECIPE = {
    "kind": "speech",
    "text": "This is a short test of the voice.",
    "min_tokens": 100,
    "max_tokens": 100,
}


def write_random_model(name: str, folder: Path) -> None:
    """Write the catalog's model of this name into a new folder."""
    entry = registry.find_model(None, name)
    if name == "fun-cosyvoice3":
        stand_in.write_cosyvoice(folder, stand_in.BUNDLED / "speech" / "tiny")
    elif name == "omnigen-v1":
        shutil.copytree(stand_in.BUNDLED / "omnigen" / "original", folder)

    paths = {
        part: folder / file.path for part, file in entry.files.items() if isinstance(file, HubFile)
    }
    for part, config in manifests.configs(entry).items():
        paths[part].write_text(json.dumps(config))
    for part, shapes in manifests.of(entry).items():
        save = stand_in.save if paths[part].suffix == ".pt" else save_file
        save({key: _random_tensor(shape) for key, shape in shapes.items()}, paths[part])


def _random_tensor(shape: list[int]) -> Tensor:
    """Return random weights, scaled so that activations stay finite."""
    scale = math.prod(shape[1:]) ** -0.5 if len(shape) > 1 else 0.1
    return torch.randn(shape).mul_(scale)
