"""Loading the built-in voice's folder."""

from collections.abc import Sequence
from dataclasses import dataclass

from pipelines.backend.device import HOST, Backend
from pipelines.catalog import hub
from pipelines.checkpoints.reading import WeightsFile, fingerprint, read_config
from pipelines.checkpoints.weights import empty_weights, load_weights
from pipelines.core.entry import ModelEntry
from pipelines.models.causal_lm import CausalLM
from pipelines.models.transformer import TransformerConfig
from pipelines.speech.families.small_voice.cmudict import read_dictionary
from pipelines.speech.families.small_voice.networks import FrameDecoder, PhonemeEncoder, Speller


@dataclass(frozen=True)
class BuiltInVoice:
    """Everything that a run of the built-in voice needs."""

    network: CausalLM
    encoder: PhonemeEncoder
    decoder: FrameDecoder
    speller: Speller
    dictionary: dict[str, str]
    end_token: int  # it ends each phoneme; the ids below it are sounds
    max_tokens_per_phoneme: int
    fingerprint: str
    auxiliary_networks = ()

    def phonemes_of(self, word: str) -> Sequence[str]:
        """Return a word's phoneme symbols from the dictionary, or else the speller's guess."""
        if word in self.dictionary:
            return self.dictionary[word].split()
        return self.speller.sound_out(word)


def load_built_in_voice(entry: ModelEntry, backend: Backend) -> BuiltInVoice:
    """Load the built-in voice, or a copy of its folder."""
    folder = hub.local_paths(entry.files)["config"].parent
    config = read_config(folder / "config.json")
    codes = config["decoder"]["codes"]
    with empty_weights():
        network = CausalLM(TransformerConfig(**config["stack"]), codes + 1, config["rope_base"])
        encoder = PhonemeEncoder(**config["encoder"])
        decoder = FrameDecoder(**config["decoder"])
        speller = Speller(**config["speller"])

    names = ("model", "encoder", "decoder", "speller")
    paths = {name: folder / f"{name}.safetensors" for name in names}
    return BuiltInVoice(
        network=load_weights(network, WeightsFile(paths["model"]), backend),
        encoder=load_weights(encoder, WeightsFile(paths["encoder"]), backend.unquantized),
        # These two are tiny, and their outputs are needed on the host.
        decoder=load_weights(decoder, WeightsFile(paths["decoder"]), HOST),
        speller=load_weights(speller, WeightsFile(paths["speller"]), HOST),
        dictionary=read_dictionary(folder / "cmudict.dict.xz"),
        end_token=codes,
        max_tokens_per_phoneme=config["longest_phoneme"],
        fingerprint=fingerprint(paths.values()),
    )
