"""BAGEL's guidance branches, and the steps that run them.

| Here | Upstream | Its context |
|---|---|---|
| prompt | cond | the input images, and then the prompt |
| images, or with none negative | no_text | the input images alone, or nothing at all |
| text | no_image | the prompt alone |
"""

from pipelines.core.traces import BranchName
from pipelines.flow.settings import FlowSettings


def without_text(settings: FlowSettings) -> BranchName:
    """Return the name of the branch that lacks the prompt."""
    return "images" if settings.image else "negative"


def guided_branches(settings: FlowSettings) -> list[BranchName]:
    """Return the branches that a guided step runs, with the prompt's first."""
    if settings.has_plain_cfg and settings.cfg <= 1:  # which turns image guidance off too
        return ["prompt"]
    # With no input image, the prompt alone is the prompt's branch again, and need not run twice.
    runs_text_alone = settings.image and settings.image_cfg > 1
    names: list[BranchName] = ["prompt", without_text(settings)]
    return [*names, "text"] if runs_text_alone else names


def is_guided(settings: FlowSettings, time: float) -> bool:
    """Whether any branch but the prompt's runs at this time."""
    return len(guided_branches(settings)) > 1 and settings.guides_at(time)
