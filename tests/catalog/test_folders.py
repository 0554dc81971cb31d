"""Published models from folders, in the wrappers that their files may have."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import pipelines
from pipelines import CheckpointError, InputError
from pipelines.catalog import registry
from pipelines.flow.families.omnigen import releases as omnigen
from pipelines.speech.families.cosyvoice.checkpoint import load_vocoder
from tests import stand_in
from tests.support import BUNDLED, run

GPT = "c2i_B_256.pt"


@pytest.fixture
def weights(repositories):
    return torch.load(repositories / "FoundationVision/LlamaGen" / GPT, weights_only=False)["model"]


@pytest.fixture
def draw(repositories, tmp_path):
    def draw(content, name="mine", **options):
        stand_in.save(None, tmp_path / name / GPT)
        torch.save(content, tmp_path / name / GPT, **options)
        shutil.copy(repositories / "FoundationVision/LlamaGen/vq_ds16_c2i.pt", tmp_path / name)
        model = pipelines.add_model(tmp_path / name)
        return run({"kind": "tokens", "model": model, "class": 1, "seed": 1}).tokens

    return draw


def test_every_wrapper_gives_the_same_tokens(draw, weights):
    expected = draw(weights)
    for wrapper in ("model", "module", "state_dict"):
        assert draw({wrapper: weights | {"freqs_cis": torch.ones(2)}}, wrapper) == expected
    assert draw(weights, "legacy", _use_new_zipfile_serialization=False) == expected


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"layers.0.feed_forward.w3.weight": None}, "lacks layers.0.feed_forward.w3.weight"),
        ({"tok_embeddings.weight": None}, "lacks tok_embeddings.weight"),
        ({"layers.0.attention.bias": torch.ones(1)}, "unexpected layers.0.attention.bias"),
        ({"layers.0.attention.wqkv.weight": torch.ones(3)}, "shape for layers.0.attention.wqkv"),
    ],
)
def test_a_wrong_key_is_named_as_the_file_names_it(draw, weights, change, message):
    with pytest.raises(CheckpointError, match=f"{GPT} .*{message}"):
        draw({key: tensor for key, tensor in (weights | change).items() if tensor is not None})


def test_a_pickle_that_would_run_code_is_refused(draw, weights, tmp_path):
    class Touches:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    with pytest.raises(CheckpointError, match="not plain data"):
        draw({"model": weights, "args": Touches()})
    assert not (tmp_path / "ran").exists()


def test_one_model_among_several_is_chosen_by_its_file(repositories):
    folder = repositories / "FoundationVision/LlamaGen"
    with pytest.raises(InputError, match=f"several models.*{GPT}"):
        pipelines.add_model(folder)
    assert pipelines.add_model(folder / "c2i_L_384.pt") == "c2i_L_384"
    assert pipelines.TokensRecipe(model="c2i_L_384", class_=1).entry.family.grid == 24


def test_a_folder_may_have_its_models_name(tmp_path):
    folder = shutil.copytree(BUNDLED / "omnigen/original", tmp_path / "omnigen-v1")
    assert pipelines.add_model(folder) == "omnigen-v1-local"


@pytest.mark.parametrize(
    ("release", "layout"), [("omnigen-v1", "original"), ("omnigen-v1-diffusers", "diffusers")]
)
def test_listing_a_fine_tune_does_not_change_how_folders_are_recognised(
    release, layout, monkeypatch
):
    original = registry.find_model("flow", release)
    files = {part: replace(file, repo="someone/tuned") for part, file in original.files.items()}
    fine_tune = replace(original, name="tuned", files=files, defaults={"steps": 7})
    monkeypatch.setattr(omnigen, "RELEASES", [fine_tune, *omnigen.RELEASES])
    monkeypatch.setitem(registry._models, fine_tune.name, fine_tune)
    assert pipelines.add_model("someone/tuned") == "tuned"

    folder = BUNDLED / "omnigen" / layout
    entry = registry.find_model("flow", pipelines.add_model(folder))
    assert entry.files["weights"] == folder / original.files["weights"].path
    assert entry.defaults == original.defaults


def test_a_missing_file_is_named(repositories, tmp_path):
    folder = shutil.copytree(repositories / stand_in.COSYVOICE, tmp_path / "voice")
    (folder / "campplus.onnx").unlink()
    with pytest.raises(InputError, match=r"lacks the file campplus\.onnx"):
        pipelines.add_model(folder)


def test_an_omnigen_fine_tune_gets_the_published_vae(hub, tiny_omnigen, tmp_path):
    source = BUNDLED / "omnigen/original"
    skipped = shutil.ignore_patterns("vae", "*.safetensors")
    folder = shutil.copytree(source, tmp_path / "tuned", ignore=skipped)
    torch.save(load_file(source / "model.safetensors"), folder / "model.pt")
    assert run(tiny_omnigen, model=pipelines.add_model(folder)).images == run(tiny_omnigen).images
    assert {name.split("/")[2] for name in hub.sent} == {"vae"}


def test_weight_norm_under_its_older_names(repositories, tmp_path):
    path = repositories / stand_in.COSYVOICE / "hift.pt"
    older = {
        "generator." + key.replace("parametrizations.weight.original", "weight_#"): tensor
        for key, tensor in torch.load(path).items()
    }
    older = {key.replace("#0", "g").replace("#1", "v"): tensor for key, tensor in older.items()}
    torch.save(older, tmp_path / "hift.pt")
    found, expected = (load_vocoder(file).state_dict() for file in (tmp_path / "hift.pt", path))
    torch.testing.assert_close(found, expected, rtol=0, atol=0)
