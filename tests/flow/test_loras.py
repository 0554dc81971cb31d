"""LoRAs as people have them: PEFT's folders, and single files in diffusers' or kohya's naming."""

import json
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import diffusers
import peft
import pytest
import torch
from diffusers.loaders import single_file_utils
from PIL import Image
from safetensors.torch import load_file, save_file

import pipelines
from pipelines import CheckpointError, InputError
from pipelines.catalog import registry
from pipelines.checkpoints.lora_file import read_lora
from pipelines.flow.families.diffusers import lora_targets
from pipelines.flow.families.diffusers.lora import apply_lora
from pipelines.flow.families.diffusers.model import PipelineModel
from tests import tiny_pipelines
from tests.support import BUNDLED, ROOT, assert_close, run

SAMPLES = ROOT / "tests" / "samples" / "loras"  # for the tiny OmniGen


def picture(recipe, lora=None, **settings):
    return run(recipe, lora=pipelines.add_lora(lora) if lora else "", **settings).images[0]


def test_a_named_file_is_the_one_that_runs(tiny_omnigen):
    plain = picture(tiny_omnigen)
    assert picture(tiny_omnigen, SAMPLES / "lora-two-files") != plain
    assert picture(tiny_omnigen, SAMPLES / "lora-two-files" / "epoch-2.safetensors") == plain


@pytest.mark.parametrize(
    "path",
    ["style-kohya.safetensors", "lora-default-keys", "lora-two-files/adapter_model.safetensors"],
)
def test_each_naming_gives_the_same_picture(path, tiny_omnigen):
    expected = picture(tiny_omnigen, SAMPLES / "lora-two-files")
    assert picture(tiny_omnigen, SAMPLES / path) == expected


def test_the_scale_multiplies_what_the_lora_adds(tiny_omnigen, tmp_path):
    kohya = SAMPLES / "style-kohya.safetensors"
    halved = {key: t / 2 if key.endswith("alpha") else t for key, t in load_file(kohya).items()}
    save_file(halved, tmp_path / "halved.safetensors")
    expected = picture(tiny_omnigen, tmp_path / "halved.safetensors")
    assert picture(tiny_omnigen, kohya, lora_scale=0.5) == expected != picture(tiny_omnigen, kohya)
    assert picture(tiny_omnigen, kohya, lora_scale=0) == picture(tiny_omnigen)


def pair(layer, rows, columns, rank=2, down="lora_A", up="lora_B"):
    return {
        f"{layer}.{down}.weight": torch.randn(rank, columns) / columns**0.5,
        f"{layer}.{up}.weight": torch.randn(rows, rank) / 4,
    }


def product(matrices):
    down, up = matrices.values()
    return up @ down


def saved(tensors, folder, name="style.safetensors", **metadata):
    save_file({key: t.contiguous() for key, t in tensors.items()}, folder / name, metadata)
    return folder / name


@pytest.mark.parametrize(
    ("name", "checkpoint"),
    [
        ("bagel", "bagel/checkpoint/ema.safetensors"),
        ("omnigen", "omnigen/original/model.safetensors"),
    ],
)
def test_a_lora_on_every_layer_of_the_blocks_equals_its_merged_weights(
    name, checkpoint, request, tmp_path
):
    recipe = request.getfixturevalue(f"tiny_{name}") | {"image": Image.radial_gradient("L")}
    recipe |= {"max_input_size": 32}
    file = (
        shutil.copytree((BUNDLED / checkpoint).parent, tmp_path / "merged") / Path(checkpoint).name
    )
    weights = {key: t.float() for key, t in load_file(file).items()}
    lora = {}
    torch.manual_seed(0)
    for key, weight in weights.items():
        if weight.ndim == 2 and key.startswith(("llm.layers.", "language_model.model.layers.")):
            matrices = pair(key.removesuffix(".weight"), *weight.shape, rank=1 + len(key) % 3)
            lora |= matrices
            weights[key] = weight + product(matrices)
    file.unlink()
    save_file(weights, file)

    merged = picture(recipe, model=pipelines.add_model(file.parent))
    assert_close(picture(recipe, saved(lora, tmp_path)), merged, 1)
    assert merged != picture(recipe)


