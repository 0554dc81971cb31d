"""OmniGen's prompt template, and the token ids of each guidance branch."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from tokenizers import Tokenizer

from pipelines.checkpoints.vocabulary import Vocabulary
from pipelines.flow.families.omnigen.branches import BRANCH_NAMES
from pipelines.flow.families.omnigen.checkpoint import FlowModel
from pipelines.flow.image_tags import PLACEHOLDER, TAG, all_image_tags, map_between_tags
from pipelines.flow.settings import FlowSettings
from pipelines.runtime.special_tokens import remove_special_tokens

TEMPLATE_START = "<|user|>\nGenerate an image according to the following instructions\n"
TEMPLATE_END = "<|end|>\n<|assistant|>\n<|diffusion|>"
IMAGE_PLACEHOLDER_ID = 0  # stands where an input image's embeddings will go


class ImageSpan(NamedTuple):
    """The positions in a branch that one input image fills."""

    start: int
    stop: int
    image: int  # which one, counted from 0


class Branch(NamedTuple):
    """The condition of one guidance branch."""

    ids: list[int]
    image_spans: list[ImageSpan]


def tokenize_branches(
    model: FlowModel, settings: FlowSettings, image_lengths: Sequence[int], notes: list[str]
) -> list[Branch]:
    """Tokenize the prompt, the negative prompt and, if there are input images, those alone.

    `image_lengths` has each input image's number of tokens. Dropped words are named in `notes`.
    """
    texts = [settings.tagged_prompt, settings.negative_prompt]
    if image_lengths:
        texts.append(all_image_tags(len(image_lengths)))

    if model.vocabulary:
        texts = [
            _keep_known_words(model.vocabulary, text, notes, is_negative=name == "negative")
            for name, text in zip(BRANCH_NAMES, texts, strict=False)
        ]
    else:
        added_tokens = model.tokenizer.get_added_tokens_decoder().values()
        special_tokens = [token.content for token in added_tokens if "<" in token.content]
        clean = partial(remove_special_tokens, notes=notes, extra_tokens=special_tokens)
        texts = [map_between_tags(text, clean) for text in texts]
    return [tokenize(model.tokenizer, text, image_lengths) for text in texts]


def tokenize(tokenizer: Tokenizer, text: str, image_lengths: Sequence[int] = ()) -> Branch:
    """Put a text into the template and tokenize it, leaving room for each image that it tags."""
    # The pieces alternate: text, an image's number, text, and so on.
    first_text, *rest = PLACEHOLDER.split(TEMPLATE_START + text + TEMPLATE_END)
    ids = tokenizer.encode(first_text).ids
    spans = []
    for number, following_text in zip(rest[0::2], rest[1::2], strict=True):
        image = int(number) - 1
        spans.append(ImageSpan(len(ids), len(ids) + image_lengths[image], image))
        ids += [IMAGE_PLACEHOLDER_ID] * image_lengths[image]
        ids += tokenizer.encode(following_text, add_special_tokens=False).ids
    return Branch(ids, spans)


def _keep_known_words(
    vocabulary: Vocabulary, text: str, notes: list[str], is_negative: bool
) -> str:
    """Rewrite a prompt for the built-in model: the words that it knows, and then the images."""
    parsed = vocabulary.parse(TAG.sub(" ", text), is_negative)
    notes += parsed.notes
    # It was trained with the words first, so that the image's tokens can attend to them.
    tags = [match[0] for match in TAG.finditer(text)]
    return " ".join(parsed.words + tags)
