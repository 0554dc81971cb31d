"""What a sweep will run: a recipe for each cell, and each cell at each seed."""

import math
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple, Self

from pipelines.core.entry import ModelDownload
from pipelines.core.errors import InputError
from pipelines.core.knobs import normalise_key
from pipelines.core.metrics import BaselineMetric, Metric, SpreadMetric
from pipelines.core.recipe import MAX_SEED, Recipe
from pipelines.core.validation import quote
from pipelines.core.values import is_same_value
from pipelines.methods.recipe import format_record, parse_record
from pipelines.tools.sweep.axes import MAX_RUNS, Axis, find_swept_knob
from pipelines.tools.sweep.model_axis import pinned_defaults, settings_for_model

MAX_NAMES_CHARACTERS = 1000  # of a list of metrics or knobs, which may come from a stranger


@dataclass(frozen=True)
class Cell:
    """One combination of the swept knobs' values. The seed is no part of it."""

    values: dict[str, str]  # as they were typed, by key
    recipe: Recipe
    baseline: int  # the index of the cell that it is compared with, which may be itself

    @property
    def label(self) -> str:
        """Its values in words, such as "cfg = 2, steps = 10"."""
        return ", ".join(f"{key} = {value}" for key, value in self.values.items())


class Run(NamedTuple):
    """One cell at one seed."""

    number: int  # from 0, with the first axis changing fastest
    cell: int  # its index
    seed: int


