"""When an emoji model only starts from an input image, and is not shown it.

Shown an image, it copies whatever no instruction tells it to change. So a description such as "a
frog on green" would do nothing, at any strength and in any mask.
"""

from pipelines.flow.image_tags import TAG
from pipelines.flow.settings import FlowSettings


def as_conditioned(settings: FlowSettings) -> FlowSettings:
    """Return the settings that the branches are built from, which lack an unseen image."""
    if not settings.starts_from_image or len(settings.image) > 1 or not settings.entry.vocabulary:
        return settings
    from pipelines.checkpoints.stickers import load_vocabulary  # which imports torch
    from pipelines.checkpoints.vocabulary import EDIT_VERBS

    vocabulary = load_vocabulary(settings.entry.vocabulary)
    prompt = TAG.sub(" ", settings.prompt)
    words = vocabulary.parse(prompt).words
    names_a_thing = any(word in vocabulary.emoji for word in words)
    if not names_a_thing or any(word in EDIT_VERBS for word in words):
        return settings
    return settings.model_copy(update={"prompt": prompt, "image": ()})
