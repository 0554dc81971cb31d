"""The family of Fun-CosyVoice3 and Fun-CineForge."""

from dataclasses import dataclass
from typing import Any, Literal

from pipelines.core.entry import ModelEntry
from pipelines.speech.family import Family
from pipelines.speech.settings import MEL_STEPS, SpeechSettings

# The work of the mel flow and the vocoder at upstream's settings, against that of sampling.
CPU_VOCODING_SHARE = 5  # from "Where the time goes" in the performance reference
GPU_VOCODING_SHARE = 0.25  # assumed


@dataclass(frozen=True, kw_only=True)
class CosyVoiceFamily(Family):
    """Qwen2 writes the speech tokens, a flow turns them into a mel, and HiFT into sound."""

    variant: Literal["cosyvoice3", "funcineforge"]  # which differ in their keys and their prompts

    def load(self, entry: ModelEntry, backend: Any) -> Any:
        from pipelines.speech.families.cosyvoice.checkpoint import load_cosyvoice_model

        return load_cosyvoice_model(entry, self.variant, backend)

    def start_run(self, model: Any, settings: SpeechSettings, run: Any) -> Any:
        from pipelines.speech.families.cosyvoice.pipeline import CosyVoiceRun

        return CosyVoiceRun(model, settings, run)

    def vocoding_share(self, settings: SpeechSettings, on_gpu: bool) -> float:
        branches = 2 if settings.mel_cfg else 1
        mel_work = settings.mel_steps * branches / (2 * MEL_STEPS)
        return mel_work * (GPU_VOCODING_SHARE if on_gpu else CPU_VOCODING_SHARE)
