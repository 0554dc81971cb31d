"""How much arithmetic the published OmniGen does in one step."""

import math

from pipelines.flow.settings import FlowSettings

PARAMETERS = 3.6e9  # in its blocks
WIDTH = 3072
LAYERS = 32
PIXELS_PER_TOKEN = 16 * 16


def flops_per_step(settings: FlowSettings, output_pixels: int) -> float:
    """Estimate the floating-point operations of one step, for all its guidance branches."""
    input_pixels = [
        min(math.prod(picture.size), settings.max_input_size**2) for picture in settings.image
    ]
    outputs = output_pixels / PIXELS_PER_TOKEN
    inputs = sum(input_pixels) / PIXELS_PER_TOKEN

    def branch_flops(keys: float) -> float:
        queries = outputs if settings.kv_cache else keys
        return queries * (2 * PARAMETERS + 4 * keys * WIDTH * LAYERS)  # linear layers, attention

    # The negative branch sees no input image. The prompt's does, and so does that of the images.
    return branch_flops(outputs) + (2 if inputs else 1) * branch_flops(outputs + inputs)
