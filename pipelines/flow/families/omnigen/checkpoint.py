"""Loading OmniGen: its original layout, the diffusers one, and the built-in emoji model."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from pipelines.backend.device import HOST, Backend
from pipelines.catalog import hub
from pipelines.checkpoints import stickers
from pipelines.checkpoints.key_map import SAME_KEYS, KeyMap
from pipelines.checkpoints.reading import WeightsFile, fingerprint, read_config, read_tokenizer
from pipelines.checkpoints.sizes import require_room_on_host
from pipelines.checkpoints.vocabulary import Vocabulary
from pipelines.checkpoints.weights import empty_weights, load_weights, transformer_config
from pipelines.core.entry import ModelEntry
from pipelines.flow.families.omnigen.network import PATCH, LongRope, OmniGen
from pipelines.models.image_codec import ImageCodec, KLCodec, StickerCodec
from pipelines.models.sticker_autoencoder import StickerAutoencoder

ORIGINAL_KEY_MAP = KeyMap(
    {
        r"^embed_tokens": "llm.embed_tokens",
        r"x_embedder": "x_embedder.proj",
        r"^(time_token|t_embedder)": r"\1.mlp",
        r"^modulation": "final_layer.adaLN_modulation.1",
        r"^output": "final_layer.linear",
    }
)
DIFFUSERS_KEY_MAP = KeyMap(
    {
        r"^llm\.": "",
        r"qkv_proj": "to_{q,k,v}",
        r"o_proj": "to_out.0",
        r"^x_embedder": "patch_embedding.output_image_proj",
        r"^input_x_embedder": "patch_embedding.input_image_proj",
        r"^pos_embed": "patch_embedding.pos_embed",
        r"^(time_token|t_embedder)\.0": r"\1.linear_1",
        r"^(time_token|t_embedder)\.2": r"\1.linear_2",
        r"^modulation": "norm_out.linear",
        r"^output": "proj_out",
    }
)


@dataclass(frozen=True)
class FlowModel:
    """Everything that a run of OmniGen needs."""

    network: OmniGen
    codec: ImageCodec
    tokenizer: Tokenizer
    vocabulary: Vocabulary | None  # the only words that it knows; None if it reads any text
    fingerprint: str
    auxiliary_networks = ()  # a VAE moves to the device by itself, and only while it works

    @property
    def patch_size(self) -> int:
        """The number of pixels along the side of one token."""
        return PATCH * self.codec.scale


def load_flow_model(entry: ModelEntry, backend: Backend) -> FlowModel:
    """Load OmniGen in either layout."""
    paths = hub.local_paths(entry.files)
    require_room_on_host(entry, backend)
    config = read_config(paths["config"])
    codec = _load_vae(paths)
    tokenizer = read_tokenizer(paths["tokenizer"])
    key_map = DIFFUSERS_KEY_MAP if "num_layers" in config else ORIGINAL_KEY_MAP
    network = _load_network(paths["weights"], config, key_map, backend)
    return FlowModel(network, codec, tokenizer, None, fingerprint([paths["weights"]]))


def load_emoji_model(entry: ModelEntry, backend: Backend) -> FlowModel:
    """Load the built-in flow model, or a copy of its folder."""
    assert entry.shared_folder, "an emoji model's entry names its autoencoder's folder"
    paths = hub.local_paths(entry.files)
    require_room_on_host(entry, backend)
    return FlowModel(
        _load_network(paths["weights"], read_config(paths["config"]), SAME_KEYS, backend),
        StickerCodec(stickers.load_autoencoder(entry.shared_folder, backend.device)),
        read_tokenizer(paths["config"].with_name("tokenizer.json")),
        stickers.find_vocabulary(entry),
        fingerprint([paths["weights"]]),
    )


@cache
def autoencoder_on_host(folder: Path) -> StickerAutoencoder:
    """Load a copy of its own for sketches, so that they never wait for a run or for a GPU."""
    return stickers.load_autoencoder(folder, HOST.device)


def _load_network(
    path: Path, config: Mapping[str, Any], key_map: KeyMap, backend: Backend
) -> OmniGen:
    file = WeightsFile(path)
    channels = file.shape(key_map.file_keys("x_embedder.weight")[0], 4)[1]
    positions = file.shape(key_map.file_keys("pos_embed")[0], 3)[1]
    with empty_weights():
        network = build_omnigen(config, channels, max_grid=math.isqrt(positions))
    return load_weights(network, file, backend, key_map)


def build_omnigen(config: Mapping[str, Any], channels: int, max_grid: int) -> OmniGen:
    """Build an untrained OmniGen from the configuration of either layout."""
    rope = LongRope(
        base=config.get("rope_theta") or config["rope_base"],
        short_factor=config["rope_scaling"]["short_factor"],
        long_factor=config["rope_scaling"]["long_factor"],
        threshold=config["original_max_position_embeddings"],
        max_positions=config["max_position_embeddings"],
    )
    return OmniGen(transformer_config(config), rope, config["vocab_size"], channels, max_grid)


def _load_vae(paths: Mapping[str, Path]) -> KLCodec:
    from diffusers import AutoencoderKL  # takes seconds, and the built-in model has no need of it

    with empty_weights():
        vae = AutoencoderKL.from_config(read_config(paths["vae_config"]))
    return KLCodec(load_weights(vae, WeightsFile(paths["vae"]), HOST))
