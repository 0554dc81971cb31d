"""`triptych replay`."""

from components.commands.options import AsJson, BaseUrl, Output, TraceFile
from components.commands.stored_recipe import OpenedRecipe, takes_stored_recipe
from components.commands.sweep import OutputPaths, run_sweep
from components.commands.terminal import run_and_report
from pipelines import InputError
from pipelines.sharing.links import LOCAL_PAGE


@takes_stored_recipe
def replay(
    opened: OpenedRecipe,
    output: Output = None,
    as_json: AsJson = False,
    base_url: BaseUrl = LOCAL_PAGE,
    trace: TraceFile = None,
) -> None:
    """Make a result again from its file or its link."""
    if trace and opened.sweep:
        raise InputError("A trace is of one run, and this is a sweep. Replay one of its results.")
    if opened.sweep:
        run_sweep(opened, opened.sweep, OutputPaths(output), as_json, base_url)
    else:
        run_and_report(opened.recipe, output, as_json, base_url, trace)
