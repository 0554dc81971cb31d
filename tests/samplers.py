"""Samplers and their distributions, for settings that no recipe's ranges hold back."""

import torch

from pipelines import SpeechRecipe, TokensRecipe
from pipelines.methods.chain import Chain
from pipelines.speech.sampler import SpeechSampler
from pipelines.tokens.sampler import Sampler


def token_sampler(cell_count, **settings):
    return Sampler(TokensRecipe(class_=0).model_copy(update=settings), cell_count)


def token_probs(logits, temperature=1.0, top_k=0, top_p=1.0, **knobs):
    """Return what an image token is drawn from, given logits [vocab] or [B, vocab]."""
    chain = Chain("tokens", dict(temperature=temperature, top_k=top_k, top_p=top_p, **knobs))
    return chain(None, torch.atleast_2d(logits)).final.softmax(-1).view(logits.shape)


def speech_sampler(sampling="ras", temperature=1.0, top_k=25, top_p=0.8, lists=False, **knobs):
    defaults = {key: knob.default for key, knob in SpeechRecipe.knobs().items()}
    knobs |= dict(sampling=sampling, temperature=temperature, top_k=top_k, top_p=top_p)
    return SpeechSampler(defaults | knobs, lists_candidates=lists)


def first_draw_probs(sampler, logits):
    return sampler.scores(logits, []).final[0].softmax(-1)
