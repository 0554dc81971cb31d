"""`python -m docs.scripts.sweeps` runs the explanations' commands, and keeps the figures they make.

The pages are the only record of those commands, so a figure cannot drift from its own.
"""

import re
import shlex
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

from docs.scripts.pictures import FOLDER, save_with_palette

ROOT = FOLDER.parents[1]
COMMAND = re.compile(r"^triptych (.*)", re.M)
FIGURE = re.compile(r"\]\(\.\./images/(.+?)\)")


def redraw(page: Path) -> None:
    """Run a page's commands in an empty folder, and save those of its figures that they wrote."""
    text = page.read_text("utf-8")
    with TemporaryDirectory() as folder:
        for arguments in COMMAND.findall(text.replace("\\\n", " ")):
            command = [sys.executable, "-m", "components.commands", *shlex.split(arguments)]
            subprocess.run([*command, "--device", "cpu"], cwd=folder, check=True)
        for name in FIGURE.findall(text):
            path = Path(folder, name)
            if path.exists():
                with Image.open(path) as figure:
                    save_with_palette(figure, name, colours=128)


def main() -> None:
    """Redraw the figures of every explanation."""
    for page in sorted((ROOT / "docs" / "explanation").glob("*.md")):
        redraw(page)


if __name__ == "__main__":
    main()
