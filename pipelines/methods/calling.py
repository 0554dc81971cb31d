"""Calling a method. A user's code gets copies of its inputs, and what it returns is checked."""

import traceback
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from pipelines.backend.memory import is_out_of_memory
from pipelines.core.errors import GenerationError, TriptychError
from pipelines.core.processors import LogitsProcessor
from pipelines.methods.method import Method, Step

TIME_ROUNDING = 1e-6

Velocity = Callable[[Tensor, float], Tensor]


def bind(method: Method, settings: Any, seed: int | None = None) -> Callable[..., Tensor]:
    """Return a method's function for one run, with its knobs set.

    Args:
        method: The method. If it is a solver, always pass the function a `Step` last.
        settings: A recipe, or its settings by key.
        seed: For the random numbers that a plug-in draws from torch. By default, the settings'.
    """
    values = dict(settings)
    function = partial(method.function, **method.arguments(values))
    if method.role == "solver" and not method.takes_step:
        function = partial(_without_step, function)
    if method.is_built_in:
        return function
    plugin = _UserCode(f"The {method}", function, values.get("seed") if seed is None else seed)
    if method.role == "cut":
        return plugin.cut
    return plugin.guide if method.role == "guidance" else plugin.solve


def bind_processor(processor: LogitsProcessor) -> Callable[..., Tensor]:
    """Return a `logits_processor` with the checks that a plug-in's cut gets."""
    name = getattr(processor, "__name__", type(processor).__name__)
    return _UserCode(f"The logits processor {name}", processor, seed=None).cut


def _without_step(solver: Callable[..., Tensor], *arguments: Any) -> Tensor:
    return solver(*arguments[:-1])


class _UserCode:
    """One function of a user's, in one run. Where the model gave it NaN, it is not blamed."""

    def __init__(self, subject: str, function: Callable[..., Any], seed: int | None) -> None:
        self.subject = subject  # of an error's sentence
        self.function = function
        self.seed = seed
        self.calls = 0

    def cut(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        if not scores.amax(-1).isfinite().all():
            return scores
        shapes = f"input_ids {list(input_ids.shape)} and scores {list(scores.shape)}"
        returned = self._call(scores, shapes, input_ids.clone(), scores.clone())
        # Arithmetic turns a forbidden token's -inf into NaN, which is no fault of the cut's.
        return self._require_token(scores.where(returned.isnan() & scores.isinf(), returned))

    def guide(self, conditional: Tensor, unconditional: Tensor, scale: float, step: Step) -> Tensor:
        if not (conditional.isfinite() & unconditional.isfinite()).all():
            return conditional + unconditional
        branches = (conditional.clone(), unconditional.clone())
        shapes = f"branches {list(conditional.shape)}"
        guided = self._call(conditional, shapes, *branches, scale, _with_copy_of_x(step))
        if step.time is None:
            return self._require_token(guided)
        return self._require_finite(guided, f"at time {step.time:g}")

    def solve(self, velocity: Velocity, x: Tensor, time: float, until: float, step: Step) -> Tensor:
        place = f"in the step from time {time:g}"
        model_failures = []

        def checked_velocity(x_given: Tensor, time: float) -> Tensor:
            if not -TIME_ROUNDING <= time <= 1 + TIME_ROUNDING:
                raise ValueError(f"velocity takes a time from 0 to 1, not {float(time):g}")
            x_given = self._like(x, x_given, "give velocity")
            direction = velocity(self._require_finite(x_given, place, "gave velocity"), float(time))
            if not direction.isfinite().all():
                model_failures.append(direction)
            return direction.clone()

        arguments = (checked_velocity, x.clone(), time, until, _with_copy_of_x(step))
        try:
            return self._require_finite(self._call(x, f"x {list(x.shape)}", *arguments), place)
        except GenerationError:
            if not model_failures:
                raise
            return x + model_failures[0]

    def _call(self, like: Tensor, shapes: str, *arguments: Any) -> Tensor:
        """Call the function, which must return a tensor of the same shape as `like`."""
        try:
            with self._own_random_numbers(like.device):
                returned = self.function(*arguments)
        except TriptychError:  # from the model, under a solver
            raise
        except (Exception, SystemExit) as error:
            if isinstance(error, Exception) and is_out_of_memory(error):
                raise
            frames = traceback.extract_tb(error.__traceback__)
            own_lines = [each.lineno for each in frames if each.filename != __file__]
            place = f", in line {own_lines[0]}" if own_lines else ""
            raise GenerationError(
                f"{self.subject} failed on {shapes}{place}. {type(error).__name__}: {error!s:.300}"
            ) from error
        return self._like(like, returned, "return")

    @contextmanager
    def _own_random_numbers(self, device: torch.device) -> Iterator[None]:
        """Make torch's random numbers follow from the recipe's seed, so that the run replays."""
        if self.seed is None:
            yield
            return
        self.calls += 1
        seed = zlib.crc32(f"{self.seed} {self.subject} {self.calls}".encode())
        devices = [] if device.type == "cpu" else [device]
        with torch.random.fork_rng(devices, device_type=device.type):
            (torch.manual_seed if devices else torch.default_generator.manual_seed)(seed)
            yield

    def _like(self, like: Tensor, given: object, verb: str) -> Tensor:
        if not isinstance(given, Tensor):
            raise GenerationError(
                f"{self.subject} must {verb} a tensor, not {type(given).__name__}."
            )
        if given.shape != like.shape or not given.is_floating_point():
            raise GenerationError(
                f"{self.subject} must {verb} floats of the shape {list(like.shape)}, not "
                f"{given.dtype} of the shape {list(given.shape)}."
            )
        return given.to(like, copy=True)  # it may keep its own, and change that later

    def _require_finite(self, tensor: Tensor, place: str, verb: str = "returned") -> Tensor:
        if not tensor.isfinite().all():
            raise GenerationError(f"{self.subject} {verb} NaN or infinity, {place}.")
        return tensor

    def _require_token(self, scores: Tensor) -> Tensor:
        highest = scores.amax(-1)  # NaN, if any score is
        if (highest == -torch.inf).any():
            raise GenerationError(f"{self.subject} left no token to draw: every score is -inf.")
        if not highest.isfinite().all():
            raise GenerationError(
                f"{self.subject} returned NaN or +inf. Use -inf to forbid a token."
            )
        return scores


def _with_copy_of_x(step: Step) -> Step:
    return step if step.x is None else replace(step, x=step.x.clone())
