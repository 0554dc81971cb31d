"""How the built-in weights are made and scored. Not installed; see docs/how-to/retrain.md."""

from pathlib import Path

import pipelines  # noqa: F401 (it sets the thread policy, which must come before torch)

ROOT = Path(__file__).parent.parent
ASSETS = ROOT / "assets"
RUNS = ROOT / "runs"  # data and resumable state, ignored by git
