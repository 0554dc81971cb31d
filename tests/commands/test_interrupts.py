"""Ctrl-C during an import, and errors of the system, end a command without a traceback."""

import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT

# Presses Ctrl-C inside the import of a library that then turns it into another error, as NumPy's
# C extension does.
INTERRUPTED_IMPORT = """
import runpy, signal, sys

library = sys.argv.pop(1)
sys.argv.pop(0)

class Interrupter:
    def find_spec(self, name, *_):
        if name == library:
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt:
                raise RuntimeError("the library could not start")

sys.meta_path.insert(0, Interrupter())
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@pytest.mark.parametrize(
    ("library", "program", "arguments"),
    [
        ("typer", "components/commands/__main__.py", ["--help"]),
        ("numpy", "components/commands/__main__.py", ["models"]),
        ("torch", "components/commands/__main__.py", ["flow", "a fox"]),
        ("spaces", "app.py", []),
    ],
)
def test_ctrl_c_during_an_import_is_quiet(library, program, arguments, tmp_path):
    finished = subprocess.run(
        [sys.executable, "-c", INTERRUPTED_IMPORT, library, ROOT / program, *arguments],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
        timeout=120,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert (finished.returncode, finished.stderr) == (130, "")
    assert not list(tmp_path.iterdir())


def test_a_disk_out_of_inodes_gets_one_message(triptych, monkeypatch):
    Path("runs.jsonl").write_text('{"kind": "flow", "prompt": "a fox"}')

    def refuse(path, *_, **__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))

    monkeypatch.setattr(os, "mkdir", refuse)
    code, _, errors = triptych("batch runs.jsonl -o results")
    assert code != 0 and len(errors.splitlines()) == 1
    assert "No space left on device" in errors and "results" in errors
