"""The steps of a calibration: record, fit, choose a method, and try thresholds.

The held-out prompts have no say in the curves, nor in which refinements are tried. They only judge
the trials.
"""

from collections.abc import Generator, Sequence
from dataclasses import asdict
from statistics import mean
from typing import Any

from PIL import Image

from pipelines.core.events import Progress
from pipelines.teacache.probe import Trajectory
from pipelines.teacache.profile import Profile
from pipelines.tools.calibration.evaluator import Evaluation, Evaluator
from pipelines.tools.calibration.fitting import Fit, fit_curve, threshold_that_skips
from pipelines.tools.calibration.report import Report
from pipelines.tools.calibration.runners import Runner, Variant
from pipelines.tools.calibration.settings import CalibrationSettings
from pipelines.tools.calibration.trials import Comparison, Trial, best_trial

# Each method is some fields of a `Profile`.
METHODS: list[dict[str, Any]] = [
    {"signal": "input"},  # plain TeaCache
    {"signal": "input", "extrapolate": True},
    {"signal": "time"},
    {"signal": "time", "extrapolate": True},
    {"signal": "time", "extrapolate": True, "warm_up": 0.2},
]
SHARE_TO_COMPARE_METHODS = 0.5  # of the steps, to skip
SHARES_TO_TRY = (0.2, 0.35, 0.5, 0.65)
PROMPTS_SHOWN = 3


def calibrate(
    runner: Runner, settings: CalibrationSettings
) -> Generator[Progress | Report, None, None]:
    """Calibrate a model. Yield progress in runs, and last the report."""
    evaluator = Evaluator(runner, settings, count_runs(settings))
    held_out = settings.held_out_indices

    trajectories = yield from evaluator.record_changes(settings.fitted_indices)
    held_out_trajectories = yield from evaluator.record_changes(held_out)
    fits = [
        fit_curve(signal, trajectories, held_out_trajectories, settings.order)
        for signal in ("input", "time")
    ]

    candidates = [_make_profile(evaluator, fits, method) for method in METHODS]
    plain = candidates[0]
    chosen = yield from _choose_method(evaluator, candidates, trajectories)

    # The chosen method at each share, then plain TeaCache, then fewer steps at the same cost.
    profiles = [chosen] if chosen is plain else [chosen, plain]
    shares = _shares_that_differ(chosen, trajectories)
    evaluator.total_runs = count_runs(settings, len(profiles), len(shares))
    variants = [
        _variant_that_skips(share, profile, trajectories, settings.steps)
        for profile in profiles
        for share in shares
    ]
    evaluations = yield from evaluator.evaluate(held_out, variants)
    with_chosen = evaluations[: len(shares)]
    with_plain = evaluations[len(shares) :]
    variants = [_fewer_steps_like(each.trial, settings.steps) for each in with_chosen]
    with_fewer_steps = yield from evaluator.evaluate(held_out, variants)

    comparisons = [
        Comparison(
            chosen=with_chosen[index].trial,
            plain=with_plain[index].trial if with_plain else None,
            fewer_steps=with_fewer_steps[index].trial,
        )
        for index in range(len(shares))
    ]
    best = best_trial(comparisons, runner.metric, settings.steps)
    is_plain_best = any(each.trial is best for each in with_plain)
    profile = plain if is_plain_best else chosen
    with_profile = with_plain if is_plain_best else with_chosen
    shown = next((index for index, each in enumerate(comparisons) if best in each.trials), 0)
    yield Report(
        profile=profile.model_copy(update={"threshold": best.threshold if best else None}),
        fits=fits,
        steps=settings.steps,
        prompt_count=len(settings.prompts),
        metric=runner.metric,
        comparisons=comparisons,
        pictures=_worst_pictures(with_profile[shown], with_fewer_steps[shown], settings.steps),
        notes=evaluator.notes,
    )


def count_runs(
    settings: CalibrationSettings, cached_methods: int = 2, shares: int = len(SHARES_TO_TRY)
) -> int:
    """Count a calibration's runs. Each prompt is recorded once, and each round has a reference."""
    per_fitted = 1 + (1 + len(METHODS))
    per_held_out = 1 + (1 + cached_methods * shares) + (1 + shares)
    return per_fitted * len(settings.fitted_indices) + per_held_out * len(settings.held_out_indices)


def share_of_steps_computed(settings: CalibrationSettings) -> float:
    """Estimate what share of all its runs' steps a calibration computes. It skips the others."""
    computed_in_trials = sum(1 - share for share in SHARES_TO_TRY)
    per_fitted = 2 + len(METHODS) * (1 - SHARE_TO_COMPARE_METHODS)
    per_held_out = 3 + 3 * computed_in_trials  # two cached methods, and fewer steps
    full_runs = per_fitted * len(settings.fitted_indices)
    full_runs += per_held_out * len(settings.held_out_indices)
    return full_runs / count_runs(settings)


def _make_profile(evaluator: Evaluator, fits: Sequence[Fit], method: dict[str, Any]) -> Profile:
    curve = next(fit.curve for fit in fits if fit.signal == method["signal"])
    return Profile(
        model=evaluator.runner.name, weights=evaluator.weights, **asdict(curve), **method
    )


def _choose_method(
    evaluator: Evaluator, candidates: Sequence[Profile], trajectories: Sequence[Trajectory]
) -> Generator[Progress, None, Profile]:
    """Return the profile that stays closest on the fitted prompts, when all skip as much."""
    settings = evaluator.settings
    variants = [
        _variant_that_skips(SHARE_TO_COMPARE_METHODS, profile, trajectories, settings.steps)
        for profile in candidates
    ]
    evaluations = yield from evaluator.evaluate(settings.fitted_indices, variants)
    closeness = [evaluator.runner.metric.closeness(mean(each.scores)) for each in evaluations]
    return candidates[closeness.index(max(closeness))]


def _shares_that_differ(profile: Profile, trajectories: Sequence[Trajectory]) -> list[float]:
    """Return the shares to try. With few steps, several come to one threshold."""
    by_threshold: dict[float, float] = {}
    for share in SHARES_TO_TRY:
        by_threshold.setdefault(threshold_that_skips(share, profile, trajectories), share)
    return list(by_threshold.values())


def _variant_that_skips(
    share: float, profile: Profile, trajectories: Sequence[Trajectory], steps: int
) -> Variant:
    return Variant(steps, profile, threshold_that_skips(share, profile, trajectories))


def _fewer_steps_like(cached: Trial, steps: int) -> Variant:
    """Return the uncached variant that costs as much as a cached trial did.

    A skipped step is not free, so it gets the same time. It never gets fewer forward passes.
    """
    steps_in_same_time = min(steps - 1, round(steps / cached.speed_up))
    return Variant(max(round(cached.computed), steps_in_same_time))


def _worst_pictures(
    cached: Evaluation, fewer: Evaluation, steps: int
) -> list[tuple[Image.Image, str]]:
    """Return three captioned pictures for each of the prompts on which the cache did worst."""
    if not isinstance(cached.outputs[0], Image.Image):
        return []
    worst_first = sorted(range(len(cached.scores)), key=lambda index: cached.scores[index])
    pictures = []
    for index in worst_first[:PROMPTS_SHOWN]:
        pictures += [
            (cached.references[index], f"All {steps} steps"),
            (cached.outputs[index], f"Cached: {cached.scores[index]:.0f} dB"),
            (fewer.outputs[index], f"{fewer.trial.computed:g} steps: {fewer.scores[index]:.0f} dB"),
        ]
    return pictures
