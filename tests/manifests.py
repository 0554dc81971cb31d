"""The keys and shapes of the published files, from the reference sets' `published.json`."""

import json
import re

from tests.support import BUNDLED

OMNIGEN, LLAMAGEN, SPEECH = (
    json.loads((BUNDLED / name / "published.json").read_bytes())
    for name in ("omnigen", "llamagen", "speech")
)
BAGEL = json.loads((BUNDLED / "bagel" / "keys.json").read_bytes())
RELEASES = {release["file"]: release for release in LLAMAGEN["checkpoints"]}
COSYVOICE_PARTS = {"weights": "llm.pt", "flow": "flow.pt", "vocoder": "hift.pt"}
CINEFORGE_PARTS = {"weights": "llm", "flow": "flow", "vocoder": "vocoder"}


def expand(shapes, layers):
    return {
        key.format(i=i): shape
        for key, shape in shapes.items()
        for i in range(layers if "{i}" in key else 1)
    }


def expand_braces(pattern):
    """Return the keys that a pattern such as "layers.{0..27}.norm{,_moe_gen}" stands for."""
    braces = re.search(r"\{(.*?)\}", pattern)
    if not braces:
        return [pattern]
    first, dots, last = braces[1].partition("..")
    choices = map(str, range(int(first), int(last) + 1)) if dots else braces[1].split(",")
    return [key for each in choices for key in expand_braces(pattern.replace(braces[0], each, 1))]


def bagel(file):
    patterns = BAGEL[file]["keys"].items()
    shapes = {key: shape for pattern, shape in patterns for key in expand_braces(pattern)}
    assert len(shapes) == BAGEL[file]["tensors"]
    return shapes


def llamagen(file, layers=None):
    manifest = LLAMAGEN["manifests"][RELEASES[file]["manifest"]]
    return expand(manifest["shapes"], layers or manifest.get("n_layer"))


def family_name(entry):
    """The name of the folder that holds a catalog entry's family."""
    return type(entry.family).__module__.split(".")[-2]


def of(entry):
    """For each of a catalog entry's parts that has a manifest."""
    if family_name(entry) == "bagel":
        return {"weights": bagel("ema"), "vae": bagel("ae")}
    if family_name(entry) == "llamagen":
        return {part: llamagen(entry.files[part].path) for part in ("weights", "vq")}
    if family_name(entry) == "omnigen":
        layouts = {"weights": omnigen_layout(entry), "vae": "vae"}
        return {part: OMNIGEN[name]["manifest"]["value"] for part, name in layouts.items()}
    parts = COSYVOICE_PARTS if entry.family.variant == "cosyvoice3" else CINEFORGE_PARTS
    found = {
        part: SPEECH[entry.family.variant]["manifests"][name]["value"]
        for part, name in parts.items()
    }
    return {
        part: expand(manifest["keys"], int(manifest.get("i", "0").split("..")[-1]) + 1)
        for part, manifest in found.items()
    }


def omnigen_layout(entry):
    return "diffusers" if entry.name.endswith("diffusers") else "original"


def configs(entry):
    if family_name(entry) == "bagel":
        return {"config": BAGEL["llm_config"]["value"], "vit_config": BAGEL["vit_config"]["value"]}
    if family_name(entry) == "omnigen":
        own = OMNIGEN[omnigen_layout(entry)]
        vae = OMNIGEN["vae"]["config"]["value"] | OMNIGEN["vae"]["config_rest"]["value"]
        return {
            "config": own.get("config", own.get("transformer_config"))["value"],
            "vae_config": vae,
        }
    return {"config": SPEECH["qwen_config"]["value"]} if entry.kind == "speech" else {}