def write_loras(name, folder, alpha=40):
    """One LoRA in each naming -> their paths, and the pipeline with it merged at half its scale."""
    pipe = tiny_pipelines.build(name)
    config = peft.LoraConfig(
        r=2, lora_alpha=alpha, target_modules=["to_q", "to_v"], init_lora_weights=False
    )
    adapted = peft.get_peft_model(pipe.transformer, config)
    adapted.save_pretrained(folder / "peft")
    weights = {
        key.removeprefix("base_model.model."): tensor
        for key, tensor in load_file(folder / "peft" / "adapter_model.safetensors").items()
    }
    type(pipe).save_lora_weights(
        folder,
        transformer_lora_layers=weights,
        transformer_lora_adapter_metadata=config.to_dict(),
        weight_name="diffusers.safetensors",
    )
    kohya = {}
    for key, tensor in weights.items():
        layer, matrix, _ = key.rsplit(".", 2)
        prefix = "lora_transformer_" + layer.replace(".", "_")
        kohya[f"{prefix}.lora_{'down' if matrix == 'lora_A' else 'up'}.weight"] = tensor
        kohya[f"{prefix}.alpha"] = torch.tensor(float(alpha))
    save_file(kohya, folder / "kohya.safetensors")

    for module in adapted.modules():
        if isinstance(module, peft.tuners.lora.LoraLayer):
            module.scale_layer(0.5)
    pipe.transformer = adapted.merge_and_unload()
    return [folder / each for each in ("peft", "diffusers.safetensors", "kohya.safetensors")], pipe


@pytest.mark.parametrize("name", ["flux1", "sd3", "qwen-image", "z-image", "sana"])
def test_each_naming_on_a_pipeline_equals_pefts_merge(name, tiny_pipeline, tmp_path):
    recipe = tiny_pipeline(name) | {"steps": 1}
    paths, merged_pipe = write_loras(name, tmp_path)
    merged_pipe.save_pretrained(tmp_path / "merged")
    merged = picture(recipe, model=pipelines.add_model(tmp_path / "merged"))
    plain = picture(recipe)
    with pytest.raises(AssertionError):
        assert_close(plain, merged, 1)
    for path in paths:
        assert_close(picture(recipe, path, lora_scale=0.5), merged, 1)
    assert picture(recipe) == plain


def with_a_text_encoders_layer():
    lora = {}
    for layer, width in {
        "transformer.transformer_blocks.0.attn.to_q": 32,
        "text_encoder.text_model.encoder.layers.0.self_attn.v_proj": 8,
    }.items():
        lora[f"{layer}.lora_A.weight"] = torch.randn(2, width)
        lora[f"{layer}.lora_B.weight"] = torch.randn(width, 2)
    return lora


def in_kohyas_names_for_the_original_code():
    layer = "lora_unet_double_blocks_0_img_attn_proj"
    return {
        f"{layer}.lora_down.weight": torch.randn(2, 32),
        f"{layer}.lora_up.weight": torch.randn(32, 2),
        f"{layer}.alpha": torch.tensor(1.0),
    }


@pytest.mark.parametrize(
    "make", [with_a_text_encoders_layer, in_kohyas_names_for_the_original_code]
)
def test_a_file_gives_the_picture_of_the_pipelines_own_loader(
    make, tiny_pipeline, tmp_path, transfer
):
    recipe = tiny_pipeline("flux1")
    torch.manual_seed(0)
    path = tmp_path / "both.safetensors"
    save_file(make(), path)

    pipe = tiny_pipelines.build("flux1")
    pipe.load_lora_weights(str(path), adapter_name="both")
    pipe.set_adapters("both", 0.7)
    generator = torch.Generator().manual_seed(1)
    expected = pipe("a red cat", width=8, height=16, num_inference_steps=3, generator=generator)
    plain = picture(recipe)
    assert picture(recipe, path, lora_scale=0.7) == expected.images[0] != plain
    assert picture(recipe, path, lora_scale=0.7, offload_model=True) == expected.images[0]
    assert picture(recipe, offload_model=True) == picture(recipe) == plain


def test_another_models_lora_is_refused_and_leaves_the_pipeline_as_it_was(tiny_pipeline, tmp_path):
    recipe = tiny_pipeline("flux1")
    plain = picture(recipe)
    (narrower, *_), _ = write_loras("sd3", tmp_path)
    for path in (narrower, SAMPLES / "lora-two-files", SAMPLES / "style-kohya.safetensors"):
        with pytest.raises(CheckpointError, match="does not fit"):
            picture(recipe, path)
    assert picture(recipe) == plain


