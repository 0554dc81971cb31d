"""What a calibration found: as plain data, as a profile's file, and in words."""

import json
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from PIL import Image

from pipelines.teacache.fit import Curve
from pipelines.teacache.profile import Profile
from pipelines.tools.calibration.export import Export
from pipelines.tools.calibration.fitting import Fit
from pipelines.tools.calibration.quality import PSNR, QualityMetric
from pipelines.tools.calibration.trials import FEWER_STEPS, Comparison, Trial, best_trial
from pipelines.tools.columns import align_columns

RECOMMENDED_MARK = "<- recommended"


@dataclass(frozen=True)
class Report:
    """A profile, and the evidence for it."""

    profile: Profile
    fits: list[Fit]  # the first is by input change
    steps: int = 0
    prompt_count: int = 0
    metric: QualityMetric = PSNR
    comparisons: list[Comparison] = field(default_factory=list)  # none if no model was run
    pictures: list[tuple[Image.Image, str]] = field(default_factory=list)  # with their captions
    notes: list[str] = field(default_factory=list)
    untried_threshold: float = 0  # if no model was run: one that skips some of the recorded steps

    @classmethod
    def from_dict(cls, content: Mapping[str, Any]) -> "Report":
        """Read the file of a picture model's profile. It has no points and no pictures."""
        report = content["report"]
        fits = []
        for signal, stored in report["fits"].items():
            curve = Curve(tuple(stored["coefficients"]), stored["low"], stored["high"])
            fits.append(Fit(signal, curve, [], [], stored["held_out_error"], stored["held_out_r2"]))

        comparisons = []
        cached: list[Trial] = []
        for trial in (Trial(**fields) for fields in report["trials"]):
            if trial.method == FEWER_STEPS:  # which ends each comparison
                comparisons.append(Comparison(cached[0], cached[1] if cached[1:] else None, trial))
                cached = []
            else:
                cached.append(trial)
        profile = Profile.parse(content)
        return cls(profile, fits, report["steps"], report["prompts"], PSNR, comparisons)

    @property
    def recommended(self) -> Trial | None:
        """The row of the table that the verdict names: a threshold, or fewer steps."""
        return best_trial(self.comparisons, self.metric, self.steps)

    def comparison_with(self, trial: Trial) -> Comparison:
        """Return the comparison that one of the report's trials is in."""
        return next(
            each for each in self.comparisons if any(trial is other for other in each.trials)
        )

    @property
    def trials(self) -> list[Trial]:
        """The trials of all comparisons, from the one that skips least."""
        listed = (trial for comparison in self.comparisons for trial in comparison.trials)
        return list(dict.fromkeys(listed))  # two comparisons may share one

    @property
    def table_header(self) -> list[str]:
        """The headings of `table_rows`."""
        quality = [f"Median {self.metric.name}, dB", "Worst, dB"]
        return ["Method", "Threshold", "Steps computed", "Speed-up", *quality]

    @property
    def table_rows(self) -> list[list[str]]:
        """One row of text for each trial."""
        return [
            [
                trial.method,
                "" if trial.threshold is None else f"{trial.threshold:g}",
                f"{trial.computed:.3g} of {self.steps}",
                f"{trial.speed_up:.2f}",
                f"{trial.median:.1f}",
                f"{trial.worst:.1f}",
            ]
            for trial in self.trials
        ]

    @property
    def verdict(self) -> str:
        """The one thing to do: use a threshold, take fewer steps, or change nothing."""
        if not self.comparisons:
            return "No model ran, so no threshold was tried and none is recommended."
        best = self.recommended
        metric = self.metric
        if best is None:
            return (
                f"No threshold is recommended: keep all {self.steps} steps. Nothing that saved "
                f"time kept a median {metric.name} of {metric.required_median} dB and a worst of "
                f"{metric.required_worst} dB."
            )

        outcome = (
            f"{best.speed_up:.2f} times as fast, with a median {metric.name} of "
            f"{best.median:.1f} dB and a worst of {best.worst:.1f} dB"
        )
        if best.threshold is None:
            return (
                f"Fewer steps win here: use {best.computed:g} steps, and leave TeaCache off. That "
                f"is {outcome}. At that cost, no threshold saved time and did better in both."
            )
        fewer = self.comparison_with(best).fewer_steps
        return (
            f"Recommended: threshold {best.threshold:g}, {best.method}. It computes "
            f"{best.computed:.3g} of {self.steps} steps, {outcome}; {fewer.computed:g} plain "
            f"steps give {fewer.median:.1f} and {fewer.worst:.1f} dB."
        )

    @property
    def export(self) -> Export:
        """The settings for vLLM-Omni. The threshold is for plain TeaCache, as it has no other."""
        if not self.comparisons:
            warning = "No model ran, so this threshold has not been tried."
            return Export.of(self.fits[0], self.untried_threshold, [warning])

        plain_only = [
            Comparison(each.plain or each.chosen, None, each.fewer_steps)
            for each in self.comparisons
        ]
        best = best_trial(plain_only, self.metric, self.steps)
        if best and best.threshold:
            return Export.of(self.fits[0], best.threshold)
        reason = "Fewer steps did as well as" if best else "Quality or speed fell short with"
        warning = f"{reason} plain TeaCache. This is the lowest threshold that was tried."
        return Export.of(self.fits[0], plain_only[0].chosen.threshold or 0, [warning])

    @property
    def file_name(self) -> str:
        """The usual name of the profile's file."""
        model = re.sub(r"[^A-Za-z0-9._-]+", "-", self.profile.model)
        return f"teacache-{model}.json"

    def to_text(self) -> str:
        """Return the whole report, for a terminal."""
        lines = [fit.describe() for fit in self.fits]
        lines += ["", "For vLLM-Omni and the TeaCache repository:", self.export.to_python(), ""]
        if self.comparisons:
            rows = [
                [*row, RECOMMENDED_MARK if trial == self.recommended else ""]
                for row, trial in zip(self.table_rows, self.trials, strict=True)
            ]
            lines += align_columns([[*self.table_header, ""], *rows])
        lines.append(self.verdict)
        return "\n".join(lines)

    def to_dict(self) -> dict[str, Any]:
        """Return the content of the profile's file: the profile, and under `report` the rest."""
        fits = {
            fit.signal: asdict(fit.curve)
            | {"held_out_error": fit.mean_error, "held_out_r2": fit.r2}
            for fit in self.fits
        }
        report = {
            "steps": self.steps,
            "prompts": self.prompt_count,
            "verdict": self.verdict,
            "fits": fits,
            "measure": self.metric.name,
            "trials": [asdict(trial) for each in self.comparisons for trial in each.trials],
            "vllm_omni": self.export.to_dict(),
        }
        return self.profile.model_dump(mode="json") | {"report": report}

    def to_json(self) -> str:
        """Return the text of the profile's file."""
        return json.dumps(self.to_dict(), indent=1, ensure_ascii=False) + "\n"
