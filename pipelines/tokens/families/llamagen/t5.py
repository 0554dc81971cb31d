"""Loading the T5 encoder of LlamaGen's text-conditioned models."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from pipelines.backend.device import HOST, Backend
from pipelines.checkpoints.key_map import KeyMap
from pipelines.checkpoints.reading import WeightsFile, read_config, read_tokenizer
from pipelines.checkpoints.weights import empty_weights, load_weights

KEY_MAP = KeyMap(
    {"^embed_tokens": "shared", "^(?!shared)": "encoder."},
    ignored=r"decoder\..*|lm_head\.weight|encoder\.embed_tokens\.weight",
)


@dataclass(frozen=True)
class T5:
    """T5's tokenizer and encoder."""

    tokenizer: Tokenizer
    encoder: Any
    width: int  # of the features that it gives


def load_t5(paths: Mapping[str, Path], backend: Backend) -> T5:
    """Load the encoder onto the host. The pool moves it to the device, unless it is offloaded."""
    from transformers import T5Config, T5EncoderModel  # takes seconds

    config = T5Config.from_dict(read_config(paths["text_config"]))
    with empty_weights():
        encoder = T5EncoderModel(config).encoder
    # Never float16, which T5's activations overflow.
    precision = "float32" if backend.unquantized.precision == "float32" else "bfloat16"
    file = WeightsFile(paths["text_weights"])
    load_weights(encoder, file, Backend(HOST.device, precision), KEY_MAP)
    return T5(read_tokenizer(paths["text_tokenizer"]), encoder, config.d_model)
