"""Turning a class or a prompt into the prefix that stands before the image tokens."""

import unicodedata
from collections.abc import Sequence

import torch
from torch import Tensor

from pipelines.backend.offload import temporarily_on
from pipelines.checkpoints.vocabulary import Vocabulary
from pipelines.core.errors import CheckpointError
from pipelines.models.token_network import Prefix
from pipelines.runtime.special_tokens import remove_special_tokens
from pipelines.runtime.state import RunState
from pipelines.tokens.families.llamagen.checkpoint import BuiltInTextEncoder, LlamaGenModel
from pipelines.tokens.families.llamagen.cleaning import clean_caption
from pipelines.tokens.families.llamagen.network import left_pad
from pipelines.tokens.families.llamagen.t5 import T5
from pipelines.tokens.settings import TokensSettings


def embed_condition(
    model: LlamaGenModel, settings: TokensSettings, run: RunState
) -> tuple[Prefix, Prefix]:
    """Return the conditional and the unconditional prefix, with a row for each picture."""
    if settings.class_ is not None:
        label = settings.entry.classes.index(settings.class_)
        return _embed_class(model, label, settings.count, run)

    embedder = model.network.caption_embedder
    assert embedder and model.text_encoder, "a recipe has a prompt only if its model reads text"
    if isinstance(model.text_encoder, T5):
        max_length = len(embedder.uncond_embedding)
        features = _t5_features(model.text_encoder, settings.prompt, max_length, run)
        features = features.expand(settings.count, -1, -1)
        mask = features.new_ones(features.shape[:2], dtype=torch.bool)
    else:
        features, mask = _word_features(model.text_encoder, settings.prompt, settings.count, run)
    return embedder(features, mask)


def word_ids(vocabulary: Vocabulary, captions: Sequence[Sequence[str]]) -> tuple[Tensor, Tensor]:
    """Return right-padded ids and their mask for the built-in text encoder, both [B, length].

    Id 0 is the padding, and also ends each caption, so that no caption is empty.
    """
    length = vocabulary.max_words + 1
    rows = [[1 + vocabulary.words.index(word) for word in words] for words in captions]
    ids = torch.tensor([row + [0] * (length - len(row)) for row in rows])
    word_counts = torch.tensor([len(row) for row in rows])
    return ids, torch.arange(length) <= word_counts[:, None]


def _embed_class(
    model: LlamaGenModel, label: int, count: int, run: RunState
) -> tuple[Prefix, Prefix]:
    embedder = model.network.class_embedder
    assert embedder, "a recipe has a class only if its model has classes"
    if label >= embedder.null_label:
        raise CheckpointError(
            f"These weights have only the classes 0 to {embedder.null_label - 1}."
        )
    return embedder(torch.full((count,), label, device=run.backend.device))


def _word_features(
    encoder: BuiltInTextEncoder, prompt: str, count: int, run: RunState
) -> tuple[Tensor, Tensor]:
    """Return left-padded features [count, length, width] of the known words, and their mask."""
    parsed = encoder.vocabulary.parse(prompt)
    run.notes += parsed.notes
    ids, mask = word_ids(encoder.vocabulary, [parsed.words] * count)
    ids = ids.to(run.backend.device)
    mask = mask.to(run.backend.device)
    return left_pad(encoder.network(ids, mask), mask)


def _t5_features(t5: T5, prompt: str, max_length: int, run: RunState) -> Tensor:
    """Return T5's features [1, tokens, width]. Whatever is lost of the prompt gets a note."""
    caption = clean_caption(prompt)
    if not caption:
        run.notes.append(
            "LlamaGen's caption cleaning removed the whole prompt, so the picture ignores it. "
            "Cleaning drops Chinese and Japanese characters, addresses, tags and file names."
        )
    elif _letters_and_digits(caption) != _letters_and_digits(prompt):
        run.notes.append(f'LlamaGen\'s caption cleaning changed the prompt to "{caption}".')

    special_tokens = [token.content for token in t5.tokenizer.get_added_tokens_decoder().values()]
    caption = remove_special_tokens(caption, run.notes, special_tokens)
    *ids, end_id = t5.tokenizer.encode(caption).ids
    if len(ids) >= max_length:
        ids = ids[: max_length - 1]
        last_words = t5.tokenizer.decode(ids[-8:])
        run.notes.append(f'The prompt was cut at {max_length} tokens, after "{last_words}".')

    device = run.backend.device
    with temporarily_on(device, t5.encoder):
        return t5.encoder(torch.tensor([[*ids, end_id]], device=device))[0]


def _letters_and_digits(text: str) -> str:
    """Reduce a text so that a change of case or punctuation alone does not show."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", text).lower()))