def test_what_is_no_lora_is_named(tiny_omnigen, tmp_path):
    several = shutil.copytree(SAMPLES / "lora-two-files", tmp_path / "several")
    (several / "adapter_model.safetensors").rename(several / "epoch-1.safetensors")
    (tmp_path / "old.ckpt").write_bytes(b"a pickle")
    refusals = {
        several: "Give the path of one of epoch-1.safetensors, epoch-2.safetensors",
        tmp_path / "old.ckpt": "old.ckpt is not a .safetensors file",
        BUNDLED / "omnigen/original/model.safetensors": "model.safetensors is not a LoRA",
    }
    for path, message in refusals.items():
        with pytest.raises(InputError, match=message):
            pipelines.add_lora(path)
    with pytest.raises(InputError, match="is a LoRA, not a model"):
        pipelines.add_model(SAMPLES / "style-kohya.safetensors")

    dora = load_file(SAMPLES / "style-kohya.safetensors") | {
        "lora_unet_x.dora_scale": torch.ones(1)
    }
    save_file(dora, tmp_path / "dora.safetensors")
    with pytest.raises(CheckpointError, match="is a DoRA"):
        picture(tiny_omnigen, tmp_path / "dora.safetensors")


def test_serve_tells_a_single_file_from_a_model():
    name = registry.add_model_or_lora(str(SAMPLES / "style-kohya.safetensors"))
    assert registry.lora_names() == [name] == ["style-kohya"]


def test_one_file_of_a_repository(hub, tiny_omnigen):
    from_hub = picture(tiny_omnigen, "someone/lora/adapter_model.safetensors")
    assert from_hub == picture(tiny_omnigen, BUNDLED / "omnigen/lora")


def changes(pipe, path):
    """What a LoRA adds to each layer's weight, by the layer's name in the pipeline."""
    names = {
        layer: f"{component}.{name}"
        for component, network in pipe.components.items()
        if isinstance(network, torch.nn.Module)
        for name, layer in network.named_modules()
    }
    placed = lora_targets.place_layers(read_lora({"weights": path}), pipe, pipe.transformer)
    return {names[layer]: part.up @ part.down for layer, part in placed.items()}


def assert_same_changes(found, expected):
    assert found.keys() == expected.keys()
    for name, change in found.items():
        assert_close(change, expected[name], 1e-6)


def in_blocks(prefix, count, layers):
    return {f"{prefix}.{i}.{name}": size for i in range(count) for name, size in layers.items()}


def for_each(streams, layers):
    return {name.format(each): size for each in streams for name, size in layers.items()}


# The tiny models' linear layers as their original code names them, with their rows and columns.
ORIGINAL_LAYERS = {
    "klein": {
        **in_blocks(
            "double_blocks",
            2,
            for_each(
                ("img", "txt"),
                {
                    "{}_attn.qkv": (96, 32),
                    "{}_attn.proj": (32, 32),
                    "{}_mlp.0": (192, 32),
                    "{}_mlp.2": (32, 96),
                },
            ),
        ),
        **in_blocks("single_blocks", 2, {"linear1": (288, 32), "linear2": (32, 128)}),
        **for_each(("img", "txt"), {"double_stream_modulation_{}.lin": (192, 32)}),
        "single_stream_modulation.lin": (96, 32),
        "img_in": (32, 4),
        "txt_in": (32, 24),
        "time_in.in_layer": (32, 256),
        "time_in.out_layer": (32, 32),
        "final_layer.linear": (4, 32),
        "final_layer.adaLN_modulation.1": (64, 32),
    },
    "z-image": {
        **for_each(
            ("layers.1", "noise_refiner.0", "context_refiner.0"),
            {
                "{}.attention.qkv": (96, 32),
                "{}.attention.out": (32, 32),
                "{}.feed_forward.w1": (85, 32),
            },
        ),
        "x_embedder": (32, 16),
        "final_layer.linear": (16, 32),
        "final_layer.adaLN_modulation.1": (32, 32),
    },
}
CHECKPOINT_CONVERTERS = {
    "klein": single_file_utils.convert_flux2_transformer_checkpoint_to_diffusers,
    "z-image": single_file_utils.convert_z_image_transformer_checkpoint_to_diffusers,
}
NAMINGS = {
    "ai-toolkit": lambda name: (f"diffusion_model.{name}", "lora_A", "lora_B"),
    "comfyui": lambda name: (f"diffusion_model.{name}", "lora_down", "lora_up"),
    "kohya": lambda name: ("lora_unet_" + name.replace(".", "_"), "lora_down", "lora_up"),
    "peft": lambda name: (f"base_model.model.{name}", "lora_A.default", "lora_B.default"),
    "bare": lambda name: (name, "lora.down", "lora.up"),
}


