"""What the TeaCache tab opens on: the calibration that comes with a model, and pictures of it."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from PIL import Image

from components.live.results import ResultCache, recipe_key
from pipelines import FlowRecipe
from pipelines.core.entry import ModelEntry
from pipelines.tools.calibration.quality import psnr
from pipelines.tools.calibration.report import Report

PROMPTS = ("a rocket above a house on a blue background", "a big owl on a purple background")


def read_report(entry: ModelEntry) -> Report | None:
    """Return the report in a built-in model's own profile. None for any other model."""
    if not (entry.built_in and entry.profile):
        return None
    return Report.from_dict(json.loads(entry.profile.read_bytes()))


def sample_recipes(report: Report | None) -> list[FlowRecipe]:
    """Return three runs of each prompt: with all steps, with the cache, and with fewer steps."""
    best = report.recommended if report else None
    if report is None or best is None or best.threshold is None:
        return []
    variants: list[dict[str, Any]] = [
        {"steps": report.steps},
        {"steps": report.steps, "teacache": best.threshold},
        {"steps": round(report.comparison_with(best).fewer_steps.computed)},
    ]
    return [
        FlowRecipe(model=report.profile.model, prompt=prompt, seed=1, **variant)
        for prompt in PROMPTS
        for variant in variants
    ]


def finished_samples(
    recipes: Sequence[FlowRecipe], results: ResultCache
) -> list[tuple[FlowRecipe, Path]]:
    """Return the recipes that have been made so far, each with its picture."""
    made = []
    for recipe in recipes:
        cached = results.get(recipe_key(recipe))
        if cached is None:
            break
        made.append((recipe, cached.saved.files[0]))
    return made


def captioned_pictures(samples: Sequence[tuple[FlowRecipe, Path]]) -> list[tuple[Image.Image, str]]:
    """Return each sample's picture, with how close it is to that of all steps."""
    pictures = []
    references: dict[str, Image.Image] = {}
    for recipe, path in samples:
        with Image.open(path) as file:
            image = file.convert("RGB")
        reference = references.setdefault(recipe.prompt, image)
        name = "Cached" if recipe.teacache else f"{recipe.steps} steps"
        closeness = f"{name}: {psnr(reference, image):.0f} dB"
        pictures.append((image, f"All {name}" if image is reference else closeness))
    return pictures
