"""What diffusers calls the layers that LoRAs name as the models' original code does.

Names are written as `comparable_name` gives them, with underscores for dots.
"""

import re
from collections.abc import Iterator

QKV = "attn_to_q attn_to_k attn_to_v"
ADDED_QKV = "attn_add_q_proj attn_add_k_proj attn_add_v_proj"

# For the original name of a block: its name in diffusers, and the same for each of its layers.
# Spaces separate the layers that a fused one is split into, in the order of its rows.
# A bar separates alternatives, of which a model has one.
RENAMES = {
    # FLUX.1 and FLUX.2. The names with "processor" are XLabs'.
    r"double_blocks_(\d+)_": (
        r"transformer_blocks_\1_",
        {
            "img_attn_qkv|processor_qkv_lora1": QKV,
            "txt_attn_qkv|processor_qkv_lora2": ADDED_QKV,
            "img_attn_proj|processor_proj_lora1": "attn_to_out_0",
            "txt_attn_proj|processor_proj_lora2": "attn_to_add_out",
            "img_mlp_0": "ff_net_0_proj | ff_linear_in",
            "img_mlp_2": "ff_net_2 | ff_linear_out",
            "txt_mlp_0": "ff_context_net_0_proj | ff_context_linear_in",
            "txt_mlp_2": "ff_context_net_2 | ff_context_linear_out",
            "img_mod_lin": "norm1_linear",
            "txt_mod_lin": "norm1_context_linear",
        },
    ),
    r"single_blocks_(\d+)_": (
        r"single_transformer_blocks_\1_",
        {
            "linear1": f"{QKV} proj_mlp | attn_to_qkv_mlp_proj",
            "linear2|processor_proj_lora": "proj_out | attn_to_out",
            "processor_qkv_lora": QKV,
            "modulation_lin": "norm_linear",
        },
    ),
    # Stable Diffusion 3
    r"joint_blocks_(\d+)_": (
        r"transformer_blocks_\1_",
        {
            "x_block_attn_qkv": QKV,
            "x_block_attn_proj": "attn_to_out_0",
            "x_block_attn2_qkv": "attn2_to_q attn2_to_k attn2_to_v",
            "x_block_attn2_proj": "attn2_to_out_0",
            "x_block_mlp_fc1": "ff_net_0_proj",
            "x_block_mlp_fc2": "ff_net_2",
            "x_block_adaLN_modulation_1": "norm1_linear",
            "context_block_attn_qkv": ADDED_QKV,
            "context_block_attn_proj": "attn_to_add_out",
            "context_block_mlp_fc1": "ff_context_net_0_proj",
            "context_block_mlp_fc2": "ff_context_net_2",
            "context_block_adaLN_modulation_1": "norm1_context_linear",
        },
    ),
    # Z-Image and Lumina 2
    r"((?:layers|noise_refiner|context_refiner)_\d+_)": (
        r"\1",
        {
            "attention_qkv": f"attention_to_q attention_to_k attention_to_v | {QKV}",
            "attention_out": "attention_to_out_0 | attn_to_out_0",
            "feed_forward_w([123])": r"feed_forward_linear_\1",
            "adaLN_modulation_1": "norm1_linear",
        },
    ),
    # diffusers' own names while a model's projections are fused, and its early ones for CLIP
    r"(.*attn\w?_|.*attention_)": (
        r"\1",
        {
            "to_qkv": "to_q to_k to_v",
            "to_added_qkv": "add_q_proj add_k_proj add_v_proj",
            "to_(q|k|v|out)_lora": r"\1_proj",
        },
    ),
    # Outside the blocks
    r"time_in_|t_embedder_": (
        "",
        {
            "in_layer|mlp_0": "time_text_embed_timestep_embedder_linear_1"
            " | time_guidance_embed_timestep_embedder_linear_1",
            "out_layer|mlp_2": "time_text_embed_timestep_embedder_linear_2"
            " | time_guidance_embed_timestep_embedder_linear_2",
        },
    ),
    r"guidance_in_": (
        "",
        {
            "in_layer": "time_text_embed_guidance_embedder_linear_1"
            " | time_guidance_embed_guidance_embedder_linear_1",
            "out_layer": "time_text_embed_guidance_embedder_linear_2"
            " | time_guidance_embed_guidance_embedder_linear_2",
        },
    ),
    r"vector_in_|y_embedder_": (
        "time_text_embed_text_embedder_",
        {"in_layer|mlp_0": "linear_1", "out_layer|mlp_2": "linear_2"},
    ),
    r"": (
        "",
        {
            "img_in": "x_embedder",
            "txt_in": "context_embedder",
            "x_embedder": "all_x_embedder_2-1",
            "x_embedder_proj": "pos_embed_proj",
            r"(\w+_stream_modulation\w*)_lin": r"\1_linear",
            "final_layer_linear": "proj_out | all_final_layer_2-1_linear",
            "final_layer_adaLN_modulation_1": "norm_out_linear"
            " | all_final_layer_2-1_adaLN_modulation_1",
        },
    ),
}


def diffusers_names(original_name: str) -> Iterator[list[str]]:
    """Yield each list of diffusers' layers that a layer of this name may stand for."""
    for original_block, (block, layers) in RENAMES.items():
        in_block = re.match(original_block, original_name)
        if not in_block:
            continue
        for original_layer, alternatives in layers.items():
            if match := re.fullmatch(original_layer, original_name[in_block.end() :]):
                for names in match.expand(alternatives).split("|"):
                    yield [in_block.expand(block) + name for name in names.split()]
