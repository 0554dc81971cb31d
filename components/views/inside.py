"""What each kind's inside view is given, and what it must draw."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

from components.live.results import SavedRun
from components.views.rendering import render
from pipelines import InputError
from pipelines.core.entry import format_bytes
from pipelines.core.recipe import Recipe
from pipelines.core.traces import Trace

RecipeType = TypeVar("RecipeType", bound=Recipe)
TraceType = TypeVar("TraceType", bound=Trace)


@dataclass(frozen=True)
class Inspection(Generic[RecipeType, TraceType]):
    """A finished run, and where in it the visitor is looking."""

    run: SavedRun
    recipe: RecipeType
    trace: TraceType
    selection: int | None = None  # a step, a cell or a token; None until the visitor chooses one
    followed: Mapping[str, Any] = field(default_factory=dict)  # sliders' values, ahead of any run

    def dragged_recipe(self) -> RecipeType | None:
        """Return the recipe with its knobs where their sliders are, if any has validly moved."""
        if any(value != getattr(self.recipe, key) for key, value in self.followed.items()):
            with suppress(InputError):
                return self.recipe.changed(**self.followed)
        return None


class InsideView(Generic[RecipeType, TraceType]):
    """Draws one kind's trace. Each method returns HTML."""

    @property
    def followed_knobs(self) -> Collection[str]:
        """The knobs whose sliders move `detail` while they are dragged."""
        return ()

    def overview(self, inspection: Inspection[RecipeType, TraceType]) -> str:
        """Draw the whole run, with the means to select a part of it. It is drawn once a run."""
        raise NotImplementedError

    def detail(self, inspection: Inspection[RecipeType, TraceType]) -> str:
        """Draw the selected part."""
        raise NotImplementedError

    def decorate_result(self, inspection: Inspection[RecipeType, TraceType]) -> str:
        """Draw what goes over the result's picture, or above its player."""
        return ""

    def decorate_sample(self, inspection: Inspection[RecipeType, TraceType]) -> str:
        """Draw what goes above a sample's player in the strip."""
        return ""


def render_export(is_running: bool, file: Path | None, error: str) -> str:
    """Say how the export of a trace stands, if there is one."""
    size = format_bytes(file.stat().st_size) if file and file.exists() else ""
    return render("inside", "export", is_running=is_running, file=file, size=size, error=error)


def render_nothing_inside(has_result: bool) -> str:
    """Say why there is nothing to look into."""
    return render("inside", "nothing", has_result=has_result)
