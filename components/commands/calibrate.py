"""`triptych calibrate`."""

import json
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from components.commands.downloads import choose_default_model
from components.commands.options import AsJson, BaseUrl, Device, Precision, output_option
from components.commands.terminal import print_notes, show_progress
from pipelines import FlowRecipe
from pipelines.files import writing
from pipelines.files.overwrites import refuse_overwrites
from pipelines.sharing.links import LOCAL_PAGE
from pipelines.tools.calibration.settings import DEFAULT_ORDER, DEFAULT_STEPS
from pipelines.tools.calibration.start import calibrate_source, link_with_profile
from pipelines.tools.calibration.trajectories import fit_trajectories

# Of a model's files, only those that end in .json could be a profile's target.
MODEL_JSON_FILES = ("*config.json", "*index.json", "*token*.json", "vocab.json")


def calibrate(
    model: Annotated[
        str | None, typer.Option(help="A flow model, or a diffusers pipeline's folder or Hub id.")
    ] = None,
    prompts: Annotated[
        Path | None, typer.Option(help="A text file, one prompt a line.  [default: examples]")
    ] = None,
    steps: Annotated[int, typer.Option(help="Denoising steps in each run.")] = DEFAULT_STEPS,
    order: Annotated[int, typer.Option(help="The fitted polynomial's order.")] = DEFAULT_ORDER,
    trajectories: Annotated[
        Path | None, typer.Option(help="Fit to this recorded .npz; --model then only names it.")
    ] = None,
    width: Annotated[int | None, typer.Option(help="[default: the model's]")] = None,
    height: Annotated[int | None, typer.Option(help="[default: the model's]")] = None,
    cfg: Annotated[float | None, typer.Option(help="[default: the model's]")] = None,
    seed: Annotated[int, typer.Option(help="Prompt i runs with seed + i.")] = 0,
    device: Device = "auto",
    precision: Precision = "auto",
    output: Annotated[
        Path | None, output_option("-o", "--output", help="The .json file to write, or a folder.")
    ] = None,
    as_json: AsJson = False,
    base_url: BaseUrl = LOCAL_PAGE,
) -> None:
    """Make a TeaCache profile for a model, and measure what skipping steps buys."""
    refuse_overwrites(_input_paths(model, prompts, trajectories), [output])
    writing.check_file_target(output, ".json")
    if trajectories:
        report = fit_trajectories(trajectories, model or trajectories.stem, order)
    else:
        optional_settings = {"width": width, "height": height, "cfg": cfg}
        events = calibrate_source(
            source=model or choose_default_model(FlowRecipe.models(), device).name,
            prompts_file=prompts,
            numbers={"steps": steps, "order": order, "seed": seed},
            device=device,
            precision=precision,
            **{key: value for key, value in optional_settings.items() if value is not None},
        )
        report = show_progress(events)

    path = writing.write_to_target(report.to_json().encode(), output, report.file_name)
    print_notes(report.notes)
    print(report.to_text(), file=sys.stderr)
    if as_json:
        link = link_with_profile(report, base_url)
        print(json.dumps({"profile": report.to_dict(), "link": link, "files": [str(path)]}))
    else:
        print(path)


def _input_paths(model: str | None, *files: Path | None) -> dict[Path, str]:
    """Return the files that a calibration reads. A profile that lies beside a model is not one."""
    inputs = {path.expanduser(): "input file" for path in files if path}
    if model and os.path.isdir(folder := os.path.expanduser(model)):  # noqa: PTH111, PTH112
        for pattern in MODEL_JSON_FILES:
            inputs |= dict.fromkeys(Path(folder).rglob(pattern), "model file")
    return inputs
