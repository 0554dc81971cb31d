"""The decorators that make a function a method. Its signature is its whole interface."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial, update_wrapper
from typing import Any

from pipelines.core.errors import InputError
from pipelines.methods import declared
from pipelines.methods.fingerprint import fingerprint
from pipelines.methods.knob_spec import KnobSpec
from pipelines.methods.method import ROLE_NOUNS, Method, Role

Function = Callable[..., Any]

PARAMETERS = {
    "cut": ("input_ids", "scores"),
    "guidance": ("conditional", "unconditional", "scale", "step"),
    "solver": ("velocity", "x", "time", "next_time"),
}
KINDS = {"cut": ("tokens", "speech"), "guidance": ("flow", "tokens"), "solver": ("flow",)}


def cut(
    function: Function | None = None, *, kinds: Sequence[str] = (), after_temperature: bool = False
) -> Function:
    """Declare `function(input_ids, scores, *, knobs)`, which returns new scores before each draw.

    It runs when one of its knobs is off its default. `input_ids` [B, n] has the tokens so far, and
    `scores` [B, vocab] has the logits, with -inf on a token that may not be drawn.

    Args:
        function: The function, if the decorator is used with no brackets.
        kinds: "tokens" or "speech", to serve only one of the two.
        after_temperature: Run last, after temperature, top-k, top-p and min-p, and not before.
    """
    declare = partial(_declare, "cut", kinds, after_temperature=after_temperature)
    return declare(function) if function else declare


def guidance(function: Function | None = None, *, kinds: Sequence[str] = ()) -> Function:
    """Declare `function(conditional, unconditional, scale, step, *, knobs)`, which mixes the two.

    It runs when the knob `guidance` names it. The branches are a flow's velocities, or image
    tokens' logits, with pictures along the first axis. `scale` is the knob `cfg`. `step` has
    `index`, `count`, `progress`, `x`, `time` and `state`.

    Args:
        function: The function, if the decorator is used with no brackets.
        kinds: "flow" or "tokens", to serve only one of the two.
    """
    declare = partial(_declare, "guidance", kinds)
    return declare(function) if function else declare


def solver(function: Function | None = None, *, evaluations: int = 2) -> Function:
    """Declare `function(velocity, x, time, next_time, *, knobs)`, which returns `x` at `next_time`.

    It runs when the knob `solver` names it. `velocity(x, time)` evaluates the guided model. Time
    runs from 0, noise, to 1, the picture. A fifth parameter gets a `step`, as a guidance rule does.

    Args:
        function: The function, if the decorator is used with no brackets.
        evaluations: How often it calls `velocity` in a step, to estimate a run's time.
    """
    declare = partial(_declare, "solver", (), evaluations=evaluations)
    return declare(function) if function else declare


def _declare(role: Role, kinds: Sequence[str], function: Function, **traits: Any) -> Function:
    """Add a method. Return its function with plain defaults, so that it can still be called."""
    if not inspect.isfunction(function) or not function.__name__.isidentifier():
        raise InputError(f"@pipelines.{role} goes on a function's def, not on {function!r:.60}.")
    subject = f"{ROLE_NOUNS[role]} {function.__name__}"
    kinds = (kinds,) if isinstance(kinds, str) else tuple(kinds) or KINDS[role]
    if not set(kinds) <= set(KINDS[role]):
        raise InputError(f"The {subject} can serve {' and '.join(KINDS[role])}, not {kinds}.")

    signature = inspect.signature(function)
    summary = (inspect.getdoc(function) or f"For the {subject}.").splitlines()[0]
    knobs = {}
    for name, parameter in signature.parameters.items():
        if isinstance(parameter.default, KnobSpec):
            try:
                knobs[name] = parameter.default.to_knob(parameter, summary)
            except InputError as error:
                raise InputError(f"The knob {name} of the {subject} {error}") from None
    if role == "cut" and not knobs:
        raise InputError(
            f"The {subject} would never run: a cut runs when one of its knobs is off its default. "
            "Give it one, such as `*, on: bool = pipelines.knob(False)`."
        )

    expected = PARAMETERS[role]
    takes_step = role == "solver" and _accepts(signature, (*expected, "step"), knobs)
    if not takes_step and not _accepts(signature, expected, knobs):
        raise InputError(
            f"The {subject} must take ({', '.join(expected)}), and after them only parameters "
            "with a default, such as pipelines.knob(...)."
        )

    method = Method(
        role, function, knobs, kinds, fingerprint(function), takes_step=takes_step, **traits
    )
    declared.add(method)
    return update_wrapper(partial(function, **method.arguments({})), function)


def _accepts(signature: inspect.Signature, arguments: Sequence[str], knobs: dict[str, Any]) -> bool:
    try:
        signature.bind(*arguments, **knobs)
    except TypeError:
        return False
    return True
