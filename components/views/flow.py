"""Inside a flow run: a film of its steps, and where each guidance branch heads at one of them.

Where a solver evaluates the velocity several times in a step, each evaluation can be selected.
"""

from typing import NamedTuple

import numpy as np
from PIL import Image

from components.views.inside import InsideView, Inspection
from components.views.rendering import render
from pipelines import FlowRecipe
from pipelines.core.traces import BranchName, FlowTrace
from pipelines.flow.family import family_of
from pipelines.flow.sketches import sketch_latents

FILM_FRAMES = 10
FRAME_SIDE = 64
FIRST_SELECTION = 0.35  # of the way through the steps, where the branches still disagree

FlowInspection = Inspection[FlowRecipe, FlowTrace]


class Prediction(NamedTuple):
    """The finished picture that one velocity is heading for."""

    title: str
    caption: str
    image: Image.Image | None  # None if its branch did not run in this step


class FlowInside(InsideView[FlowRecipe, FlowTrace]):
    """A step is selected."""

    def overview(self, inspection: FlowInspection) -> str:
        trace = inspection.trace
        step_count = len(trace.times)
        frame_count = min(FILM_FRAMES, step_count)
        steps = np.linspace(0, step_count - 1, frame_count).round().astype(int).tolist()
        frames = sketch_latents(inspection.recipe.entry, trace.noisy_latents[steps])
        for frame in frames:
            frame.thumbnail((FRAME_SIDE, FRAME_SIDE))
        return render(
            "flow",
            "overview",
            frames=dict(zip(steps, frames, strict=True)),
            step_count=step_count,
            unit="step" if len(set(trace.step_indices)) == step_count else "evaluation",
            skipped_steps=trace.skipped_steps,
            selected=_selected_step(inspection),
        )

    def detail(self, inspection: FlowInspection) -> str:
        recipe = inspection.recipe
        trace = inspection.trace
        step = _selected_step(inspection)
        ran = {
            name: by_step[step]
            for name, by_step in trace.branch_predictions.items()
            if not np.isnan(by_step[step]).any()
        }
        latents = [trace.noisy_latents[step], trace.predicted_latents[step], *ran.values()]
        noisy, guided, *branches = sketch_latents(recipe.entry, np.stack(latents))
        by_branch = dict(zip(ran, branches, strict=True))

        family = family_of(recipe.entry)
        predictions = [
            Prediction(*_describe_branch(name, recipe), by_branch.get(name))
            for name in family.branches(recipe)
        ]
        title = "Guided" if predictions else "Where it heads"
        caption = family.describe_guidance(recipe, trace.times[step])
        predictions.append(Prediction(title, caption, guided))
        solver_step = trace.step_indices[step]
        is_first_look = trace.step_indices.index(solver_step) == step
        return render(
            "flow",
            "detail",
            step=step,
            solver_step=solver_step,
            solver_step_count=trace.step_indices[-1] + 1,
            second_look=None if is_first_look else recipe.method("solver").name,
            time=trace.times[step],
            is_skipped=step in trace.skipped_steps,
            noisy=noisy,
            predictions=predictions,
            is_sketch=not family.has_exact_sketches,
            is_one_of_several=recipe.count > 1,
        )


def _selected_step(inspection: FlowInspection) -> int:
    step_count = len(inspection.trace.times)
    if inspection.selection is None:
        return int(FIRST_SELECTION * step_count)
    return min(inspection.selection, step_count - 1)


def _describe_branch(name: BranchName, recipe: FlowRecipe) -> tuple[str, str]:
    """Return a branch's title and caption."""
    if name == "prompt":
        return "With the prompt", "it heads here"
    has_negative_prompt = bool(recipe.negative_prompt.strip())
    titles = {
        "negative": "With the negative prompt" if has_negative_prompt else "Without the prompt",
        "images": "With the image alone",
        "text": "With the text alone",
    }
    return titles[name], "it would head here"
