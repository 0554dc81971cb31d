"""The models on the Hub that Triptych lists by name.

Add a fine-tune here, as a copy of its family's release with another name and other files. This list
has no say in how folders are recognised: each family describes its own layouts.
"""

from pipelines.core.entry import ModelEntry
from pipelines.flow.families.bagel import releases as bagel
from pipelines.flow.families.diffusers import releases as diffusers_releases
from pipelines.flow.families.omnigen import releases as omnigen
from pipelines.speech.families.cosyvoice import releases as cosyvoice
from pipelines.tokens.families.llamagen import releases as llamagen

ENTRIES: list[ModelEntry] = [
    *omnigen.RELEASES,
    *bagel.RELEASES,
    *diffusers_releases.RELEASES,
    *llamagen.RELEASES,
    *cosyvoice.RELEASES,
]
