"""`triptych replay`."""

from components.commands import stored_recipe as stored
from components.commands.options import AsJson, BaseUrl, Device, Output, TraceFile
from components.commands.sweep import Targets, run_sweep
from components.commands.terminal import run_and_report
from pipelines import InputError
from pipelines.sharing.links import LOCAL_PAGE


def replay(
    source: stored.Source,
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
    trace: TraceFile = None,
) -> None:
    """Make a result again from its file or its link."""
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
    if trace and opened.sweep:
        raise InputError("A trace is of one run, and this is a sweep. Replay one of its results.")
    if opened.sweep:
        run_sweep(opened, opened.sweep, Targets(output), as_json, base_url)
    else:
        run_and_report(opened.recipe, output, as_json, base_url, trace)