@dataclass(frozen=True)
class Sweep:
    """A base recipe, and the runs that vary it. All cells have the same seeds."""

    base: Recipe
    axes: list[Axis]  # the columns', and then the rows'; several seeds are an axis too
    cells: list[Cell]
    runs: list[Run]
    metrics: list[Metric]
    notes: list[str]
    request: dict[str, Any]  # what links and grids store of it, beside the base recipe
    max_runs: int

    @classmethod
    def plan(
        cls,
        base: Recipe,
        x: str | None = None,
        y: str | None = None,
        seeds: int | str = 1,
        metrics: str | Sequence[str | Metric] = (),
        baseline: str | None = None,
        held: str | Collection[str] = (),
        max_runs: int = MAX_RUNS,
    ) -> Self:
        """Make a sweep from what the user typed or a link stored. Every cell is checked now.

        Args:
            base: What all runs share.
            x: The columns, as "KNOB=VALUES".
            y: The rows, likewise.
            seeds: How many seeds each cell gets, counting up from the base's.
            metrics: What to measure. Text has commas between the names.
            baseline: "KNOB=VALUE", the cells to compare with. By default it is the first cell.
            held: Knobs that keep the base's value with every model, even if that is its default.
            max_runs: The most runs to accept.
        """
        typed_axes = dict(zip("xy", filter(None, (x, y)), strict=False))
        knobs = base.knobs(base.entry)
        axes = [Axis.parse(text, knobs, max_runs) for text in typed_axes.values()]
        if len({axis.key for axis in axes}) < len(axes):
            raise InputError(f"Both axes sweep {axes[0].key}. Choose two different knobs.")
        seed_count = _parse_seed_count(seeds)
        if not axes and seed_count == 1:
            raise InputError("Choose a knob to sweep, such as --x seed=1,2,3.")
        size = seed_count * math.prod(len(axis.values) for axis in axes)
        if size > max_runs:
            raise InputError(f"A sweep may have {max_runs:,} runs, and this one has {size:,}.")

        if base.output_count > 1:
            base = base.changed(count=1)
        seed_values = _list_seeds(base, axes, seed_count)
        knob_axes = [axis for axis in axes if axis.key != "seed"]
        if seed_count > 1:
            axes.append(Axis("seed", tuple(str(seed) for seed in seed_values)))

        has_model_axis = any(axis.key == "model" for axis in axes)
        held = pinned_defaults(base, _split_names(held)) if has_model_axis else []
        notes: list[str] = []
        cells = _make_cells(base, knob_axes, baseline, held, notes)
        chosen_metrics = find_metrics(type(base), metrics)
        _check_comparisons(chosen_metrics, len(cells), len(seed_values))
        _check_column_names(axes, chosen_metrics)

        listed = base.metrics()  # a Python function is not among them, and cannot be stored
        names = [metric.name for metric in chosen_metrics if metric == listed.get(metric.name)]
        request = typed_axes | {
            "seeds": seed_count if seed_count > 1 else None,
            "metrics": ",".join(names),
            "baseline": baseline,
            "held": ",".join(held),
        }
        return cls(
            base=base,
            axes=axes,
            cells=cells,
            runs=_list_runs(axes, cells, seed_values),
            metrics=chosen_metrics,
            notes=list(dict.fromkeys(notes)),
            request={key: value for key, value in request.items() if value},
            max_runs=max_runs,
        )

    @property
    def knob_axes(self) -> list[Axis]:
        """The axes that make the cells: all but the seed's."""
        return [axis for axis in self.axes if axis.key != "seed"]

    @property
    def seed_count(self) -> int:
        """How many seeds each cell has."""
        return len(self.runs) // len(self.cells)

    @property
    def judges(self) -> list[ModelDownload]:
        """The models that its metrics need on disk."""
        return [metric.judge for metric in self.metrics if metric.judge]

    @property
    def makes_pictures(self) -> bool:
        """Whether the results can be laid out as one picture."""
        return self.base.output_suffix == ".png"

    def describe_shared_values(self, cells: Iterable[int]) -> str:
        """Return the values that these cells all have, as `--baseline` takes them."""
        first, *others = (self.cells[index].values for index in cells)
        shared = [key for key in first if all(other[key] == first[key] for other in others)]
        return ", ".join(f"{key} = {first[key]}" for key in shared)

    def recipe(self, run: Run) -> Recipe:
        """Return a run's recipe. Its cell and its seed have been checked already."""
        return self.cells[run.cell].recipe.model_copy(update={"seed": run.seed})

    def input_paths(self) -> dict[Path, str]:
        """Return the files that its runs read, each with what to call it."""
        recipes = [self.base, *(cell.recipe for cell in self.cells)]
        return {path: noun for recipe in recipes for path, noun in recipe.input_paths().items()}

    def to_dict(self) -> dict[str, Any]:
        """Return the sweep as links and grids store it: the base recipe and the request."""
        fields = self.base.to_dict() | self.request
        # An axis may name a plug-in that the base does not use.
        recipes = [self.base, *(cell.recipe for cell in self.cells)]
        record: dict[str, str] = {}
        for recipe in {recipe.methods: recipe for recipe in recipes}.values():
            record |= parse_record(recipe.with_current_methods()[0].methods)
        return fields | {"methods": format_record(record)}

    def describe_size(self) -> str:
        """Say how many runs the sweep has, and how much work they are."""
        unit = self.base.work().unit
        total = self.seed_count * sum(cell.recipe.work().amount for cell in self.cells)
        return f"{len(self.runs):,} of at most {self.max_runs:,} runs, {total:,} {unit}s in all."


def _parse_seed_count(seeds: object) -> int:
    try:
        count = int(str(seeds))
    except ValueError:
        count = 0
    if not 1 <= count <= MAX_SEED:
        raise InputError(f"seeds must be a whole number of at least 1, not {quote(seeds)}.")
    return count


def _list_seeds(base: Recipe, axes: Sequence[Axis], count: int) -> list[int]:
    """Return the seeds that every cell gets: an axis's, or else those from the base's on."""
    for axis in axes:
        if axis.key == "seed":
            if count > 1:
                raise InputError("Give either a number of seeds or an axis of seeds, not both.")
            return [base.changed(seed=value).seed for value in axis.values]
    highest_first_seed = MAX_SEED + 1 - count
    if base.seed > highest_first_seed:
        raise InputError(f"seed must be from 0 to {highest_first_seed} for {count} seeds.")
    return list(range(base.seed, base.seed + count))


def _combinations(axes: Sequence[Axis]) -> Iterator[dict[str, str]]:
    """Yield each combination of the axes' values by key, with the first axis changing fastest."""
    keys = [axis.key for axis in axes]
    for slowest_first in product(*(axis.values for axis in reversed(axes))):
        yield dict(zip(keys, reversed(slowest_first), strict=True))


