"""The Qwen2 of CosyVoice3 and Fun-CineForge, which reads text and writes speech tokens."""

from torch import Tensor, nn

from pipelines.backend.kernels import Linear
from pipelines.files.faces import FACE_SIZE
from pipelines.models.causal_lm import CausalLM
from pipelines.models.transformer import TransformerConfig

SOUND_TOKENS = 6561  # the ids below this are sounds
START_TOKEN = 6561  # begins the prompt
END_TOKEN = 6562
TURN_TOKEN = 6563  # stands between the text and the speech
SPEECH_VOCAB_SIZE = 6761
TAG_VOCAB_SIZE = 1550


class SpeechLM(CausalLM):
    """A language model with one embedding table for text and one for speech, and a speech head."""

    def __init__(self, config: TransformerConfig, text_vocab_size: int, rope_base: float) -> None:
        super().__init__(config, text_vocab_size, rope_base)
        self.speech_embedding = nn.Embedding(SPEECH_VOCAB_SIZE, config.width)
        self.lm_head = Linear(config.width, SPEECH_VOCAB_SIZE, bias=False)

    @property
    def drawn_embeddings(self) -> Tensor:
        return self.speech_embedding.weight


class DubbingLM(SpeechLM):
    """Fun-CineForge's language model, which also reads faces, and tags that say who speaks when."""

    def __init__(self, config: TransformerConfig, text_vocab_size: int, rope_base: float) -> None:
        super().__init__(config, text_vocab_size, rope_base)
        self.timespk_embed = nn.Embedding(TAG_VOCAB_SIZE, config.width)
        self.face_linear = nn.Linear(FACE_SIZE, config.width)
