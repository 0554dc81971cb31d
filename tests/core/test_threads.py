"""Every way to start Triptych sets the thread policy before torch is imported."""

import os
import subprocess
import sys

import pytest

from tests.support import ROOT

# Says what OpenMP would read, and ends the process before the slow import.
TORCH = """import os
print("policy:", os.environ.get("OMP_WAIT_POLICY"), flush=True)
os._exit(0)
"""


def policy_seen_by_torch(arguments, folder, **variables):
    (folder / "torch.py").write_text(TORCH)
    (folder / "spaces.py").write_text("import torch")  # as on ZeroGPU
    environment = {key: value for key, value in os.environ.items() if key != "OMP_WAIT_POLICY"}
    environment |= {"PYTHONPATH": f"{folder}{os.pathsep}{ROOT}", **variables}
    command = [sys.executable, *arguments]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert "policy: " in done.stdout, done.stderr
    return done.stdout.split()[-1]


@pytest.mark.parametrize(
    "arguments",
    [
        ["-m", "components.commands", "flow", "cat"],
        [ROOT / "app.py"],
        ["-c", "import pipelines, torch"],
        ["-m", "benchmarks.quantization"],
        ["-m", "training.score"],
        ["-m", "scripts.space", "--to", "space", "--plugin", "spaces.py"],
    ],
    ids=["cli", "app", "package", "benchmarks", "training", "scripts"],
)
def test_idle_threads_sleep(arguments, tmp_path):
    assert policy_seen_by_torch(arguments, tmp_path) == "PASSIVE"


def test_the_users_own_policy_wins(tmp_path):
    arguments = ["-m", "components.commands", "flow", "cat"]
    assert policy_seen_by_torch(arguments, tmp_path, OMP_WAIT_POLICY="ACTIVE") == "ACTIVE"
