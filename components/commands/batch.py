"""`triptych batch`."""

import json
import sys
from collections import Counter
from collections.abc import Generator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer
from tqdm import tqdm

from components.commands.engines import open_engine
from components.commands.options import (
    AsJson,
    Device,
    Precision,
    RayAddress,
    Workers,
    output_option,
)
from components.commands.terminal import print_notes
from pipelines.files.overwrites import refuse_overwrites
from pipelines.tools.batch.manifest import Manifest, Record, bookkeeping_files, open_manifest
from pipelines.tools.batch.rows import Row, check_rows
from pipelines.tools.batch.scheduler import run_rows
from pipelines.tools.batch.tables import read_lines


def batch(
    file: Annotated[Path, typer.Argument(help="Recipes, as CSV, JSON Lines or a JSON list.")],
    output: Annotated[Path, output_option("-o", "--output", help="The folder to write into.")],
    device: Device = "auto",
    precision: Precision = "auto",
    ray: RayAddress = None,
    workers: Workers = None,
    as_json: AsJson = False,
) -> None:
    """Run a file of recipes. After an interruption, the same command goes on where it stopped."""
    refuse_overwrites({file.expanduser(): "batch file"}, bookkeeping_files(output), [output])
    notes: list[str] = []
    lines = read_lines(file, notes)
    print_notes(notes)
    with open_manifest(output, file.name) as manifest:
        defaults = {"device": device, "precision": precision}
        rows = list(check_rows(lines, file.parent, manifest.salt, **defaults))
        if notes or any(row.error for row in rows):
            manifest.require_plugins()  # without one, its columns would pass for remarks
        remaining = manifest.resume(rows)
        done_earlier = len(rows) - len(remaining)
        with (
            tqdm(total=len(rows), initial=done_earlier, unit="row", disable=None) as bar,
            closing(_finish_rows(remaining, manifest, ray, workers)) as records,
        ):
            for record in records:
                bar.update()
                for message in _messages(record):
                    bar.write(message, sys.stderr)
        manifest.rewrite_in_order()

    statuses = Counter(record["status"] for record in manifest.records.values())
    done = statuses["done"]
    failed = statuses["failed"]
    print(f"{done} done ({done_earlier} earlier), {failed} failed.", file=sys.stderr)
    if as_json:
        counts = {"done": done, "earlier": done_earlier, "failed": failed}
        print(json.dumps(counts | {"manifest": str(manifest.path)}))
    else:
        print(manifest.path)
    if failed:
        raise typer.Exit(1)


def _finish_rows(
    rows: Sequence[Row], manifest: Manifest, ray_address: str | None, workers: int | None
) -> Generator[Record, None, None]:
    """Yield each row's record. The invalid rows come first, since they need no engine."""
    for row in rows:
        if row.error:
            yield manifest.add(row, row.error)
    valid_rows = [row for row in rows if not row.error]
    if valid_rows:
        with (
            open_engine(ray_address, workers, serving=False) as engine,
            closing(run_rows(valid_rows, engine)) as finished,
        ):
            for row, outcome in finished:
                yield manifest.add(row, outcome)


def _messages(record: Record) -> list[str]:
    if "error" in record:
        return [f"Row {record['row']}: {record['error']}"]
    return [f"Row {record['row']}, note: {note}" for note in record["notes"]]
