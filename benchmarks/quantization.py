"""`python -m benchmarks.quantization`: how far fewer bits move a real model's predictions."""

from pathlib import Path
from typing import NamedTuple

import torch
from huggingface_hub import hf_hub_download
from torch import Tensor

from benchmarks.causal_lm import load_causal_lm
from benchmarks.sentences import SENTENCES
from pipelines.backend.device import HOST, Backend
from pipelines.checkpoints.reading import read_tokenizer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MODEL_FILES = ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json")
WINDOW = 256  # tokens


class Difference(NamedTuple):
    """How one precision's predictions differ from float32's."""

    divergence: float  # the mean KL divergence, in nats
    agreement: float  # how often the likeliest token is the same


def download_language_model(repository: str) -> Path:
    """Fetch a small model's weights and tokenizer from the Hub, and return their folder."""
    paths = [hf_hub_download(repository, name) for name in MODEL_FILES]
    return Path(paths[0]).parent


@torch.inference_mode()
def predictions(folder: Path, precision: str, ids: Tensor) -> Tensor:
    """Return the log probabilities of what follows each of ids [B, T], as [B * T, vocab]."""
    network = load_causal_lm(folder, Backend(HOST.device, precision))
    logits = network.lm_head(network(network.embed_tokens(ids)))
    return logits.flatten(0, 1).float().log_softmax(-1)


def compare(exact: Tensor, other: Tensor) -> Difference:
    """Compare two sets of log probabilities, each [positions, vocab]."""
    divergence = (exact.exp() * (exact - other)).sum(-1).mean()
    agreement = (exact.argmax(-1) == other.argmax(-1)).float().mean()
    return Difference(float(divergence), float(agreement))


def token_windows(folder: Path) -> Tensor:
    """Return the test sentences as the model's tokens, [windows, WINDOW]."""
    tokenizer = read_tokenizer(folder / "tokenizer.json")
    ids = tokenizer.encode(" ".join(SENTENCES)).ids
    return torch.tensor(ids).unfold(0, WINDOW, WINDOW)


def main() -> None:
    folder = download_language_model(MODEL)
    ids = token_windows(folder)
    exact = predictions(folder, "float32", ids)
    print(f"{ids.numel()} positions")
    for precision in ("bfloat16", "int8", "int4"):
        divergence, agreement = compare(exact, predictions(folder, precision, ids))
        print(f"{precision}: KL {divergence:.4f}, top-1 agreement {agreement:.1%}")


if __name__ == "__main__":
    main()
