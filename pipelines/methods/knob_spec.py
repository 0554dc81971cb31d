"""`pipelines.knob`: a parameter's default that makes it a setting of every recipe."""

import inspect
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pipelines.core import knobs
from pipelines.core.errors import InputError

TYPES = {"bool": bool, "int": int, "float": float, "str": str}
SLIDER_POSITIONS = 100  # of a decimal knob that names no step


@dataclass(frozen=True)
class KnobSpec:
    """The arguments of one call of `knob`."""

    default: Any
    low: float | None
    high: float | None
    step: float | None
    label: str
    help: str
    choices: Sequence[str]

    def to_knob(self, parameter: inspect.Parameter, usual_help: str) -> knobs.Knob:
        """Check it, and return it as the knob of this parameter. Errors start with a verb."""
        annotation = getattr(parameter.annotation, "__name__", parameter.annotation)
        value_type = TYPES.get(annotation) or self._guess_type()
        is_whole_for_decimal = value_type is float and type(self.default) is int
        if value_type not in TYPES.values():
            raise InputError(f"must be a bool, int, float or str, not {self.default!r:.40}.")
        if not isinstance(self.default, value_type) and not is_whole_for_decimal:
            raise InputError(f"is of type {annotation}, but its default is {self.default!r:.40}.")
        if self.choices and (value_type is not str or self.default not in self.choices):
            raise InputError("must have only text as choices, and its default among them.")

        key = parameter.name.removesuffix("_")  # as in lambda_
        help_text = self.help or usual_help
        return knobs.Knob(
            key=key,
            label=self.label or key.replace("_", " ").capitalize(),
            help=help_text,
            flag_help=help_text,
            type=value_type,
            default=value_type(self.default),
            range=self._range(value_type),
            choices=tuple(self.choices),
            decimal=value_type is float,
        )

    def _guess_type(self) -> type:
        has_decimals = any(isinstance(each, float) for each in (self.low, self.high, self.step))
        return float if has_decimals and type(self.default) is int else type(self.default)

    def _range(self, value_type: type) -> knobs.Range | None:
        low, high = self.low, self.high
        if low is None and high is None:
            return None
        if value_type not in (int, float):
            raise InputError("is no number, so it takes no low and no high.")
        if low is None or high is None or not -math.inf < low < high < math.inf:
            raise InputError(f"needs a finite low below a finite high, not {low} and {high}.")
        usual_step = 1 if value_type is int else min(1, (high - low) / SLIDER_POSITIONS)
        limits = knobs.Range(low, high, usual_step if self.step is None else self.step)
        if not limits.step > 0:
            raise InputError(f"needs a step above 0, not {self.step}.")
        if value_type is int and (limits.step % 1 or low % 1 or high % 1):
            raise InputError("is an int, so its low, high and step must be whole numbers.")
        if not limits.allows(self.default):
            raise InputError(f"goes {limits}, which leaves out its default, {self.default}.")
        return limits


def knob(
    default: bool | float | str,
    low: float | None = None,
    high: float | None = None,
    step: float | None = None,
    *,
    label: str = "",
    help: str = "",
    choices: Sequence[str] = (),
) -> Any:
    """Make a method's parameter a knob: a flag, a slider, an API argument and a sweep's axis.

    Args:
        default: Its usual value. A cut runs only while one of its knobs is off its default.
        low: For a number, the least value. With `high`, it gives the knob a slider.
        high: The greatest value.
        step: How far the slider moves. A step above 1 also limits the valid values.
        label: Its name on the page. By default, the parameter's name.
        help: One line on what it does. By default, the first line of the method's docstring.
        choices: For text, the valid values.
    """
    return KnobSpec(default, low, high, step, label, help, choices)
