"""The two token loops against transformers. Both sides have the same weights and sampler."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from transformers import AutoConfig, AutoModelForCausalLM

from benchmarks.shared_weights import load_ours, prepare_peer, require_agreement
from pipelines import SpeechRecipe, TokensRecipe
from pipelines.backend.device import Backend
from pipelines.backend.quantization import quantized_size
from pipelines.checkpoints.causal_lm import backbone_rules
from pipelines.checkpoints.key_map import KeyMap
from pipelines.checkpoints.weights import loaded_size
from pipelines.models.causal_lm import CausalLM
from pipelines.models.transformer import Transformer, TransformerConfig
from pipelines.speech.decode import DecodeConfig, decode_steps, decode_to_end
from pipelines.speech.families.cosyvoice.speech_lm import END_TOKEN, SPEECH_VOCAB_SIZE
from pipelines.speech.language_models import LanguageModel, NativeLM, TransformersLM
from pipelines.speech.sampler import SpeechSampler
from pipelines.tokens.decode import decode
from pipelines.tokens.families.llamagen.network import LlamaGen
from pipelines.tokens.sampler import Sampler

LLAMAGEN_B = TransformerConfig(768, 12, heads=12, kv_heads=12, inner=2048)
LLAMAGEN_L = TransformerConfig(1024, 24, heads=16, kv_heads=16, inner=2816)
QWEN2 = TransformerConfig(896, 24, heads=14, kv_heads=2, inner=4864, eps=1e-6, qkv_bias=True)
CODES, CLASSES, CFG, TOP_K = 16_384, 1000, 4.0, 2000
SPEECH_PROMPT, SPEECH_ROPE = 32, 1e6


@dataclass(frozen=True)
class Contender:
    """Our decoder in one precision, ready to be timed."""

    run: Callable[[], Any]
    bytes_read: int  # of weights and cache, that a run must read at least
    stack: Transformer


class ImageTokens:
    """One guided picture of a class. The peer has no 2D rotary positions, so logits differ."""

    def __init__(
        self, backend: Backend, shape: TransformerConfig = LLAMAGEN_B, grid: int = 16
    ) -> None:
        self.backend, self.shape, self.grid = backend, shape, grid
        self.model = _transformers_lm("llama", shape, CODES, 10_000, backend)

    def ours(self, backend: Backend) -> Contender:
        table = {
            "class_embedder.embedding_table.weight": torch.randn(CLASSES + 1, self.shape.width)
        }
        rules = {"^tok_embeddings": "embed_tokens", "^output": "lm_head"} | backbone_rules("model.")
        build = partial(LlamaGen, self.shape, CODES, self.grid, CLASSES)
        network = load_ours(build, self.model.state_dict() | table, KeyMap(rules), backend)

        @torch.inference_mode()
        def run() -> Tensor:
            assert network.class_embedder
            condition, null = network.class_embedder(torch.tensor([0], device=backend.device))
            passes = decode(network, condition, null, [self._sampler()])
            grid = torch.empty(1, self.grid**2, dtype=torch.long, device=backend.device)
            for cell, step in enumerate(passes):
                grid[:, cell] = step.tokens[:, 0]
            return grid

        read = _bytes_read(network.llm, CODES, backend, rows=2, lengths=range(1, self.grid**2 + 1))
        return Contender(run, read, network.llm)

    @torch.inference_mode()
    def peer(self) -> Tensor:
        choose, cache, chosen = self._sampler(), None, []
        ids = torch.tensor([[0], [1]], device=self.backend.device)
        name = TransformersLM(self.model).cache_argument
        assert name
        for cell in range(self.grid**2):
            output = self.model(ids, use_cache=True, **{name: cache})
            (conditional, null), cache = output.logits.float().split(1), getattr(output, name)
            chosen.append(choose(conditional, null, ids.new_empty(1, cell)).tokens)
            ids = chosen[-1].repeat(2, 1)
        return torch.cat(chosen, dim=1)

    def _sampler(self) -> Sampler:
        recipe = TokensRecipe(model="llamagen-b-256", class_="0", seed=0, cfg=CFG, top_k=TOP_K)
        return Sampler(recipe, self.grid**2)


class SpeechTokens:
    """RAS after a short prompt, with the published models' head of 6,761 ids."""

    def __init__(
        self, backend: Backend, shape: TransformerConfig = QWEN2, tokens: int = 100
    ) -> None:
        self.backend, self.shape, self.tokens = backend, shape, tokens
        self.model = _transformers_lm("qwen2", shape, SPEECH_VOCAB_SIZE, SPEECH_ROPE, backend)
        self.prompt = self.model.get_input_embeddings().weight[:SPEECH_PROMPT]

    def ours(self, backend: Backend) -> Contender:
        build = partial(CausalLM, self.shape, SPEECH_VOCAB_SIZE, SPEECH_ROPE)
        key_map = KeyMap(backbone_rules("model."))
        lm = NativeLM(load_ours(build, self.model.state_dict(), key_map, backend))
        with torch.inference_mode():
            ours, peer = (
                m.new_sequence(1).append(self.prompt) for m in (lm, TransformersLM(self.model))
            )
        require_agreement(ours, peer, backend)
        lengths = range(SPEECH_PROMPT, SPEECH_PROMPT + self.tokens)
        read = _bytes_read(lm.network.llm, SPEECH_VOCAB_SIZE, backend, rows=1, lengths=lengths)
        return Contender(partial(self._speak, lm), read, lm.network.llm)

    def peer(self) -> list[int]:
        return self._speak(TransformersLM(self.model))

    def _speak(self, lm: LanguageModel) -> list[int]:
        rules = DecodeConfig([END_TOKEN], min_length=self.tokens, max_length=self.tokens)
        generator = torch.Generator().manual_seed(0)
        sampler = SpeechSampler.from_settings(SpeechRecipe(model="fun-cineforge", text="Hi"))
        return decode_to_end(decode_steps(lm, self.prompt, rules, sampler, generator)).tokens


def without_graphs(contender: Contender) -> Contender:
    """Our own loop, launching every kernel."""

    def run() -> object:
        stack = contender.stack
        record, stack.graph_recorder = stack.graph_recorder, None
        try:
            return contender.run()
        finally:
            stack.graph_recorder = record

    return replace(contender, run=run)


def _transformers_lm(
    kind: str, shape: TransformerConfig, ids: int, rope: float, backend: Backend
) -> Any:
    torch.manual_seed(0)
    config = AutoConfig.for_model(
        kind,
        vocab_size=ids,
        hidden_size=shape.width,
        num_hidden_layers=shape.layers,
        num_attention_heads=shape.heads,
        num_key_value_heads=shape.kv_heads,
        intermediate_size=shape.inner,
        rms_norm_eps=shape.eps,
        rope_parameters={"rope_type": "default", "rope_theta": rope},
        max_position_embeddings=4096,
        tie_word_embeddings=False,
    )
    return prepare_peer(AutoModelForCausalLM.from_config(config), backend)


def _bytes_read(stack: Transformer, ids: int, backend: Backend, rows: int, lengths: range) -> int:
    """Count the weights once for each pass, and the cache at each pass's length."""
    shape = stack.config
    size = backend.dtype.itemsize
    head_weights = ids * shape.width
    head = quantized_size(head_weights, 8) if backend.quantized_bits else head_weights * size
    position = rows * shape.layers * 2 * shape.kv_heads * shape.head_size * size
    return len(lengths) * (loaded_size(stack, backend) + head) + sum(lengths) * position
