"""Loading the part-of-speech tagger. It knows English, not a voice, so all voices share one."""

from functools import cache

from safetensors import safe_open
from safetensors.torch import load_file

from pipelines.checkpoints.reading import report_read_errors
from pipelines.checkpoints.weights import empty_weights
from pipelines.core.entry import ASSETS
from pipelines.speech.families.small_voice.tagger import Tagger

TAGGER_FILE = ASSETS / "voice" / "tagger.safetensors"


@cache
def load_tagger() -> Tagger:
    """Return the tagger, on the CPU and in float32 whatever the run's device and precision."""
    with report_read_errors(TAGGER_FILE), safe_open(TAGGER_FILE, "pt") as file:
        vocabulary = file.metadata()["vocabulary"].split()
        weights = {key: tensor.float() for key, tensor in load_file(TAGGER_FILE).items()}
    with empty_weights():
        tagger = Tagger(vocabulary)
    tagger.load_state_dict(weights, assign=True)
    return tagger.eval()