@pytest.mark.parametrize("model", ORIGINAL_LAYERS)
def test_original_names_go_where_diffusers_puts_a_checkpoints_weights(model, tmp_path):
    pipe = tiny_pipelines.build(model)
    for naming in NAMINGS.values():
        lora = {}
        checkpoint = {}
        for number, (name, size) in enumerate(ORIGINAL_LAYERS[model].items(), start=1):
            layer, down, up = naming(name)
            matrices = pair(layer, *size, down=down, up=up)
            lora |= matrices | {f"{layer}.alpha": torch.tensor(number / 8)}
            checkpoint[f"{name}.weight"] = number / 16 * product(matrices)
        expected = {
            f"transformer.{key.removesuffix('.weight')}": change
            for key, change in CHECKPOINT_CONVERTERS[model](checkpoint).items()
        }
        assert_same_changes(changes(pipe, saved(lora, tmp_path)), expected)


def test_kohyas_names_for_flux1_go_where_diffusers_puts_them_at_full_size(tmp_path):
    with torch.device("meta"):
        transformer = diffusers.FluxTransformer2DModel(
            num_layers=1, num_single_layers=1, guidance_embeds=True
        )
    pipe = SimpleNamespace(transformer=transformer, components={"transformer": transformer})
    width = 3072
    double = {"attn_qkv": (3, 1), "attn_proj": (1, 1), "mlp_0": (4, 1), "mlp_2": (1, 4)}
    widths = {
        f"double_blocks_0_{stream}_{name}": size
        for stream in ("img", "txt")
        for name, size in (double | {"mod_lin": (6, 1)}).items()
    }
    single = {"linear1": (7, 1), "linear2": (1, 5), "modulation_lin": (3, 1)}
    widths |= for_each(["single_blocks_0"], {"{}_" + name: size for name, size in single.items()})
    widths |= for_each(("time", "vector", "guidance"), {"{}_in_out_layer": (1, 1)})
    widths["final_layer_adaLN_modulation_1"] = (2, 1)
    sizes = {name: (rows * width, columns * width) for name, (rows, columns) in widths.items()}
    inputs = {"img_in": 64, "txt_in": 4096, "vector_in_in_layer": 768}
    inputs |= for_each(("time", "guidance"), {"{}_in_in_layer": 256})
    sizes |= {name: (width, columns) for name, columns in inputs.items()}
    sizes["final_layer_linear"] = (64, width)
    lora = {}
    for name, size in sizes.items():
        lora |= pair(f"lora_unet_{name}", *size, rank=1, down="lora_down", up="lora_up")

    read = read_lora({"weights": saved(lora, tmp_path)})
    placed = lora_targets.place_layers(read, pipe, transformer)
    expected = diffusers.FluxPipeline.lora_state_dict(lora)
    expected = {key.removeprefix("transformer."): tensor for key, tensor in expected.items()}
    for name, layer in transformer.named_modules():
        if isinstance(layer, torch.nn.Linear):
            assert torch.equal(placed[layer].down, expected[f"{name}.lora_A.weight"]), name
            assert torch.equal(placed[layer].up, expected[f"{name}.lora_B.weight"]), name


def test_names_that_only_diffusers_knows_are_placed_by_its_converter(monkeypatch, tmp_path):
    pipe = tiny_pipelines.build("klein")
    lora = pair("diffusion_model.double_blocks.1.txt_attn.qkv", 96, 32)
    lora |= pair("diffusion_model.single_blocks.0.linear2", 32, 128)
    expected = changes(pipe, saved(lora, tmp_path))
    monkeypatch.setattr(lora_targets, "diffusers_names", lambda name: [])
    assert_same_changes(changes(pipe, saved(lora, tmp_path)), expected)

    # Its converter leaves this layer under a name that the model does not have.
    fused = saved(pair("diffusion_model.layers.0.attention.qkv", 96, 32), tmp_path)
    with pytest.raises(CheckpointError, match=r"no layer for: .*layers\.0\.attention\.qkv"):
        changes(tiny_pipelines.build("z-image"), fused)


