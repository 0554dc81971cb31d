"""Reading a model_index.json, in which a pipeline of diffusers' names its components."""

from collections.abc import Mapping
from typing import Any

from pipelines.catalog.listing import Listing

INDEX = "model_index.json"
# These serve only image prompts and prompt rewriting, which are never asked for.
UNUSED_COMPONENTS = (
    "image_encoder",
    "feature_extractor",
    "text_processor",
    "pe",
    "pe_tokenizer",
    "prompt_enhancer_head",
)


def used_components(index: Mapping[str, Any]) -> dict[str, tuple[str, str]]:
    """Return the library and the class of each component that a run needs, by its folder's name."""
    return {
        name: (str(value[0]), str(value[1]))
        for name, value in index.items()
        if not name.startswith("_") and name not in UNUSED_COMPONENTS
        if isinstance(value, list) and len(value) == 2 and all(isinstance(x, str) for x in value)
    }


def has_flow_scheduler(listing: Listing) -> bool:
    """Whether a pipeline's scheduler follows a velocity along a straight path from the noise."""
    components = used_components(listing.read_json(INDEX))
    if "scheduler" not in components:
        return False
    if "flow" in components["scheduler"][1].lower():
        return True
    config = listing.read_json("scheduler/scheduler_config.json")
    return config.get("prediction_type") == "flow_prediction"
