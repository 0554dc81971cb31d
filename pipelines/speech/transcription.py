"""Judging speech by what Whisper hears in it (Radford et al., 2022)."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
import soxr

from pipelines.catalog import hub
from pipelines.core.entry import ModelDownload
from pipelines.core.errors import CheckpointError
from pipelines.speech.reading.language import HAN, detect_language
from pipelines.speech.result import SpeechResult

WHISPER = ModelDownload(
    name="whisper-base",
    licence="Apache-2.0",
    about="OpenAI's speech recogniser, with 74 million weights.",
    files=hub.repository_files(
        "openai/whisper-base",
        "e37978b90ca9030d5170a5c07aadb050351a65bb",
        weights=("model.safetensors", 290_403_936),
        config=("config.json", 1983),
        generation=("generation_config.json", 3807),
        features=("preprocessor_config.json", 184_990),
        tokenizer=("tokenizer.json", 2_480_466),
        tokenizer_config=("tokenizer_config.json", 282_683),
        spellings=("normalizer.json", 52_666),
    ),
)
SAMPLE_RATE = 16_000
WINDOW_SAMPLES = 30 * SAMPLE_RATE  # longer speech is walked through by timestamps


def word_error_rate(speech: SpeechResult, text: str) -> float | None:
    """Return the words that Whisper gets wrong, over the words of the text. None if it has none."""
    import jiwer

    language = detect_language(text)
    expected = normalise_words(text, language)
    if not expected:
        return None
    heard = transcribe(speech, None if language == "other" else language)
    return float(jiwer.wer(expected, normalise_words(heard, language)))


def normalise_words(text: str, language: str) -> str:
    """Return a text as Whisper's authors score it, with each Chinese character as a word."""
    processor, _ = _load_whisper()
    tokenizer = processor.tokenizer
    normalise = tokenizer.normalize if language == "english" else tokenizer.basic_normalize
    return " ".join(re.sub(HAN, r" \g<0> ", normalise(text)).split())


def transcribe(speech: SpeechResult, language: str | None) -> str:
    """Return what Whisper hears, decoding greedily. With no language, it detects one."""
    import torch

    processor, network = _load_whisper()
    samples = soxr.resample(speech.samples / np.float32(2**15), speech.sample_rate, SAMPLE_RATE)
    is_long = len(samples) > WINDOW_SAMPLES
    inputs = processor(
        samples,
        sampling_rate=SAMPLE_RATE,
        truncation=False,
        padding="longest" if is_long else "max_length",
        return_attention_mask=True,
        return_tensors="pt",
    )
    with torch.inference_mode(), _without_transformers_warnings():
        ids = network.generate(
            **inputs, language=language, task="transcribe", return_timestamps=is_long
        )
        return str(processor.decode(ids[0], skip_special_tokens=True))


@contextmanager
def _without_transformers_warnings() -> Iterator[None]:
    """It warns about Whisper's own configuration, which no user can act on."""
    from transformers import logging

    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)


@cache
def _load_whisper() -> tuple[Any, Any]:
    """Return the processor and the network. It stays on the CPU, to leave a GPU to the voice."""
    from safetensors import SafetensorError
    from transformers import WhisperForConditionalGeneration, WhisperProcessor

    for _ in hub.download(WHISPER.files.values()):  # a Ray worker may be on another machine
        pass
    folder = hub.local_paths(WHISPER.files)["weights"].parent
    try:
        processor = WhisperProcessor.from_pretrained(folder)
        return processor, WhisperForConditionalGeneration.from_pretrained(folder)
    except (OSError, ValueError, SafetensorError) as error:
        raise CheckpointError(
            f"Cannot read {WHISPER.name}: it is cut short or damaged.",
            host_advice=f"Delete {folder.parents[1]}, and it will be downloaded again.",
        ) from error
