"""Speech tokens: k-means over pairs of cepstral frames, 43 a second.

Each phoneme has codes of its own, so a token says what is spoken as well as how it sounds, as the
published models' tokens do. The decoder then cannot mistake a p for a k that sounds alike.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from pipelines.speech.families.small_voice.networks import FRAMES_PER_TOKEN
from pipelines.speech.families.small_voice.source_filter import BANDS
from pipelines.speech.reading.phonemes import MARKS, SYMBOLS
from training import RUNS
from training.codebook import fit_codebook, nearest
from training.fit import save_whole
from training.voice.config import CODES
from training.voice.corpus import Utterance

CEPSTRA = 24
SAMPLE = 40_000  # frame pairs to cluster, for each phoneme
SOUNDS = [symbol.rstrip("012") if symbol not in MARKS else "," for symbol in SYMBOLS]
GROUPS = torch.tensor([sorted(set(SOUNDS)).index(sound) for sound in SOUNDS])
APART = 6.0  # how far a phoneme's name sets its codes from those of the others


class Tokenized(NamedTuple):
    codes: Tensor  # [CODES, features]
    cepstrum: Tensor  # [BANDS, CEPSTRA]: from an envelope to its scaled cepstrum
    tokens: list[Tensor]  # for each utterance


def tokenize(utterances: list[Utterance]) -> Tokenized:
    path = RUNS / "speech-tokens.pt"
    if not path.exists():
        torch.manual_seed(0)
        counts = [len(u.frames) // FRAMES_PER_TOKEN for u in utterances]
        frames = torch.cat([paired_frames(u) for u in utterances]).float()
        cepstrum = _dct()
        # The square root is halfway to whitening: fine detail counts, but less than the tilt.
        cepstrum /= (frames[:, 2:] @ cepstrum).std(0).sqrt()
        pitch, voicing = frames[:, :1], frames[:, 1:2]
        features = torch.cat([frames[:, 2:] @ cepstrum, 0.7 * pitch * voicing, 0.7 * voicing], 1)
        pairs = features.view(sum(counts), -1)
        spoken = [u.phonemes.repeat_interleave(durations(u)) for u in utterances]
        codes, tokens = _cluster(pairs, GROUPS[torch.cat(spoken) // 2])
        save_whole((codes, cepstrum, list(tokens.split(counts))), path)
    return Tokenized(*torch.load(path, weights_only=True))


def durations(utterance: Utterance) -> Tensor:
    """Of each phoneme, in tokens."""
    order, count = torch.arange(len(utterance.phonemes)), len(utterance.frames) // FRAMES_PER_TOKEN
    starts = (utterance.starts / FRAMES_PER_TOKEN).round().long()
    # Push starts later until every phoneme has a token, short of running out of them.
    starts = (starts - order).cummax(0).values.clamp(max=count - len(order)) + order
    return starts.diff(append=torch.tensor([count]))


def _cluster(pairs: Tensor, groups: Tensor) -> tuple[Tensor, Tensor]:
    """The codes and each pair's token. Common phonemes get more codes, though not in proportion."""
    shares = groups.bincount().double() ** 0.7
    ends = (shares.cumsum(0) / shares.sum() * CODES).round().long().tolist()
    codes, tokens = [], torch.empty_like(groups)
    for group, (start, end) in enumerate(pairwise([0, *ends])):
        own = pairs[groups == group]
        found = fit_codebook(own[torch.randperm(len(own))[:SAMPLE]], end - start)
        tokens[groups == group] = start + nearest(own, found)
        name = APART * torch.eye(len(ends))[group].expand(len(found), -1)
        codes.append(torch.cat([found, name], 1))
    return torch.cat(codes), tokens


def paired_frames(utterance: Utterance) -> Tensor:
    """Its frames, less an odd one at the end."""
    return utterance.frames[: len(utterance.frames) // FRAMES_PER_TOKEN * FRAMES_PER_TOKEN]


def neighbours(codes: Tensor, count: int = 8) -> Tensor:
    """[CODES, count]: the codes nearest to each."""
    return torch.cdist(codes, codes).topk(count + 1, largest=False).indices[:, 1:]


def _dct() -> Tensor:
    angles = math.pi / BANDS * (torch.arange(BANDS)[:, None] + 0.5) * torch.arange(CEPSTRA)
    return torch.nn.functional.normalize(angles.cos(), dim=0)