def _make_cells(
    base: Recipe,
    axes: Sequence[Axis],
    baseline: str | None,
    held: Collection[str],
    notes: list[str],
) -> list[Cell]:
    combinations = list(_combinations(axes))
    index_of = {tuple(values.values()): index for index, values in enumerate(combinations)}
    baseline_values = _parse_baseline(baseline, base, axes) if baseline else combinations[0]

    cells = []
    for values in combinations:
        entry = base.find_model(values.get("model", base.model))
        if entry.name == base.model:
            recipe = base.changed(**values)
        else:
            settings, dropped = settings_for_model(base, held, entry)
            recipe = type(base)(**settings | values)
            if dropped:
                notes.append(f"Left out for {entry.name}, which lacks them: {', '.join(dropped)}.")
        compared_with = values | baseline_values
        cells.append(Cell(values, recipe, index_of[tuple(compared_with.values())]))
    return cells


def _parse_baseline(text: str, base: Recipe, axes: Sequence[Axis]) -> dict[str, str]:
    """Return the values that "KNOB=VALUE" names, by key and as their axes spell them.

    A cell's label, such as "cfg = 2, steps = 5", names both of its values.
    """
    keys = "|".join(re.escape(axis.key) for axis in axes)
    named = {}
    for part in re.split(rf",(?=\s*(?:{keys})\s*=)", text, maxsplit=1):
        knob = find_swept_knob(part, base.knobs())
        wanted = knob.normalise(part.partition("=")[2].strip())
        values = [value for axis in axes if axis.key == knob.key for value in axis.values]
        matches = [value for value in values if is_same_value(knob.normalise(value), wanted)]
        if not matches:
            raise InputError(
                f"The baseline must be one of the swept values, and {part.strip()!r:.60} is not."
            )
        named[knob.key] = matches[0]
    return named


def _list_runs(axes: Sequence[Axis], cells: Sequence[Cell], seeds: Sequence[int]) -> list[Run]:
    index_of = {tuple(cell.values.values()): index for index, cell in enumerate(cells)}
    typed_seeds = next((axis.values for axis in axes if axis.key == "seed"), [None])
    seed_of = dict(zip(typed_seeds, seeds, strict=True))
    runs = []
    for number, values in enumerate(_combinations(axes)):
        seed = seed_of[values.pop("seed", None)]
        runs.append(Run(number, index_of[tuple(values.values())], seed))
    return runs


def _split_names(names: str | Collection[str]) -> list[str]:
    text = names if isinstance(names, str) else ",".join(names)
    if len(text) > MAX_NAMES_CHARACTERS:
        raise InputError(f"A list of names may have {MAX_NAMES_CHARACTERS:,} characters.")
    return [normalise_key(name) for name in text.split(",") if name.strip()]


def find_metrics(recipe_class: type[Recipe], wanted: str | Sequence[str | Metric]) -> list[Metric]:
    """Look up metrics by name, among one kind's. Text may have commas between several names."""
    listed = recipe_class.metrics()
    found: dict[str, Metric] = {}
    for item in [wanted] if isinstance(wanted, str) else wanted:
        if isinstance(item, Metric):
            found[item.name] = item
            continue
        for name in _split_names(item):
            if name not in listed:
                raise InputError(
                    f"{recipe_class.kind_name()} has no metric {name!r:.40}. "
                    f"Choose from: {', '.join(listed)}."
                )
            found[name] = listed[name]
    return list(found.values())


def _check_column_names(axes: Sequence[Axis], metrics: Sequence[Metric]) -> None:
    """Refuse a plug-in's knob that has the name of a metric, which would replace its values."""
    for axis in axes:
        if any(axis.key == metric.name for metric in metrics):
            raise InputError(f"A knob and a metric cannot share the column {axis.key}.")


def _check_comparisons(metrics: Sequence[Metric], cell_count: int, seed_count: int) -> None:
    """Refuse a metric that would have nothing to compare a run with."""
    for metric in metrics:
        if isinstance(metric, BaselineMetric) and cell_count < 2:
            raise InputError(
                f"{metric.name} compares cells at the same seed. Sweep another knob than the seed, "
                "at two values or more."
            )
        if isinstance(metric, SpreadMetric) and seed_count < 2:
            raise InputError(f"{metric.name} compares a cell's seeds. Ask for two seeds or more.")
