"""`python -m benchmarks.cluster`: what a local Ray adds to each run of a built-in model."""

from collections.abc import Callable
from functools import partial
from statistics import median
from time import perf_counter
from typing import Any

import typer

from benchmarks.timing import machine
from components.commands.engines import open_engine
from pipelines.backend.device import HOST
from pipelines.core.recipe import Recipe
from pipelines.engines.local import LOCAL_ENGINE, Engine
from pipelines.kinds import as_recipe
from pipelines.runner import stream_with_trace

ROUNDS = 11
RECIPES = [
    as_recipe({"kind": kind, key: "a fox and an owl", "seed": 0})
    for kind, key in (("flow", "prompt"), ("tokens", "prompt"), ("speech", "text"))
]


def finished(engine: Engine, recipe: Recipe) -> Any:
    ((_, (result,)),) = engine.run_batches([[recipe]])
    return result


def streamed(engine: Engine, recipe: Recipe) -> Any:
    *_, result = engine.run(stream_with_trace, recipe)
    return result


def report(name: str, run: Callable[[Engine, Recipe], Any], engine: Engine) -> None:
    """The same recipe here and there, in turn."""
    for recipe in RECIPES:
        here, there = [], []
        for _ in range(ROUNDS):
            here.append(seconds(partial(run, LOCAL_ENGINE, recipe)))
            there.append(seconds(partial(run, engine, recipe)))
        print(f"{name}, {recipe.kind}: {median(here):.3f} s here, {median(there):.3f} s on Ray")


def seconds(work: Callable[[], object]) -> float:
    started = perf_counter()
    work()
    return perf_counter() - started


def main(serve: bool = False) -> None:
    print(machine(HOST))
    started = perf_counter()
    name, run = ("Serve", streamed) if serve else ("actor", finished)
    with open_engine("local", 1, serving=serve) as engine:
        run(engine, RECIPES[0])
        print(f"the first result came after {perf_counter() - started:.0f} s")
        report(name, run, engine)


if __name__ == "__main__":
    typer.run(main)
