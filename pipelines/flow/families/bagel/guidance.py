"""BAGEL's three-way guidance, and the renorm that keeps its result no longer than the prompt's."""

from torch import Tensor

from pipelines.flow.settings import FlowSettings

EPSILON = 1e-8


def guide(prompt: Tensor, no_text: Tensor, no_image: Tensor, settings: FlowSettings) -> Tensor:
    """Mix the three branches' velocities, each [1, tokens, values], into the guided one."""

    def push_toward_images(velocity: Tensor) -> Tensor:
        if settings.image_cfg <= 1:
            return velocity
        return no_image + settings.image_cfg * (velocity - no_image)

    def limit(velocity: Tensor) -> Tensor:
        if settings.cfg_renorm == "off":
            return velocity
        # Despite its name, "channel" takes one norm for each token.
        dims = (-2, -1) if settings.cfg_renorm == "global" else (-1,)
        ratio = prompt.norm(dim=dims, keepdim=True) / (
            velocity.norm(dim=dims, keepdim=True) + EPSILON
        )
        return velocity * ratio.clamp(settings.cfg_renorm_min, 1)

    toward_text = no_text + settings.cfg * (prompt - no_text)
    if settings.cfg_renorm == "text_channel":
        return push_toward_images(limit(toward_text))
    return limit(push_toward_images(toward_text))
