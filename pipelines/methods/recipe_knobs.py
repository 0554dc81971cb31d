"""The knobs that methods add to a kind of recipe, and a pydantic model that checks their values."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, create_model

from pipelines.core.errors import InputError
from pipelines.core.knobs import Knob
from pipelines.core.validation import quote
from pipelines.methods.method import Method
from pipelines.methods.registry import all_methods

# The label and the help of the knob that chooses among a role's methods.
CHOOSERS = {
    "solver": (
        "Solver",
        "How each step follows the velocity. Midpoint and Heun are closer, for twice the work.",
    ),
    "guidance": ("Guidance rule", "How the two guidance branches are mixed."),
}
MAX_TEXT_LENGTH = 4000


class MethodKnobs:
    """The methods that serve one kind, with those of their knobs that are not its recipe's own."""

    def __init__(self, methods: Sequence[Method], own_keys: frozenset[str]) -> None:
        self.methods = methods
        self.plugins = [method for method in methods if not method.is_built_in]
        self.knobs: dict[str, Knob] = {}
        for method in methods:
            if method.role in CHOOSERS and method.role not in self.knobs:
                self.knobs[method.role] = self._chooser(method)
            self.knobs |= {k.key: k for k in method.knobs.values() if k.key not in own_keys}
        self._model: type[BaseModel] = create_model(
            "Knobs",
            __config__=ConfigDict(extra="forbid", allow_inf_nan=False, protected_namespaces=()),
            **{key: _field(knob) for key, knob in self.knobs.items()},
        )

    def check(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Return the values that a recipe holds. Raise pydantic's error for a wrong key or value.

        A plug-in that is neither chosen nor set is left out, so the recipe opens without it.
        """
        for role in CHOOSERS.keys() & self.knobs.keys() & given.keys():
            if given[role] not in (None, *self.knobs[role].choices):
                raise InputError(
                    f"{role} must be one of {', '.join(self.knobs[role].choices)}, not "
                    f"{quote(given[role])}.",
                    host_advice="A plug-in's method needs --plugin FILE, or in Python its import.",
                )
        defaulted = {key for key in self.knobs if given.get(key) is None}
        values = dict(self._model(**{key: given[key] for key in given if key not in defaulted}))
        for method in self.plugins:
            if not method.is_chosen_or_set(values):
                values = {key: value for key, value in values.items() if key not in method.keys}
        return values

    def _chooser(self, first: Method) -> Knob:
        label, help_text = CHOOSERS[first.role]
        return Knob(
            key=first.role,
            label=label,
            help=help_text,
            flag_help=help_text,
            type=str,
            default=first.name,
            choices=tuple(method.name for method in self.methods if method.role == first.role),
        )


def method_knobs(kind: str, own_keys: frozenset[str]) -> MethodKnobs:
    """Return what the methods that are declared now add to a kind with these keys of its own."""
    return _cached(tuple(method for method in all_methods() if kind in method.kinds), own_keys)


_cached = lru_cache(maxsize=16)(MethodKnobs)


def _field(knob: Knob) -> Any:
    if knob.choices:
        return Literal[knob.choices], knob.default
    if knob.range:
        return knob.type, Field(knob.default, ge=knob.range.low, le=knob.range.high)
    return knob.type, Field(knob.default, max_length=MAX_TEXT_LENGTH if knob.type is str else None)
