"""Train the network that turns speech tokens back into the synthesiser's frames."""

from random import Random

import torch
import torch.nn.functional as F
from torch import Tensor

from pipelines.speech.families.small_voice.networks import FRAMES_PER_TOKEN, FrameDecoder
from training.codebook import TiedToCodes, untie
from training.fit import export, fit
from training.voice import corpus
from training.voice.config import CONFIG, FOLDER
from training.voice.speech_tokens import paired_frames, tokenize

STEPS = 7_000
CROPS, CROP = 24, 64


def train() -> None:
    utterances = corpus.load()
    codes, cepstrum, token_rows = tokenize(utterances)
    tokens = torch.cat(token_rows)
    frames = torch.cat([paired_frames(u) for u in utterances]).unflatten(0, (-1, FRAMES_PER_TOKEN))
    mean = frames[::50].float().mean((0, 1))

    torch.manual_seed(0)
    network = FrameDecoder(**CONFIG["decoder"])
    TiedToCodes.apply_to(network.embed, codes, scale=0.5)

    def losses(_: Random) -> dict[str, Tensor]:
        places = torch.randint(len(tokens) - CROP, (CROPS, 1)) + torch.arange(CROP)
        target = frames[places].flatten(1, 2).float()
        error = network(tokens[places]).float() + mean - target  # centred, for bfloat16's sake
        return {
            "envelope": error[..., 2:].abs().mean(),
            "cepstrum": 2 * F.linear(error[..., 2:], cepstrum.T).float().abs().mean(),
            "pitch": 0.3 * (error[..., 0].abs() * (0.1 + target[..., 1])).mean(),
            "voicing": 0.5 * error[..., 1].square().mean(),
        }

    fit("voice-decoder", network, losses, STEPS, rate=0.003)
    untie(network)
    network.output.bias.data += mean.repeat(FRAMES_PER_TOKEN)
    export(network.state_dict(), FOLDER / "decoder.safetensors")
