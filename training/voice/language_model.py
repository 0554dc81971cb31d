"""Train the voice's language model on [phoneme, its speech tokens, phoneme, its tokens, ...].

After a phoneme's last token the target is the end token, which is never fed back: the next
phoneme takes its place.
"""

from random import Random
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from pipelines.models.causal_lm import CausalLM
from pipelines.models.transformer import TransformerConfig
from pipelines.speech.families.small_voice.networks import PhonemeEncoder
from training.codebook import TiedToCodes, untie
from training.fit import export, fit, write_json
from training.voice import corpus
from training.voice.config import CODES, CONFIG, FOLDER
from training.voice.speech_tokens import durations, neighbours, tokenize

STEPS = 4_500
POSITIONS = 2_000  # in a batch
SWAPPED = 0.15  # of input tokens, for a near code: practice at recovering from its own slips
PHONEME, PADDING = CODES, -100  # in an interleaved row; as a target, PHONEME is the end token


class Row(NamedTuple):
    phonemes: Tensor
    interleaved: Tensor


def interleave(utterance: corpus.Utterance, tokens: Tensor) -> Row:
    order = torch.arange(len(utterance.phonemes))
    lengths = durations(utterance)
    places = lengths.cumsum(0) - lengths + order
    row = torch.full((len(order) + len(tokens),), PHONEME)
    is_speech = torch.ones_like(row, dtype=torch.bool).index_fill(0, places, False)
    return Row(utterance.phonemes, row.masked_scatter(is_speech, tokens))


def batches_of_like_length(rows: list[Row]) -> list[list[Row]]:
    batches: list[list[Row]] = [[]]
    for row in sorted(rows, key=lambda row: len(row.interleaved)):
        if len(batches[-1]) * len(row.interleaved) >= POSITIONS:
            batches.append([])
        batches[-1].append(row)
    return batches


def train() -> None:
    utterances = corpus.load()
    codes, _, tokens = tokenize(utterances)
    batches = batches_of_like_length(list(map(interleave, utterances, tokens)))
    near = neighbours(codes)

    torch.manual_seed(0)
    network = CausalLM(TransformerConfig(**CONFIG["stack"]), CODES + 1, CONFIG["rope_base"])
    encoder = PhonemeEncoder(**CONFIG["encoder"])
    for table in (encoder.symbol, encoder.ends_word, encoder.distance, encoder.final_mark):
        nn.init.normal_(table.weight, std=0.5 if table is encoder.symbol else 0.1)
    TiedToCodes.apply_to(network.embed_tokens, codes, scale=0.4)
    TiedToCodes.apply_to(network.lm_head, codes, scale=0.02)

    def losses(rng: Random) -> dict[str, Tensor]:
        batch = rng.choice(batches)
        lengths = torch.tensor([len(row.phonemes) for row in batch])
        text = encoder(pad_sequence([row.phonemes for row in batch], batch_first=True), lengths)
        ended = [F.pad(row.interleaved, (0, 1), value=PHONEME) for row in batch]
        rows = pad_sequence(ended, batch_first=True, padding_value=PADDING)
        fed, targets = rows[:, :-1], rows[:, 1:]

        speech = fed.clamp(0, CODES - 1)
        swaps = near[speech, torch.randint_like(speech, near.shape[1])]
        speech = torch.where(torch.rand(speech.shape) < SWAPPED, swaps, speech)
        current = ((fed == PHONEME).cumsum(1) - 1).clamp(max=text.shape[1] - 1)
        phonemes = text.take_along_dim(current[..., None], dim=1)
        x = torch.where((fed == PHONEME)[..., None], phonemes, network.embed_tokens(speech))
        logits = network.lm_head(network(x))
        return {"tokens": F.cross_entropy(logits.flatten(0, 1), targets.flatten())}

    fit("voice-lm", nn.ModuleList([network, encoder]), losses, STEPS, rate=0.003, decay=0.15)
    untie(network)
    write_json(CONFIG, FOLDER / "config.json")
    export(network.state_dict(), FOLDER / "model.safetensors")
    export(encoder.state_dict(), FOLDER / "encoder.safetensors")