def test_a_layer_that_is_there_both_fused_and_split_acts_once(tmp_path):
    attention = "diffusion_model.layers.0.attention"
    lora = pair(f"{attention}.qkv", 96, 32, down="lora.down", up="lora.up")
    down, up = lora.values()
    expected = {}
    for name, rows in zip("qkv", up.chunk(3), strict=True):
        lora[f"{attention}.to.{name}.lora.down.weight"] = down.clone()
        lora[f"{attention}.to.{name}.lora.up.weight"] = rows.clone()
        lora[f"{attention}.to_{name}.alpha"] = torch.tensor(1.0)
        expected[f"transformer.layers.0.attention.to_{name}"] = rows @ down / 2
    assert_same_changes(changes(tiny_pipelines.build("z-image"), saved(lora, tmp_path)), expected)


T5_QUERY = "encoder.block.0.layer.0.SelfAttention.q"
CLIP_MLP = "encoder.layers.1.mlp.fc1"


@pytest.mark.parametrize(
    ("model", "targets"),
    [
        (
            "flux1",
            {
                "lora_te1_text_model_encoder_layers_1_mlp_fc1": f"text_encoder.{CLIP_MLP}",
                "lora_te3_" + T5_QUERY.replace(".", "_"): f"text_encoder_2.{T5_QUERY}",
                "lora_unet_transformer_blocks_1_attn_to_k_": "transformer_blocks.1.attn.to_k",
                "double_blocks.0.processor.proj_lora2": "transformer_blocks.0.attn.to_add_out",
                "transformer._orig_mod.proj_out": "proj_out",
            },
        ),
        (
            "sd3",
            {
                f"lora_te2.text_model.{CLIP_MLP}": f"text_encoder_2.text_model.{CLIP_MLP}",
                f"text_encoders.t5xxl.transformer.{T5_QUERY}": f"text_encoder_3.{T5_QUERY}",
                "lora_unet_joint_blocks_0_x_block_mlp_fc2": "transformer_blocks.0.ff.net.2",
            },
        ),
        ("z-image", {"lora_te_model_layers_0_mlp_up_proj": "text_encoder.layers.0.mlp.up_proj"}),
    ],
)
def test_a_file_may_mix_namings_and_networks(model, targets, tmp_path):
    pipe = tiny_pipelines.build(model)
    lora = {}
    expected = {}
    for name, target in targets.items():
        target = target if target.startswith("text_") else f"transformer.{target}"
        component, _, path = target.partition(".")
        size = pipe.components[component].get_submodule(path).weight.shape
        prefix = "" if "processor" in name else "lora_"
        matrices = pair(name, *size, down=f"{prefix}down", up=f"{prefix}up")
        lora |= matrices
        expected[target] = product(matrices)
    assert_same_changes(changes(pipe, saved(lora, tmp_path)), expected)


def test_each_network_has_its_own_alpha_in_diffusers_metadata(tmp_path):
    query = pair("transformer.transformer_blocks.0.attn.to_q", 32, 32)
    key = pair("transformer.transformer_blocks.0.attn.to_k", 32, 32)
    text = pair(f"text_encoder.{CLIP_MLP}", 8, 8, rank=4)
    settings = {
        "transformer.lora_alpha": 6,
        "transformer.alpha_pattern": {"^transformer_blocks.0.attn.to_k": 1},
        "text_encoder.lora_alpha": 8,
        "text_encoder.use_rslora": True,
    }
    path = saved(query | key | text, tmp_path, lora_adapter_metadata=json.dumps(settings))
    expected = {
        "transformer.transformer_blocks.0.attn.to_q": 3 * product(query),
        "transformer.transformer_blocks.0.attn.to_k": product(key) / 2,
        f"text_encoder.{CLIP_MLP}": 4 * product(text),
    }
    assert_same_changes(changes(tiny_pipelines.build("flux1"), path), expected)


