"""A small part-of-speech tagger, with which the built-in voice tells homographs apart."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

# A tag's place here is its column in the trained weights.
TAGS = (
    "noun",
    "plural",
    "adjective",  # or an adverb
    "verb",  # in its base form
    "third_person",
    "past",
    "participle",
    "gerund",
    "other",
)
# A word outside the vocabulary is known by the first of these endings that it has.
ENDINGS = ("'s", "ing", "ed", "ly", "ss", "ous", "s", "al", "ic", "ive", "ble", "er", "e", "")
WORD_WIDTH = 32
STATE_WIDTH = 128
HEAD_WIDTH = 256


class Tagger(nn.Module):
    """Reads a sentence from both ends with a GRU, and tags each word from what lies around it."""

    def __init__(self, vocabulary: Sequence[str]) -> None:
        super().__init__()
        entries = [*(f"-{ending}" for ending in ENDINGS), *vocabulary]
        self.word_ids = {word: index for index, word in enumerate(entries)}
        self.embed: nn.Module = nn.Embedding(len(entries), WORD_WIDTH)
        self.context = nn.GRU(WORD_WIDTH, STATE_WIDTH, batch_first=True, bidirectional=True)
        self.head = nn.Sequential(
            nn.Linear(2 * STATE_WIDTH + WORD_WIDTH, HEAD_WIDTH),
            nn.GELU(),
            nn.Linear(HEAD_WIDTH, len(TAGS)),
        )

    def encode(self, words: Sequence[str]) -> list[int]:
        """Return the ids of lower-case words and marks."""
        return [self.word_ids.get(word) or _ending_id(word) for word in words]

    def forward(self, ids: Tensor, is_shown: Tensor) -> Tensor:
        """Turn ids [B, T] into logits [B, T, tags].

        Where `is_shown` [B, T] is false, a word's tag is guessed from the other words alone.
        """
        vectors = self.embed(ids)
        from_left, from_right = self.context(vectors)[0].chunk(2, dim=-1)
        # Each state moves on by one place, so that neither has seen the word that is tagged.
        before = F.pad(from_left, (0, 0, 1, -1))
        after = F.pad(from_right, (0, 0, -1, 1))
        logits: Tensor = self.head(torch.cat([before, vectors * is_shown[..., None], after], -1))
        return logits


def _ending_id(word: str) -> int:
    return next(index for index, ending in enumerate(ENDINGS) if word.endswith(ending))
