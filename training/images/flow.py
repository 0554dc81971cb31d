"""Train the built-in flow model: an OmniGen of 3 M parameters."""

from collections.abc import Callable, Mapping
from functools import partial
from random import Random
from typing import NamedTuple

import torch
import torch.nn.functional as F
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors
from torch import Tensor, nn

from pipelines.flow.families.omnigen import prompt
from pipelines.flow.families.omnigen.checkpoint import build_omnigen
from pipelines.flow.families.omnigen.network import OmniGen
from pipelines.flow.families.omnigen.velocity import BranchBatch
from pipelines.flow.image_tags import image_tag
from pipelines.models.time_embedder import TIME_FEATURES
from training import ASSETS
from training.fit import export, fit, write_json
from training.images import artwork, autoencoder
from training.images.edits import KINDS, instruction, random_edit
from training.images.latents import SceneLatents
from training.images.lures import lure, lure_or_mirror
from training.images.scenes import COLOURS, GRID, USUAL_MIX, Scene, Shape, held_out, training_scene
from training.images.words import WORDS

FOLDER = ASSETS / "flow"
TOKENS = ["<unk>", "<s>", "<pad>", "<img>", "</img>", "<|diffusion|>", *WORDS]
CONFIG = {
    "version": 1,
    "stickers": "../stickers",
    "hidden_size": 192,
    "num_hidden_layers": 8,
    "num_attention_heads": 6,
    "num_key_value_heads": 6,
    "intermediate_size": 384,
    "rms_norm_eps": 1e-5,
    "vocab_size": len(TOKENS),
    "rope_theta": 1000.0,
    "rope_scaling": {"short_factor": [1.0] * 16, "long_factor": [1.0] * 16},
    "original_max_position_embeddings": 256,
    "max_position_embeddings": 256,
}
EDITS = 14  # in a batch
DROPOUT = 0.1
SIDES = (128, 160, 192)


class Stage(NamedTuple):
    name: str
    steps: int
    rate: float
    pictures: int  # in a batch
    mix: Mapping[str, int]
    square: int = 60  # against 40 for the other shapes
    lure: Callable[[Random, Scene, list[str]], tuple[Scene, float]] | None = None  # for half


STAGES = (
    Stage("flow", 15_000, 0.002, 40, USUAL_MIX),
    # "A cat and a dog" is the slowest lesson: the two places must agree on which takes which.
    Stage("flow-pairs", 2_400, 0.0009, 72, USUAL_MIX | {"two": 110, "three": 8}),
    Stage("flow-lures", 6_000, 0.001, 56, USUAL_MIX | {"two": 55, "same": 14}, 24, lure),
    Stage(
        "flow-mirrors", 2_600, 0.0006, 56, USUAL_MIX | {"one": 100, "two": 45}, 10, lure_or_mirror
    ),
)


class Example(NamedTuple):
    words: list[str]
    target: Tensor  # [channels, rows, columns]
    source: Tensor | None = None
    emphasise_change: bool = False
    lean: Tensor | None = None  # from the target toward a lure


def make_tokenizer() -> Tokenizer:
    """One token a word. OmniGen's template is the same in every prompt, so it is dropped."""
    tokenizer = Tokenizer(models.WordLevel({token: i for i, token in enumerate(TOKENS)}, "<unk>"))
    template = (prompt.TEMPLATE_START, prompt.TEMPLATE_END.removesuffix("<|diffusion|>"))
    tokenizer.normalizer = normalizers.Replace(
        Regex("|".join(part.replace("|", r"\|") for part in template)), ""
    )
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    tokenizer.add_special_tokens(["<img>", "</img>", "<|diffusion|>"])
    return tokenizer


