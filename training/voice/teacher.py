"""The teacher: Piper's en_US-ljspeech-medium voice, made to report where each phoneme starts."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from huggingface_hub import hf_hub_download
from torch import Tensor

from pipelines.speech.reading.phonemes import MARKS, START, Phoneme

REPOSITORY = "rhasspy/piper-voices"
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"

# Despite its name, the voice was trained on British-style IPA.
IPA = dict(
    pair.split(":")
    for pair in (
        "AA:ɒ AE:a AH:ʌ AH0:ə AO:ɔː AW:aʊ AY:aɪ EH:ɛ ER:ɜː ER0:əɹ EY:eɪ IH:ɪ IY:iː IY0:i OW:əʊ "
        "OY:ɔɪ UH:ʊ UW:uː B:b CH:tʃ D:d DH:ð F:f G:ɡ HH:h JH:dʒ K:k L:l M:m N:n NG:ŋ P:p R:ɹ S:s "
        "SH:ʃ T:t TH:θ V:v W:w Y:j Z:z ZH:ʒ"
    ).split()
)
BEFORE_R = {"AA": "ɑː", "EH": "eə", "IH": "iə", "IY": "iə", "UH": "ʊə"}
STRESS = {"1": "ˈ", "2": "ˌ"}


class Teacher:
    def __init__(self) -> None:
        config = json.loads(Path(hf_hub_download(REPOSITORY, VOICE + ".json")).read_bytes())
        self.ids = {symbol: ids[0] for symbol, ids in config["phoneme_id_map"].items()}

        model = onnx.load(hf_hub_download(REPOSITORY, VOICE))
        (durations,) = (node for node in model.graph.node if node.op_type == "Ceil")
        model.graph.output.append(onnx.ValueInfoProto(name=durations.output[0]))
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        self.session = onnxruntime.InferenceSession(model.SerializeToString(), options)

    def speak(self, phonemes: list[Phoneme]) -> tuple[Tensor, Tensor]:
        """The samples, and the frame at which each phoneme starts."""
        blank = self.ids["_"]
        ids, firsts = list[int](), list[int]()
        for phoneme, following in zip(phonemes, [*phonemes[1:], None], strict=True):
            firsts.append(len(ids))
            for symbol in _ipa(phoneme, following):
                ids += [self.ids[symbol], blank]
        ids.append(self.ids["$"])

        samples, durations = self.session.run(
            None,
            {
                "input": np.array([ids]),
                "input_lengths": np.array([len(ids)]),
                "scales": np.array([0, 1, 0], dtype=np.float32),  # no noise, natural speed
            },
        )
        durations = durations.ravel()
        middles = durations.cumsum() - durations / 2
        starts = [0.0, *(middles[first - 1] for first in firsts[1:])]  # of the blank before each
        return torch.from_numpy(samples.ravel()), torch.tensor(starts, dtype=torch.float32)


def _ipa(phoneme: Phoneme, following: Phoneme | None) -> str:
    symbol = phoneme.symbol
    if symbol in MARKS:
        return symbol + " " * (symbol != START and following is not None)
    after = following.symbol if following else "."
    base = symbol.rstrip("012")
    sound = IPA.get(symbol, IPA[base])
    if after == "R" and not phoneme.ends_word:
        sound = BEFORE_R.get(base, sound)
    return STRESS.get(symbol[-1], "") + sound + " " * (phoneme.ends_word and after not in MARKS)
