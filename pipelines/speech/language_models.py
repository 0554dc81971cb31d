"""The decode loop's one interface to our own transformer and to any causal LM of transformers."""

import inspect
from typing import Any, Protocol

import torch
from torch import Tensor

from pipelines.backend.cache import KVCache
from pipelines.models.causal_lm import CausalLM

# What transformers calls a model's cache, which depends on its release and on the architecture.
CACHE_ARGUMENTS = ("cache", "past_key_values", "cache_params")


class CachedSequence(Protocol):
    """One growing sequence, with its KV cache."""

    def append(self, x: Tensor) -> Tensor:
        """Append embeddings [T, width], and return the logits [vocab] of the token after them."""


class LanguageModel(Protocol):
    """What the decode loop needs of a model."""

    def embed(self, token: int) -> Tensor:
        """Return a token's embedding, [1, width]."""

    def new_sequence(self, capacity: int) -> CachedSequence:
        """Start an empty sequence that is expected to grow to about `capacity` positions."""


class NativeLM:
    """A network on Triptych's own transformer, as a `LanguageModel`."""

    def __init__(self, network: CausalLM, embeddings: Tensor | None = None) -> None:
        """`embeddings` [vocab, width] replaces the table that drawn tokens are looked up in."""
        self.network = network
        self.embeddings = network.drawn_embeddings if embeddings is None else embeddings

    def embed(self, token: int) -> Tensor:
        return self.embeddings[token][None]

    def new_sequence(self, capacity: int) -> CachedSequence:
        return _NativeSequence(self.network, KVCache(capacity))


class _NativeSequence:
    def __init__(self, network: CausalLM, cache: KVCache) -> None:
        self.network = network
        self.cache = cache

    def append(self, x: Tensor) -> Tensor:
        x = x.to(self.network.llm.norm.weight)  # the network's device and type
        hidden = self.network(x[None], self.cache)
        return self.network.lm_head(hidden[:, -1])[0]


class TransformersLM:
    """Any causal LM of transformers, bare or wrapped by PEFT, as a `LanguageModel`."""

    def __init__(self, model: Any, embeddings: Tensor | None = None) -> None:
        """`embeddings` [vocab, width] replaces the table that drawn tokens are looked up in."""
        self.model = model
        self.embeddings = embeddings
        base_model = model.get_base_model() if hasattr(model, "get_base_model") else model
        parameters = inspect.signature(base_model.forward).parameters
        self.cache_argument = next((name for name in CACHE_ARGUMENTS if name in parameters), None)
        self.options = {"logits_to_keep": 1} if "logits_to_keep" in parameters else {}
        self.takes_positions = "position_ids" in parameters

    def embed(self, token: int) -> Tensor:
        if self.embeddings is not None:
            return self.embeddings[token][None]
        return self.model.get_input_embeddings()(torch.tensor([token], device=self.model.device))

    def new_sequence(self, capacity: int) -> CachedSequence:
        return _TransformersSequence(self)

    def as_inputs(self, x: Tensor) -> dict[str, Tensor]:
        """Return the model's argument for embeddings [T, width]."""
        return {"inputs_embeds": x.to(self.model.device, self.model.dtype)[None]}


class TransformersIdsLM(TransformersLM):
    """The same, but given ids, since some models look up more than one embedding for each.

    To the decode loop, a token's id is its embedding, of width 1.
    """

    def embed(self, token: int) -> Tensor:
        return torch.tensor([[token]])

    def as_inputs(self, x: Tensor) -> dict[str, Tensor]:
        return {"input_ids": x.T.to(self.model.device)}


class _TransformersSequence:
    def __init__(self, lm: TransformersLM) -> None:
        self.lm = lm
        self.cache: Any = None
        self.length = 0
        self.uncached: list[Tensor] = []  # for a model with no cache, the whole sequence

    def append(self, x: Tensor) -> Tensor:
        model = self.lm.model
        cache_argument = self.lm.cache_argument
        self.length += len(x)
        self.uncached.append(x)
        uncached = torch.cat(self.uncached)
        options: dict[str, Any] = self.lm.options | self.lm.as_inputs(uncached)
        if self.lm.takes_positions:  # as `generate` gives them; a few models would count otherwise
            start = self.length - len(uncached)
            options["position_ids"] = torch.arange(start, self.length, device=model.device)[None]
        if cache_argument:
            options |= {cache_argument: self.cache, "use_cache": True}

        # No attention mask: one that covers only the new position silently hides the cache.
        output = model(**options)
        new_cache = getattr(output, cache_argument, None) if cache_argument else None
        if new_cache is not None:
            self.cache = new_cache
            self.uncached = []
        return output.logits[0, -1]
