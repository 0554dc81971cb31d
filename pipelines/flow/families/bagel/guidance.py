"""BAGEL's image guidance, and the renorm that keeps a velocity no longer than the prompt's."""

from torch import Tensor

from pipelines.flow.settings import FlowSettings

EPSILON = 1e-8


def finish_guidance(
    toward_text: Tensor, prompt: Tensor, no_image: Tensor, settings: FlowSettings
) -> Tensor:
    """Add image guidance and the renorm to a rule's result. All are [1, tokens, values]."""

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

    if settings.cfg_renorm == "text_channel":
        return push_toward_images(limit(toward_text))
    return limit(push_toward_images(toward_text))
