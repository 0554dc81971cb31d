"""How much work a speech run is. The unit is one token that is sampled with a short KV cache."""

from collections.abc import Iterator

from pipelines.speech.reading.sentences import split_sentences
from pipelines.speech.settings import MEL_STEPS, SpeechSettings

BUILT_IN_FAMILY = "small-voice"

TOKENS_PER_SECOND = 25
TOKENS_PER_LATIN_CHARACTER = 2.5
TOKENS_PER_OTHER_CHARACTER = 6  # as for Chinese, spoken slowly
TOKENS_PER_DIGIT = 20  # each becomes a word or two
# A longer sentence is cut, and no passage of a published model's is longer.
BUILT_IN_PASSAGE_TOKENS = 400
PUBLISHED_PASSAGE_TOKENS = 800

# Fitted to small-voice's runs on one CPU core.
BUILT_IN_VOCODING_SHARE = 0.2  # turning a token into sound
ATTENDED_TOKENS_PER_UNIT = 1700  # reading this many from the KV cache costs one more unit
REREAD_TOKENS_PER_UNIT = 25  # and without the cache, so does running the model over this many
REREAD_DOUBLES_AT = 600  # the passage's length at which attention doubles that
# From "Where the time goes" in the performance reference: the mel flow and the vocoder on a CPU.
PUBLISHED_VOCODING_SHARE = 5


def relative_cost(settings: SpeechSettings) -> float:
    """Return the work of sampling all passages, and of turning their tokens into sound."""
    is_built_in = settings.entry.family == BUILT_IN_FAMILY
    vocoding = BUILT_IN_VOCODING_SHARE
    if not is_built_in:
        vocoding = PUBLISHED_VOCODING_SHARE * mel_work(settings)
    if settings.tokens:
        return vocoding * settings.given_token_count
    lengths = passage_lengths(settings)
    return sum(_sampling_cost(length, settings.kv_cache) + vocoding * length for length in lengths)


def mel_work(settings: SpeechSettings) -> float:
    """Return the mel flow's work, as a share of what upstream's settings take."""
    branches = 2 if settings.mel_cfg else 1
    return settings.mel_steps * branches / (2 * MEL_STEPS)


def passage_lengths(settings: SpeechSettings) -> list[float]:
    """Estimate the tokens of each passage, which is the stretch that shares one KV cache."""
    texts = [cue.text for cue in settings.cues if cue.has_words] or [settings.text]
    if settings.entry.family == BUILT_IN_FAMILY:
        return [length for text in texts for length in _built_in_lengths(text, settings)]

    lengths = []
    for text in texts:
        tokens = max(_expected_tokens(text), TOKENS_PER_SECOND * settings.duration)
        for length in _cut(tokens, PUBLISHED_PASSAGE_TOKENS):
            lengths.append(min(max(length, settings.min_tokens), settings.max_tokens))
    return lengths


def _built_in_lengths(text: str, settings: SpeechSettings) -> list[float]:
    """Each sentence is a passage. The limits are for the whole text, and the last one is held."""
    lengths: list[float] = []
    total = 0.0
    for sentence in split_sentences(text):
        for length in _cut(_expected_tokens(sentence), BUILT_IN_PASSAGE_TOKENS):
            tokens_left = settings.max_tokens - (0 if settings.is_long_text else total)
            if tokens_left > 0:
                lengths.append(min(length, tokens_left))
                total += lengths[-1]
    if lengths:
        lengths[-1] += max(0, min(settings.min_tokens, settings.max_tokens) - total)
    return lengths


def _expected_tokens(text: str) -> float:
    digits = sum(character.isdigit() for character in text)
    others = sum(character > "\u2e7f" for character in text)  # from the CJK radicals on
    latin = len(text) - digits - others
    return (
        TOKENS_PER_LATIN_CHARACTER * latin
        + TOKENS_PER_DIGIT * digits
        + TOKENS_PER_OTHER_CHARACTER * others
    )


def _cut(tokens: float, longest: int) -> Iterator[float]:
    while tokens > 0:
        yield min(tokens, longest)
        tokens -= longest


def _sampling_cost(tokens: float, kv_cache: bool) -> float:
    """Each token reads all before it: from the cache, or else by running the model over them."""
    pairs = tokens**2 / 2
    if kv_cache:
        return tokens + pairs / ATTENDED_TOKENS_PER_UNIT
    return tokens + pairs / REREAD_TOKENS_PER_UNIT * (1 + tokens / REREAD_DOUBLES_AT)
