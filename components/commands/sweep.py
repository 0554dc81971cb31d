"""`triptych sweep`."""

import json
import shutil
import sys
from collections.abc import Mapping
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import typer
from tqdm import tqdm

from components.commands import stored_recipe as stored
from components.commands.downloads import confirm_stored_model
from components.commands.engines import batch_engine
from components.commands.options import (
    AsJson,
    BaseUrl,
    Device,
    Output,
    RayAddress,
    Workers,
    output_option,
)
from components.commands.sweep_folder import lasting_seed, open_hidden_folder
from components.commands.terminal import print_notes, show_progress
from pipelines import InputError, SweepResult
from pipelines.catalog import registry
from pipelines.core.recipe import Recipe
from pipelines.files import writing
from pipelines.files.overwrites import refuse_overwrites
from pipelines.sharing.links import LOCAL_PAGE, to_link
from pipelines.tools.batch.manifest import Manifest, bookkeeping_files, open_manifest
from pipelines.tools.sweep import running
from pipelines.tools.sweep.axes import Axis, write_axis
from pipelines.tools.sweep.measuring import FinishedRun
from pipelines.tools.sweep.model_axis import typed_keys
from pipelines.tools.sweep.plan import Sweep
from pipelines.tools.sweep.result import PLOT_SUFFIXES
from pipelines.tools.sweep.tables import render_runs

X_HELP = "The columns, such as cfg=1,2,4, or cfg=1:4:0.5 for a range, or model=A,B."
METRIC_HELP = "What to measure, such as seconds, diversity, entropy or wer. Repeat it for each."
BASELINE_HELP = "KNOB=VALUE: the cells to compare the others with.  [default: the first cell]"
PLOT_HELP = "Plot the metrics, as PNG, SVG or PDF."
RUNS_HELP = "Keep every run's file in this folder, for a later sweep to build on."


@dataclass(frozen=True)
class Targets:
    """Where a sweep's files go."""

    output: Path | None  # the grid, or the folder of a sweep of sounds
    csv: Path | None = None
    plot: Path | None = None
    runs: Path | None = None


def sweep(
    source: stored.Source,
    x: Annotated[str | None, typer.Option(help=X_HELP)] = None,
    y: Annotated[str | None, typer.Option(help="The rows, such as steps=10,20.")] = None,
    seeds: Annotated[int | None, typer.Option(help="Run every cell at so many seeds.")] = None,
    metric: Annotated[list[str] | None, typer.Option(metavar="NAME", help=METRIC_HELP)] = None,
    baseline: Annotated[str | None, typer.Option(help=BASELINE_HELP)] = None,
    csv: Annotated[Path | None, output_option(help="Write a row for each run here.")] = None,
    plot: Annotated[Path | None, output_option(help=PLOT_HELP)] = None,
    runs: Annotated[Path | None, output_option(metavar="FOLDER", help=RUNS_HELP)] = None,
    image: stored.Images = None,
    mask: stored.Mask = None,
    voice: stored.Voice = None,
    faces: stored.Faces = None,
    video: stored.Video = None,
    speaker: stored.Speakers = None,
    model: stored.Model = None,
    lora: stored.Lora = None,
    seed: stored.Seed = None,
    device: Device = "auto",
    precision: stored.StoredPrecision = None,
    output: Output = None,
    as_json: AsJson = False,
    base_url: BaseUrl = LOCAL_PAGE,
    ray: RayAddress = None,
    workers: Workers = None,
) -> None:
    """Run a recipe at several values of one or two knobs, and compare the results."""
    opened = stored.open_stored_recipe(
        source,
        changes=dict(model=model, lora=lora, seed=seed, precision=precision),
        supplied=dict(
            image=image,
            mask=mask,
            voice=voice,
            faces=faces,
            video=video,
            speaker=speaker,
            device=device,
        ),
    )
    # With no axis of its own, the command repeats the sweep that its source holds.
    request: dict[str, Any] = {} if x or y else dict(opened.sweep)
    flags = {
        "x": _list_named_models(x, opened.recipe),
        "y": _list_named_models(y, opened.recipe),
        "seeds": seeds,
        "metrics": metric or None,
        "baseline": baseline,
    }
    request |= {key: value for key, value in flags.items() if value is not None}
    run_sweep(opened, request, Targets(output, csv, plot, runs), as_json, base_url, ray, workers)


def run_sweep(
    opened: stored.Opened,
    request: Mapping[str, Any],
    targets: Targets,
    as_json: bool,
    base_url: str,
    ray_address: str | None = None,
    workers: int | None = None,
) -> None:
    """Run a sweep, save its files, and print their paths or the JSON. Exit with 1 if a run failed.

    `request` has the arguments of `Sweep.plan`.
    """
    request = {"held": typed_keys(opened.fields, opened.recipe), **request}
    plan = Sweep.plan(opened.recipe, **request)
    _check_targets(plan, targets)
    _confirm_stored_models(plan, opened)
    has_seed = opened.fields.get("seed") is not None

    with _open_runs_folder(plan, targets, has_seed) as manifest:
        print(plan.describe_size(), file=sys.stderr)
        if not has_seed:
            plan = Sweep.plan(opened.recipe.changed(seed=lasting_seed(manifest)), **request)
        finished = _finish_runs(plan, manifest, ray_address, workers)
        result = SweepResult(plan, finished)
        # A plot with a name goes first, so that a grid without one cannot take that name.
        has_named_plot = targets.plot and not targets.plot.is_dir()
        plot = result.save_plot(targets.plot) if has_named_plot else None
        if plan.makes_pictures:
            paths = [result.save_grid(targets.output)]
        else:
            paths = _save_sounds(plan, finished, targets.output)
        if targets.csv:
            paths.append(result.save_csv(targets.csv))
        if targets.plot:
            paths.append(plot or result.save_plot(targets.plot))

    print_notes(result.notes)
    files = [str(path) for path in paths]
    if as_json:
        report = {
            "recipe": result.to_dict(),
            "link": to_link(result.to_dict(), base_url),
            "files": files,
            "seconds": sum(run.seconds for run in finished.values()),
            "summary": result.summary,
        }
        print(json.dumps(report), flush=True)
    else:
        print("\n".join(files), flush=True)
    if plan.metrics:  # last, because speech has a path for every run
        print(f"\n{result}", file=sys.stderr)
    if result.failed:
        raise typer.Exit(1)


