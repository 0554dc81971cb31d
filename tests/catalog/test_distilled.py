"""A diffusers folder gets the defaults of the checkpoint in it, however that can be told."""

import json
import shutil

import pytest

import pipelines
from pipelines import FlowRecipe
from tests.support import entry_of

SD3 = (28, 7)
SD3_TURBO = (4, 1)
SNAPSHOT = "models--stabilityai--stable-diffusion-3.5-large-turbo/snapshots/ec07796"


def defaults_of(source):
    recipe = FlowRecipe(model=pipelines.add_model(source), prompt="a cat")
    return recipe.steps, recipe.cfg


def change_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_bytes()) | changes))


@pytest.mark.parametrize(
    ("name", "path", "expected"),
    [
        ("schnell", "mine", (4, 1)),
        ("schnell", "OpenFLUX.1", (28, 1)),
        ("flux1", "mine", (28, 3.5)),
        ("flux1", "Hyper-FLUX.1-dev-8steps", (8, 3.5)),  # its network takes the scale as an input
        ("klein-distilled", "mine", (4, 1)),
        ("klein", "FLUX.2-klein-base-4B", (50, 4)),
        ("z-image", "Z-Image-Turbo", (8, 0)),
        ("z-image", "zimageturbo_v2", (8, 0)),
        ("z-image", "Z-Image-De-Turbo", (50, 5)),
        ("sd3", "stable-diffusion-3.5-large-turbo", SD3_TURBO),
        ("sd3", SNAPSHOT, SD3_TURBO),
        ("sd3", "turbo/mine", SD3),
        ("sd3", "turbocharged-cars", SD3),
        ("sd3", "mine-8-steps", SD3),
        ("qwen-image", "Qwen-Image-Lightning-4steps-V2.0", (4, 1)),
        ("qwen-image", "Qwen-Image", (50, 4)),
    ],
)
def test_a_folder_is_told_by_its_files_or_its_name(name, path, expected, pipeline_folder, tmp_path):
    assert defaults_of(shutil.copytree(pipeline_folder(name), tmp_path / path)) == expected


@pytest.mark.parametrize(("shift", "expected"), [(3.0, (8, 0)), (6.0, (50, 5))])
def test_a_renamed_z_image_is_told_by_its_schedule(shift, expected, pipeline_folder, tmp_path):
    folder = shutil.copytree(pipeline_folder("z-image"), tmp_path / "z-image")
    published = dict(dim=3840, n_heads=30, n_kv_heads=30, axes_dims=[32, 48, 48])
    change_json(folder / "transformer/config.json", **published)
    change_json(folder / "scheduler/scheduler_config.json", shift=shift)
    assert defaults_of(folder) == expected


@pytest.mark.parametrize(
    ("file", "content", "expected"),
    [
        ("model_index.json", "stabilityai/stable-diffusion-3.5-large-turbo", SD3_TURBO),
        ("model_index.json", "turbo-lab/stable-diffusion-3.5-large", SD3),
        ("transformer/config.json", f"C:/hub/{SNAPSHOT}/transformer".replace("/", "\\"), SD3_TURBO),
        ("README.md", "---\nlicense: other\n---\n\n# Stable Diffusion 3.5 Large Turbo", SD3_TURBO),
        ("README.md", "---\r\nbase_model:\r\n- a/sd3.5-large-turbo\r\n---\r\n", SD3_TURBO),
        ("README.md", "# Stable Diffusion 3.5 Large\n\n# See also Turbo", SD3),
        ("README.md", "---\nbase_model: {turbo: 1}\n---", SD3),
    ],
)
def test_a_renamed_folder_is_told_by_its_origin(file, content, expected, pipeline_folder, tmp_path):
    folder = shutil.copytree(pipeline_folder("sd3"), tmp_path / "mine")
    if file == "README.md":
        (folder / file).write_bytes(content.encode())
    else:
        change_json(folder / file, _name_or_path=content)
    assert defaults_of(folder) == expected


def test_a_hub_id_is_told_by_its_name(hub, pipeline_folder, tmp_path, monkeypatch):
    monkeypatch.setattr(hub, "root", tmp_path / "hub")
    for repository, expected in {"ann/sd3-turbo": SD3_TURBO, "turbo/sd3": SD3}.items():
        shutil.copytree(pipeline_folder("sd3"), hub.root / repository)
        assert defaults_of(repository) == expected


def test_a_stored_recipe_keeps_its_own_steps_and_guidance(pipeline_folder, tmp_path, triptych):
    folder = shutil.copytree(pipeline_folder("sd3"), tmp_path / "sd3-turbo")
    line = f"flow cat --model {folder} --width 8 --height 8 --steps 28 --cfg 7 --json -o a.png"
    link = json.loads(triptych(line)[1])["link"]
    for source in ("a.png", link):
        recipe = pipelines.open_recipe(source)
        assert (recipe.steps, recipe.cfg) == SD3


@pytest.mark.parametrize(
    ("name", "precision"),
    [
        ("Sana_1600M_1024px_diffusers", "float16"),
        ("Sana_600M_512px_diffusers", "float16"),
        ("Sana_1600M_1024px_MultiLing_diffusers", "float16"),
        ("Sana_1600M_1024px_BF16_diffusers", None),
        ("SANA1.5_1.6B_1024px_diffusers", None),
    ],
)
def test_a_sana_in_float32_is_told_by_its_name(name, precision, pipeline_folder, tmp_path):
    folder = shutil.copytree(pipeline_folder("sana"), tmp_path / name)
    assert entry_of(folder).auto_precision == precision
