"""Running a calibration's prompts: to record their step changes, or to score variants.

Each method is a generator that yields progress and returns its answer, so call it with
`answer = yield from ...`.
"""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from statistics import mean, median
from typing import Any

from pipelines.core.events import Progress
from pipelines.teacache.probe import Trajectory
from pipelines.tools.calibration.runners import Runner, Sample, Variant
from pipelines.tools.calibration.settings import CalibrationSettings
from pipelines.tools.calibration.trials import FEWER_STEPS, Trial


@dataclass(frozen=True)
class Evaluation:
    """How one variant did: in sum, and on each prompt."""

    trial: Trial
    scores: list[float]
    outputs: list[Any]
    references: list[Any]  # the outputs with every step computed


class Evaluator:
    """Runs prompts, which are given by their indices, and counts the runs."""

    def __init__(self, runner: Runner, settings: CalibrationSettings, total_runs: int) -> None:
        self.runner = runner
        self.settings = settings
        self.runs_done = 0
        self.total_runs = total_runs
        self.weights: str | None = None  # their fingerprint, once a run has ended
        self.notes: list[str] = []

    def record_changes(self, indices: Sequence[int]) -> Generator[Progress, None, list[Trajectory]]:
        """Run the prompts with every step computed, and return their trajectories."""
        variant = Variant(self.settings.steps, records_changes=True)
        trajectories = []
        for index in indices:
            sample = yield from self._run(index, variant)
            trajectories += sample.trajectories
        return trajectories

    def evaluate(
        self, indices: Sequence[int], variants: Sequence[Variant]
    ) -> Generator[Progress, None, list[Evaluation]]:
        """Score each variant on the prompts, against their outputs with every step computed.

        A variant that is listed twice is run once, and gets one evaluation.
        """
        references = []
        samples_by_variant: dict[Variant, list[Sample]] = {variant: [] for variant in variants}
        self.total_runs -= len(indices) * (len(variants) - len(samples_by_variant))
        # The variants take turns, so that a busy spell on the machine slows them all alike.
        for index in indices:
            reference = yield from self._run(index, Variant(self.settings.steps))
            references.append(reference)
            for variant, samples in samples_by_variant.items():
                sample = yield from self._run(index, variant)
                samples.append(sample)
        evaluations = {
            variant: self._score(variant, references, samples)
            for variant, samples in samples_by_variant.items()
        }
        return [evaluations[variant] for variant in variants]

    def _score(
        self, variant: Variant, references: list[Sample], samples: list[Sample]
    ) -> Evaluation:
        metric = self.runner.metric
        pairs = list(zip(references, samples, strict=True))
        scores = [metric.score(reference.output, sample.output) for reference, sample in pairs]
        trial = Trial(
            method=variant.profile.method if variant.profile else FEWER_STEPS,
            threshold=variant.threshold,
            computed=mean(sample.steps_computed for sample in samples),
            speed_up=estimate_speed_up(references, samples),
            median=median(scores),
            worst=min(scores, key=metric.closeness),
        )
        return Evaluation(
            trial,
            scores,
            outputs=[sample.output for sample in samples],
            references=[reference.output for reference in references],
        )

    def _run(self, index: int, variant: Variant) -> Generator[Progress, None, Sample]:
        prompt = self.settings.prompts[index]
        seed = self.settings.seed + index
        samples = []
        with closing(self.runner.sample(prompt, seed, variant)) as events:
            for event in events:
                if event:
                    samples.append(event)
                yield Progress(self.runs_done, self.total_runs, "run")

        sample = samples[0]
        self.runs_done += 1
        self.weights = sample.weights
        self.notes += [note for note in sample.notes if note not in self.notes]
        # The count rises here, while no model is held, so that a server can run others' work.
        yield Progress(self.runs_done, self.total_runs, "run")
        return sample


def estimate_speed_up(references: Sequence[Sample], samples: Sequence[Sample]) -> float:
    """Return how many times as fast a variant's samples are, on a machine that may be busy.

    Other work can only add time. So the fastest reference gives the time of a step, and the sample
    with the least time left over gives the cost of all else. No variant can then gain more than the
    steps that it saves.
    """
    fastest = min(references, key=lambda each: each.seconds / each.steps_computed)
    step_seconds = fastest.seconds / fastest.steps_computed
    overhead = min(each.seconds - each.steps_computed * step_seconds for each in samples)
    steps = mean(each.steps_computed for each in samples)
    return fastest.seconds / (steps * step_seconds + max(0, overhead))
