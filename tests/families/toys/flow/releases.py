"""A flow model that heads straight for one colour. Its folder has a name that others use too."""

from dataclasses import replace
from types import SimpleNamespace

from pipelines.catalog import hub
from pipelines.catalog.hub import repository_files
from pipelines.core.entry import ModelEntry
from pipelines.flow.family import Family


class FlatFamily(Family):
    def load(self, entry, backend):
        from pipelines.checkpoints.reading import WeightsFile, fingerprint

        path = hub.local_paths(entry.files)["weights"]
        colour = WeightsFile(path).read("colour").view(1, 3, 1, 1).clone()
        return SimpleNamespace(
            colour=colour, fingerprint=fingerprint([path]), place=lambda *_: None
        )

    def draw(self, model, request):
        import torch

        from pipelines.runtime.pixels import to_images

        width, height = request.size
        pixels = torch.randn(1, 3, height, width, generator=request.generator)
        for steps_left in range(request.settings.steps, 0, -1):
            pixels += (model.colour - pixels) / steps_left
            yield pixels
        return to_images(pixels)[0]


RELEASE = ModelEntry(
    name="flat",
    kind="flow",
    family=FlatFamily(),
    files=repository_files("someone/flat", "main", weights=("model.safetensors", 100)),
    licence="MIT",
    about="One colour.",
    defaults={"width": 32, "height": 16, "steps": 4},
)
RELEASES = (RELEASE,)


def recognise(listing):
    if (
        not listing.find("config.json")
        or listing.read_json("config.json").get("model_type") != "flat"
    ):
        return None
    return replace(
        RELEASE, name=listing.name, files={"weights": listing.require("model.safetensors")}
    )
