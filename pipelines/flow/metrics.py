"""What a sweep can measure in a flow run."""

from pipelines.core.metrics import SECONDS, Metric, ResultMetric
from pipelines.core.picture_metrics import PICTURE_METRICS
from pipelines.flow.result import FlowResult


def _forward_passes(result: FlowResult) -> int:
    return result.evaluations - result.steps_skipped


METRICS: tuple[Metric, ...] = (
    SECONDS,
    ResultMetric(
        name="forward_passes",
        label="Forward passes",
        help="Evaluations of the velocity that TeaCache did not skip. All guidance branches "
        "together count as one.",
        measure=_forward_passes,
    ),
    *PICTURE_METRICS,
)
