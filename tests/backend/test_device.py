import subprocess
import sys

import pytest
import torch

from pipelines import InputError
from pipelines.backend.device import Backend
from tests.support import ROOT


@pytest.mark.parametrize(
    ("cuda", "mps", "expected"),
    [
        ((9, 0), True, ("cuda", "bfloat16")),
        ((7, 5), False, ("cuda", "bfloat16")),
        (None, True, ("mps", "float32")),
        (None, False, ("cpu", "float32")),
    ],
)
def test_auto_prefers_cuda_then_mps(cuda, mps, expected, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(cuda))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: int(bool(cuda)))
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: cuda)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    backend = Backend.select()
    assert (backend.device.type, backend.precision) == expected


@pytest.mark.parametrize(
    ("device", "message"), [("tpu", "Unknown"), ("cuda:x", "Unknown"), ("cuda:99", "not available")]
)
def test_a_wrong_device_is_named(device, message):
    with pytest.raises(InputError, match=message):
        Backend.select(device)


def test_importing_does_not_touch_cuda():
    program = (
        "import torch\n"
        "def refuse(*_): raise SystemExit('CUDA was asked')\n"
        "torch.cuda._lazy_init = torch.cuda.is_available = torch.cuda.device_count = refuse\n"
        "import pipelines.flow.pipeline, pipelines.tokens.pipeline\n"
        "import pipelines.speech.families.small_voice.pipeline\n"
        "import pipelines.speech.families.cosyvoice.pipeline\n"
    )
    assert subprocess.run([sys.executable, "-c", program], cwd=ROOT).returncode == 0


def test_only_the_backend_mentions_cuda():
    files = [*ROOT.glob("pipelines/**/*.py"), *ROOT.glob("components/**/*.py")]
    assert {f.parent.name for f in files if "torch.cuda" in f.read_text("utf-8")} == {"backend"}
