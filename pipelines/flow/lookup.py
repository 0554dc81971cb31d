"""The families of flow models. This is the one file that names them all."""

from pipelines.core.entry import ModelEntry
from pipelines.flow.families.bagel.family import BagelFamily
from pipelines.flow.families.diffusers.family import DiffusersFamily
from pipelines.flow.families.omnigen.family import OmniGenFamily
from pipelines.flow.family import Family

FAMILIES: dict[str, Family] = {
    "emoji": OmniGenFamily(),
    "omnigen": OmniGenFamily(),
    "bagel": BagelFamily(),
    "diffusers": DiffusersFamily(),
}


def family_of(entry: ModelEntry) -> Family:
    """Return the family that runs a flow model."""
    return FAMILIES[entry.family]
