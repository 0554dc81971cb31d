"""From a recipe's text to the passages that a published model is given."""

import re
from typing import NamedTuple

from pipelines.runtime.special_tokens import remove_special_tokens
from pipelines.speech.families.cosyvoice.checkpoint import CosyVoiceModel
from pipelines.speech.families.cosyvoice.passages import (
    join_short_last_passage,
    split_passages,
    tidy_text,
    with_final_stop,
)
from pipelines.speech.reading.blocks import require_words_outside_blocks
from pipelines.speech.reading.prose import ProseReader
from pipelines.speech.settings import SpeechSettings

SYSTEM_PROMPT = "You are a helpful assistant."
END_OF_PROMPT = "<|endofprompt|>"


class PassageText(NamedTuple):
    """The words for one call of the decode loop."""

    text: str
    starts_paragraph: bool


class TextPreparer:
    """Prepares the texts of one run: its text or its cues, and its clips' transcripts."""

    def __init__(self, model: CosyVoiceModel, settings: SpeechSettings) -> None:
        self.model = model
        self.settings = settings
        self.spoken: list[str] = []  # the words of each text that has been split
        self._notes: list[str] = []
        self._reader = ProseReader(settings.words_to_speak) if settings.normalise else None
        # Whether to end and to cut the text as CosyVoice's own front end does.
        self._follows_cosyvoice = settings.normalise and model.variant == "cosyvoice3"

    def split(self, text: str) -> list[PassageText]:
        """Normalise a text, and cut it into passages. There are none if it has nothing to say."""
        settings = self.settings
        if self._reader and not settings.script:
            require_words_outside_blocks(text)
        if self._reader:  # before special tokens go, since some models mark reasoning with them
            text = self._reader.remove_unspoken(text)
        paragraphs = re.split(r"\n\s*\n", self.without_template(text))
        if self._reader:
            paragraphs = [self._reader.read(paragraph) for paragraph in paragraphs]
        paragraphs = [tidy_text(paragraph) for paragraph in paragraphs if paragraph.strip()]
        if not paragraphs:
            return []
        if self._follows_cosyvoice:
            paragraphs = [with_final_stop(paragraph) for paragraph in paragraphs]
        self.spoken.append("\n\n".join(paragraphs))

        if settings.segments.strip() or settings.faces:  # these are about the whole text
            return [PassageText(" ".join(paragraphs), starts_paragraph=True)]
        if not settings.paragraph_pause:
            paragraphs = [" ".join(paragraphs)]
        return [
            PassageText(passage, starts_paragraph=index == 0)
            for paragraph in paragraphs
            for index, passage in enumerate(self._split_paragraph(paragraph))
        ]

    def transcript(self, text: str) -> str:
        """Return a clip's transcript as words, since the model continues from it."""
        text = self.without_template(text)
        return ProseReader(text).read(text) if self._reader and text else text

    def without_template(self, text: str) -> str:
        """Remove special tokens and the system prompt, which people paste from upstream's docs."""
        text = remove_special_tokens(text.replace(END_OF_PROMPT, " "), self._notes)
        return text.strip().removeprefix(SYSTEM_PROMPT).strip()

    def notes(self) -> list[str]:
        """Return notes on all that was left out."""
        return self._notes + (self._reader.notes() if self._reader else [])

    def _split_paragraph(self, paragraph: str) -> list[str]:
        passages = split_passages(paragraph, self._count_tokens)
        if self._follows_cosyvoice:
            return join_short_last_passage(passages, self._count_tokens)
        return passages

    def _count_tokens(self, text: str) -> int:
        return len(self.model.tokenize(text))
