"""A speech model that is a language model, whose every token is a beep."""

from pipelines.catalog.hub import repository_files
from pipelines.catalog.layouts import Layout
from pipelines.core.entry import ModelEntry
from pipelines.speech.family import Family


class BeepFamily(Family):
    def load(self, entry, backend):
        from .model import load_beeper

        return load_beeper(entry, backend)

    def start_run(self, model, settings, run):
        from .model import BeepRun

        return BeepRun(model, settings, run)


RELEASE = ModelEntry(
    name="beeper",
    kind="speech",
    family=BeepFamily(),
    files=repository_files("someone/beeper", "main", weights=("beeper.safetensors", 50_000)),
    licence="MIT",
    about="A beep for each token.",
    defaults={"min_tokens": 8, "max_tokens": 8},
)
RELEASES = (RELEASE,)
LAYOUTS = (Layout(RELEASE),)
