"""The mosaic's release, and the layout of folders like it."""

from pipelines.catalog.hub import repository_files
from pipelines.catalog.layouts import Layout
from pipelines.core.entry import ModelEntry

from .family import MosaicFamily

FAMILY = MosaicFamily(grid=4, vocab_size=16)
RELEASE = ModelEntry(
    name="mosaic",
    kind="tokens",
    family=FAMILY,
    files=repository_files("someone/mosaic", "main", weights=("mosaic.safetensors", 50_000)),
    licence="MIT",
    about="Sixteen tiles, each in one of sixteen colours.",
    supported_knobs=frozenset({"prompt"}),
    defaults={"top_k": 0},
    ranges=FAMILY.knob_ranges(),
)

RELEASES = (RELEASE,)
LAYOUTS = (Layout(RELEASE),)