def _list_named_models(text: str | None, recipe: Recipe) -> str | None:
    """List the folders and Hub ids on an axis of models or LoRAs, and put their names on it.

    This is only for flags. A stored axis may be a stranger's, so it is never read as paths.
    """
    if not text:
        return None
    axis = Axis.parse(text, recipe.knobs())
    add_to_catalog = registry.ADD_FUNCTIONS.get(axis.key)
    if add_to_catalog is None:
        return text
    listed = {"", *registry.lora_names()}
    names = [name if name in listed else add_to_catalog(name) for name in axis.values]
    return write_axis(axis.key, names)


def _confirm_stored_models(plan: Sweep, opened: stored.Opened) -> None:
    """Ask before downloading the models on an axis that a link or a file held."""
    stored_axes = {opened.sweep.get("x"), opened.sweep.get("y")} - {None}
    if stored_axes & {plan.request.get("x"), plan.request.get("y")}:
        recipes = {cell.recipe.model: cell.recipe for cell in plan.cells}
        recipes.pop(plan.base.model, None)  # opening the source has asked about that one
        for recipe in recipes.values():
            confirm_stored_model(recipe)


def _check_targets(plan: Sweep, targets: Targets) -> None:
    output = targets.output
    grid, sounds = (output, None) if plan.makes_pictures else (None, output)
    files = [grid, targets.csv, targets.plot, *bookkeeping_files(targets.runs)]
    refuse_overwrites(plan.input_paths(), files, folders=[sounds, targets.runs])
    if plan.makes_pictures:
        writing.check_file_target(output, ".png")
    elif output and output.suffix.lower() in (".png", ".wav") and not output.is_dir():
        raise InputError(f"A sweep of {plan.base.kind} needs a folder, not the file {output}.")
    else:
        writing.check_folder_target(output)
    if targets.csv:
        writing.check_file_target(targets.csv, ".csv")
    if targets.plot:
        writing.check_file_target(targets.plot, *PLOT_SUFFIXES)


def _open_runs_folder(
    plan: Sweep, targets: Targets, has_seed: bool
) -> AbstractContextManager[Manifest]:
    if targets.runs:
        return open_manifest(targets.runs, running.BATCH_NAME)
    output = (targets.output or Path()).absolute()
    nearest_folder = next(path for path in (output, *output.parents) if path.is_dir())
    return open_hidden_folder(plan, nearest_folder, has_seed)


def _finish_runs(
    plan: Sweep, manifest: Manifest, ray_address: str | None, workers: int | None
) -> dict[int, FinishedRun]:
    """Make the runs that the folder lacks, under a progress bar. Return all, by their numbers."""
    finished, rows = running.resume(plan, manifest)
    if finished:
        print(f"{len(finished):,} of them were done earlier.", file=sys.stderr)
    if not rows:
        return finished

    for entry, events in running.downloads(plan):
        if ray_address in (None, "local"):
            show_progress(events, entry)
        else:
            print_notes([f"Each machine that lacks {entry.name} will download it."])
    with (
        batch_engine(ray_address, workers) as engine,
        tqdm(total=len(plan.runs), initial=len(finished), unit="run", disable=None) as bar,
        closing(running.run_as_batch(plan, rows, manifest, engine)) as runs,
    ):
        for run in runs:
            finished[run.number] = run
            bar.update()
    manifest.rewrite_in_order()
    return finished


def _save_sounds(
    plan: Sweep, finished: Mapping[int, FinishedRun], output: Path | None
) -> list[Path]:
    """Copy each run's file into one folder, with a page of players. The page's path is first."""
    kind = plan.base.kind
    folder = output or Path(f"sweep-{kind}-{plan.base.seed}")
    writing.remove_partial_files(folder)
    copies = dict(finished)
    paths = []
    for run in plan.runs:
        file = finished[run.number].file
        if file:
            name = f"{run.number + 1:02}-{kind}-{run.seed}{file.suffix}"
            paths.append(_copy(file, folder / name))
            copies[run.number] = replace(finished[run.number], file=paths[-1])
    page = render_runs(plan, copies, lambda path: path.name, "page.html")
    return [writing.write_new_file(page.encode(), folder / f"sweep-{plan.base.seed}.html"), *paths]


def _copy(source: Path, wanted: Path) -> Path:
    def write(path: Path) -> None:
        shutil.copyfile(source, path)

    return writing.write_new_file(write, wanted)