@torch.no_grad()
def initialise(network: OmniGen) -> None:
    nn.init.normal_(network.embed_tokens.weight, std=0.5)
    nn.init.zeros_(network.output.weight)
    nn.init.zeros_(network.modulation.weight)
    rates = torch.linspace(0.1, 1.6, network.llm.config.width // 4)
    angles = torch.cartesian_prod(*[torch.arange(network.max_grid)] * 2)[..., None] * rates
    network.pos_embed.copy_(0.5 * torch.cat([angles.sin(), angles.cos()], -1).flatten(1))
    # OmniGen's time is unscaled, so most of its features barely move. Fix the first layer as
    # ramps that switch on at assorted times, made from the fastest sine alone.
    for embedder in (network.time_token, network.t_embedder):
        weight, bias = embedder[0].requires_grad_(False).parameters()
        slopes = 6 * torch.randn_like(bias)
        weight.zero_()[:, TIME_FEATURES // 2] = slopes
        bias.copy_(-slopes * torch.rand_like(bias).square().sin())


def random_shape(rng: Random, square: int = 60) -> Shape:
    any_shape = (rng.choice(SIDES), rng.choice(SIDES))
    return rng.choices([(128, 128), (192, 128), (128, 192), any_shape], [square, 9, 9, 22])[0]


def picture(rng: Random, latents: SceneLatents, shape: Shape, stage: Stage) -> Example:
    scene, words = training_scene(rng, shape, stage.mix)
    target = latents(scene)
    if not (stage.lure and words and rng.random() < 0.5):
        return Example(words, target)
    rival, furthest = stage.lure(rng, scene, words)
    return Example(words, target, lean=rng.uniform(0, furthest) * (latents(rival) - target))


def scene_edit(rng: Random, latents: SceneLatents, shape: Shape) -> Example:
    kind = rng.choices(KINDS, [20, 33, 24, 23])[0]
    edit = random_edit(rng, kind, shape)
    while held_out(edit.before) or held_out(edit.after):
        edit = random_edit(rng, kind, shape)
    # Where an added object goes is free, and weighting a free choice would bias it.
    emphasise = kind in ("replace", "remove")
    return Example(instruction(rng, edit), latents(edit.after), latents(edit.before), emphasise)


def sticker_edit(rng: Random, latents: SceneLatents, shape: Shape) -> Example:
    """A new background for a drawing that is neither known nor on the grid."""
    ink = rng.choice(artwork.other_stickers())
    while (size := ink.shape[1]) > min(shape):
        ink = rng.choice(artwork.other_stickers())
    x, y = (rng.randint(0, side - size) for side in shape)
    ink = F.pad(ink.float(), (x, shape[0] - size - x, y, shape[1] - size - y))
    colour = rng.choice(COLOURS)
    old = rng.choice([torch.ones(3), torch.rand(3), artwork.colour(rng.choice(COLOURS))])
    source, target = latents.encode(artwork.over(ink, torch.stack([old, artwork.colour(colour)])))
    return Example([colour], target, source)


def flow_loss(
    rng: Random, network: OmniGen, tokenizer: Tokenizer, examples: list[Example]
) -> Tensor:
    """The examples are of one shape, and either all have a source or none has."""
    x = torch.stack([example.target for example in examples])
    count, patches = len(x), x[0, 0].numel() // 4
    branches, sources, weights = [], [], torch.ones_like(x[:, 0])
    leans = torch.zeros_like(x)
    for row, example in enumerate(examples):
        dropped = rng.random() < DROPOUT  # trains the negative branch, or the image-only one
        words = [] if dropped else list(example.words)
        if example.lean is not None and not dropped:
            leans[row] = example.lean
        if example.source is not None:
            words.append(image_tag(row + 1))
            sources.append(example.source + 0.1 * rng.random() * torch.randn_like(example.source))
            if example.emphasise_change and not dropped:
                weights[row] += 2 * (example.source != example.target).any(0)
        branches.append(prompt.tokenize(tokenizer, " ".join(words), [patches] * count))
    inputs = network.embed_input_image(torch.stack(sources)).split(1) if sources else []

    # Layout and identity are settled close to the noise, so most times are drawn there.
    near_noise = (1.1 * torch.randn(count) - 1.5).sigmoid()
    t = torch.where(torch.rand(count) < 0.15, torch.rand(count), near_noise)
    noise = torch.randn_like(x) + t.view(-1, 1, 1, 1) * leans  # the velocity still aims at x
    z = torch.lerp(noise, x, t.view(-1, 1, 1, 1))
    velocity = BranchBatch(network, branches, inputs, patches)(z, t)
    return ((velocity - (x - noise)).square().mean(1) * weights).mean()


def train() -> None:
    torch.manual_seed(0)
    network = build_omnigen(CONFIG, autoencoder.CONFIG["channels"], max(SIDES) // GRID)
    initialise(network)
    tokenizer, latents = make_tokenizer(), SceneLatents()

    def losses(stage: Stage, rng: Random) -> dict[str, Tensor]:
        shape = random_shape(rng, stage.square)
        pictures = [picture(rng, latents, shape, stage) for _ in range(stage.pictures)]
        if rng.random() < 0.15:
            shape = (rng.randrange(64, 193, GRID), rng.randrange(64, 193, GRID))
            edits = [sticker_edit(rng, latents, shape) for _ in range(EDITS)]
        else:
            shape = random_shape(rng)
            edits = [scene_edit(rng, latents, shape) for _ in range(EDITS)]
        return {
            "pictures": flow_loss(rng, network, tokenizer, pictures),
            "edits": 0.5 * flow_loss(rng, network, tokenizer, edits),
        }

    for stage in STAGES:
        fit(stage.name, network, partial(losses, stage), stage.steps, stage.rate)
    write_json(CONFIG, FOLDER / "config.json")
    tokenizer.save(str(FOLDER / "tokenizer.json"))
    export(network.state_dict(), FOLDER / "model.safetensors")