@torch.no_grad()
def test_biases_convolutions_and_embeddings_equal_their_merged_weights(tmp_path):
    pipe = tiny_pipelines.build("sd3")
    positions = "text_model.embeddings.position_embedding"
    cases = {
        "transformer.proj_out": (pipe.transformer.proj_out, torch.randn(3, 16)),
        "transformer.pos_embed.proj": (pipe.transformer.pos_embed.proj, torch.randn(1, 4, 4, 4)),
        f"text_encoder.{positions}": (pipe.text_encoder.get_submodule(positions), torch.arange(3)),
    }
    for name, (layer, x) in cases.items():
        matrices = pair(name, *layer.weight.flatten(1).shape)
        lora = matrices | {f"{name}.alpha": torch.tensor(4), "norm.diff": torch.zeros(3)}
        merged = {"weight": layer.weight + product(matrices).view_as(layer.weight)}
        if hasattr(layer, "bias"):
            inner, outer = torch.randn(2, len(layer.bias))
            lora |= {f"{name}.lora_B.bias": inner.clone(), f"{name}.diff_b": outer.clone()}
            merged["bias"] = layer.bias + inner + outer / 2
        plain = layer(x)
        with apply_lora(PipelineModel(pipe), {"weights": saved(lora, tmp_path)}, scale=0.5):
            adapted = layer(x)
        assert_close(adapted, torch.func.functional_call(layer, merged, x), 1e-5)
        assert torch.equal(layer(x), plain)


ONE = torch.ones(1)
FITTING = {
    "z-image": "layers.0.attention.to_q",
    "omnigen": "llm.layers.0.self_attn.o_proj",
}


@pytest.mark.parametrize("model", FITTING)
def test_a_file_of_which_any_part_cannot_be_applied_is_refused_by_name(
    model, tiny_pipeline, tiny_omnigen, tmp_path
):
    recipe = tiny_omnigen if model == "omnigen" else tiny_pipeline(model)
    layer = FITTING[model]
    rows = columns = 32
    if model == "omnigen":
        weights = load_file(BUNDLED / "omnigen/original/model.safetensors")
        rows, columns = weights[f"{layer}.weight"].shape
    other = layer.replace(".0.", ".1.")
    beyond = layer.replace(".0.", ".9.")
    extras = {
        f"for: {beyond}": pair(beyond, rows, columns),
        "for: lora_te2_": pair(f"lora_te2_{other}", rows, columns),
        f"for another model: {other}": pair(other, rows + 1, columns),
        f"{other}.lora_A.weight": {f"{other}.lora_A.weight": torch.ones(2, columns)},
        f"{other}.alpha": pair(other, rows, columns) | {f"{other}.alpha": torch.ones(2)},
        f"{other}.lora_B.weight": pair(other, rows, columns, rank=0),
        f"{layer}.lora_A.": pair(layer, rows, columns, down="lora_A.two", up="lora_B.two"),
        f"{layer}.lora_mid.weight": {f"{layer}.lora_mid.weight": ONE},
        "norm.diff": {"norm.diff": ONE},
        "norm.diff_b": {"norm.diff_b": ONE},
        "norm.weight": {"norm.weight": ONE},
        "is a LoHa": {f"{other}.hada_w1_a": ONE},
        "is a DoRA": {f"{layer}.lora_magnitude_vector": ONE},
    }
    if model == "omnigen":
        extras["biases it cannot change"] = {f"{layer}.diff_b": torch.ones(rows)}
    else:
        extras["several names"] = pair("layers.0.attention.qkv", 96, 32)
    for number, (message, extra) in enumerate(extras.items()):
        path = saved(pair(layer, rows, columns) | extra, tmp_path, f"{number}.safetensors")
        with pytest.raises(CheckpointError, match=re.escape(message)):
            picture(recipe, path)
    with pytest.raises(CheckpointError, match="is a LoKr"):
        picture(recipe, saved({f"{layer}.lokr_w1": ONE}, tmp_path))


def test_a_peft_folders_settings_hold_whatever_its_keys_begin_with(tmp_path):
    matrices = pair("transformer.proj_out", 16, 32)
    config = tmp_path / "adapter_config.json"
    files = {"weights": saved(matrices, tmp_path, "adapter_model.safetensors"), "config": config}
    config.write_text(json.dumps({"lora_alpha": 8}))
    (layer,) = read_lora(files).layers
    assert_close(layer.up @ layer.down, 4 * product(matrices), 1e-6)

    config.write_text(json.dumps({"lora_alpha": 8, "init_lora_weights": "pissa"}))
    with pytest.raises(CheckpointError, match="weights that pissa had changed"):
        read_lora(files)
