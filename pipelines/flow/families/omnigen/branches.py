"""OmniGen's guidance branches: which of them run, and the weight of each in plain CFG."""

from pipelines.core.traces import BranchName
from pipelines.flow.settings import FlowSettings

BRANCH_NAMES: tuple[BranchName, ...] = ("prompt", "negative", "images")  # in a batch's order


def cfg_weights(cfg: float, image_cfg: float | None) -> dict[BranchName, float]:
    """Return the weight of each branch that has one in plain CFG. They add up to 1.

    Without input images, the guided velocity is
        negative + cfg * (prompt - negative)
    With them, it is
        negative + image_cfg * (images - negative) + cfg * (prompt - images)
    """
    weights: dict[BranchName, float] = {"prompt": cfg, "negative": 1 - cfg}
    if image_cfg is not None:
        weights |= {"negative": 1 - image_cfg, "images": image_cfg - cfg}
    return {name: weight for name, weight in weights.items() if weight}


def branch_weights(settings: FlowSettings) -> dict[BranchName, float]:
    """Return `cfg_weights` for a recipe."""
    return cfg_weights(settings.cfg, settings.image_cfg if settings.image else None)


def guided_branches(settings: FlowSettings) -> list[BranchName]:
    """Return the branches that a guided step runs. In plain CFG, one with no weight does not."""
    needed = set(branch_weights(settings))
    if not settings.has_plain_cfg:
        needed |= {"prompt", "images" if settings.image else "negative"}
    if not settings.guides_every_step:
        needed.add("prompt")
    return [name for name in BRANCH_NAMES if name in needed]


def group_branches(settings: FlowSettings) -> list[tuple[BranchName, ...]]:
    """Return the branches of each forward pass in a guided step."""
    names = guided_branches(settings)
    if settings.separate_cfg:
        return [(name,) for name in names]
    if settings.guides_every_step or len(names) == 1:
        return [tuple(names)]
    prompt, *others = names  # outside the interval, the prompt's pass runs alone
    return [(prompt,), tuple(others)]
