"""A calibration's table is true on a busy machine, and with few steps."""

from types import SimpleNamespace

import pytest

from pipelines.tools.calibration.evaluator import estimate_speed_up
from pipelines.tools.calibration.settings import CalibrationSettings
from pipelines.tools.calibration.start import calibrate_flow_model


def samples(steps, *seconds):
    return [SimpleNamespace(steps_computed=steps, seconds=each) for each in seconds]


def test_other_work_on_the_machine_does_not_change_a_speed_up():
    quiet = estimate_speed_up(samples(50, 5, 5, 5), samples(36, 4, 4, 4))
    busy = estimate_speed_up(samples(50, 9, 5, 12), samples(36, 4, 11, 7))
    assert quiet == busy == pytest.approx(1.25)


def test_no_speed_up_is_more_than_the_steps_that_it_saves():
    assert estimate_speed_up(samples(50, 9, 9), samples(36, 4, 5)) == pytest.approx(50 / 36)


def test_with_few_steps_each_trial_is_listed_once():
    settings = CalibrationSettings(["a cat on blue", "a fox on red"], 4, 1)
    *progress, report = calibrate_flow_model("emoji-flow", settings, device="cpu")
    tried = [(trial.method, trial.threshold or trial.computed) for trial in report.trials]
    assert len(set(tried)) == len(tried) > 1
    assert progress[-1].done == progress[-1].total
