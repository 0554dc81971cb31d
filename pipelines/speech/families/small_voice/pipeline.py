"""A run of the built-in voice: text to phonemes, phonemes to tokens, tokens to sound."""

from collections.abc import Generator, Iterator

from pipelines.core.errors import InputError
from pipelines.core.events import Progress, Sound
from pipelines.core.traces import Draw
from pipelines.runtime.state import RunState
from pipelines.speech.families.small_voice.checkpoint import SmallVoiceModel
from pipelines.speech.families.small_voice.reader import Reader
from pipelines.speech.families.small_voice.rendering import StreamingRenderer, render_sentence
from pipelines.speech.families.small_voice.sampling import RunTotals, SentenceTokens, Utterance
from pipelines.speech.families.small_voice.source_filter import SAMPLE_RATE
from pipelines.speech.layout import Ids, PlacedCue
from pipelines.speech.script import Cue
from pipelines.speech.settings import SpeechSettings
from pipelines.speech.speech_run import Ending, Render, SpeechRun
from pipelines.speech.token_text import require_in_vocabulary
from pipelines.speech.tracing import SpokenPassage


class SmallVoiceRun(SpeechRun):
    """Each sentence is a passage, and its sound starts while it is still being sampled."""

    def __init__(self, voice: SmallVoiceModel, settings: SpeechSettings, run: RunState) -> None:
        super().__init__(settings, run, SAMPLE_RATE, streams=True)
        self.voice = voice
        self.reader = Reader(voice, settings.words_to_speak)
        self.totals = RunTotals()
        self.renderer = StreamingRenderer(voice, settings.speed, settings.seed)

    def speak_text(self) -> Iterator[Progress | Sound]:
        settings = self.settings
        run = self.run
        with run.time_stage("text"):
            sentences = self.reader.read(settings.text)
        if not sentences:
            raise InputError("The text has nothing that this voice can say. It reads English.")
        self.track.start_text(self.reader.spoken[-1])

        total = sum(len(sentence.phonemes) for sentence in sentences)
        utterance = Utterance(
            self.voice, settings, sentences, settings.seed, self.totals, run.options
        )
        for sentence in sentences:
            if sentence.starts_paragraph:
                yield from self.start_paragraph()

            sampled = SentenceTokens()
            for _ in run.time_iteration("sample", utterance.sample(sentence, sampled)):
                yield Progress(self.totals.phonemes_done, total, "phoneme")
                if run.options.previews:
                    with run.time_stage("decode"):
                        piece = self.renderer.early_piece(sampled)
                    yield from self.play(piece)
            progress = Progress(self.totals.phonemes_done, total, "phoneme")
            yield from self._finish_sentence(sampled, progress)
            if utterance.is_over:
                return

    def speak_cue(self, cue: Cue, progress: Progress) -> Generator[Progress, None, Render | None]:
        with self.run.time_stage("text"):
            sentences = self.reader.read(cue.text)
        if not sentences:
            return None
        self.track.start_text(self.reader.spoken[-1])
        seed = self.seed_of(cue)
        utterance = Utterance(
            self.voice, self.settings, sentences, seed, self.totals, self.run.options
        )
        all_sampled: list[SentenceTokens] = []
        for sentence in sentences:
            all_sampled.append(SentenceTokens())
            for _ in self.run.time_iteration("sample", utterance.sample(sentence, all_sampled[-1])):
                yield progress
            if utterance.is_over:
                break
        return self._cue_renderer(all_sampled, seed)

    def check_given_tokens(self) -> None:
        require_in_vocabulary(self.settings.tokens, self.voice.end_token + 1)

    def decode_passage(self, ids: Ids, index: int, count: int) -> Iterator[Progress | Sound]:
        yield from self._finish_sentence(self._take_given(ids), Progress(index, count, "passage"))
        yield Progress(index + 1, count, "passage")

    def decode_cue(self, cue: PlacedCue, progress: Progress) -> Generator[Progress, None, Render]:
        yield progress
        given = [self._take_given(ids) for ids in cue.passages]
        return self._cue_renderer(given, self.seed_of(cue))

    def finish(self) -> Ending:
        totals = self.totals
        self.run.notes += self.reader.notes() + self._notes_on_limits()
        is_cut_off = totals.final_eos is None or totals.reached_max_tokens
        return Ending(totals.tokens, totals.final_eos, is_cut_off)

    def _finish_sentence(
        self, sampled: SentenceTokens, progress: Progress
    ) -> Iterator[Progress | Sound]:
        """Add a sentence's sound. A long one repeats `progress`, so that it can be stopped."""
        for passage in self.run.time_iteration("decode", self.renderer.render_finished(sampled)):
            if passage is None:
                yield progress
            else:
                self.track.add_passage(passage)
                yield from self.play(self.renderer.last_piece(sampled, passage))

    def _take_given(self, ids: Ids) -> SentenceTokens:
        """Count a given passage, and return it as if it had been sampled."""
        with self.run.time_stage("sample"):
            tokens = [token for token in ids if token != self.voice.end_token]
            self.totals.tokens += tokens
            self.totals.final_eos = self.voice.end_token  # no limit cut them off
            return SentenceTokens(tokens, [Draw(token) for token in ids])

    def _cue_renderer(self, sentences: list[SentenceTokens], seed: int) -> Render:
        def render(speed: float) -> list[SpokenPassage]:
            with self.run.time_stage("decode"):
                return [render_sentence(self.voice, each, speed, seed) for each in sentences]

        return render

    def _notes_on_limits(self) -> list[str]:
        totals = self.totals
        notes = []
        if totals.reached_max_tokens:
            limit = self.settings.max_tokens
            notes.append(f"Cut off at the limit of {limit} tokens. Raise the maximum tokens.")
        if totals.phonemes_cut_off:
            notes.append(
                f"Cut off {totals.phonemes_cut_off} of {totals.phonemes_done} phonemes that "
                f"reached {self.voice.max_tokens_per_phoneme} tokens without an end token."
            )
        return notes
