"""The keys and the configuration of a Qwen2 or a Llama, as transformers saves it."""

from collections.abc import Mapping
from typing import Any

from pipelines.core.errors import CheckpointError


def backbone_rules(prefix: str) -> dict[str, str]:
    """Return `KeyMap` rules for a Qwen2 or Llama whose keys start with `prefix`."""
    return {
        r"^llm\.|^(?=embed_tokens)": prefix,
        "qkv_proj": "{q,k,v}_proj",
        "gate_up_proj": "{gate,up}_proj",
    }


def rope_base(config: Mapping[str, Any]) -> float:
    """Read the base of the rotary frequencies, from an older or a newer config of transformers."""
    rope = config.get("rope_parameters") or config
    if config.get("rope_scaling") or rope.get("rope_type", "default") != "default":
        raise CheckpointError("Scaled rotary positions are not supported.")
    return float(rope["rope_theta"])
