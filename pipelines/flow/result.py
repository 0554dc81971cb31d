"""The result of a flow run."""

from dataclasses import dataclass

from pipelines.core.events import ImageResult
from pipelines.flow.settings import FlowSettings


@dataclass(frozen=True, kw_only=True)
class FlowResult(ImageResult):
    """The pictures of a flow run, in `images`."""

    recipe: FlowSettings
    # Of several pictures, these two are averages.
    evaluations: int = 0  # of the guided velocity, whether TeaCache skipped them or not
    steps_skipped: int = 0  # by TeaCache. Where a step has several evaluations, each counts

    def summary(self) -> str:
        if not self.recipe.teacache:
            return super().summary()
        unit = "steps" if self.evaluations == self.recipe.steps_to_run else "evaluations"
        skipped = f"TeaCache skipped {self.steps_skipped} of {self.evaluations} {unit}"
        return f"{super().summary()} · {skipped}"
