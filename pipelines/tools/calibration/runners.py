"""Running one prompt of a calibration: on a flow model, or on another diffusers pipeline."""

import inspect
from collections.abc import Generator, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass
from time import perf_counter
from typing import Any, NamedTuple, Self

import torch

from pipelines.backend.device import Backend
from pipelines.core.errors import CheckpointError, InputError
from pipelines.engines.local import Engine
from pipelines.flow.pipeline import generate
from pipelines.flow.recipe import FlowRecipe
from pipelines.flow.result import FlowResult
from pipelines.runtime.state import RunState
from pipelines.teacache.cache import StepCacheFactory
from pipelines.teacache.gate import Gate
from pipelines.teacache.hook import Hook, transformer_fingerprint
from pipelines.teacache.probe import Probe, Trajectory
from pipelines.teacache.profile import Profile
from pipelines.tools.calibration.quality import LOG_SPECTRAL_DISTANCE, PSNR


class Variant(NamedTuple):
    """One way to run a prompt: plainly, with TeaCache, or with probes that record each step."""

    steps: int
    profile: Profile | None = None
    threshold: float | None = None
    records_changes: bool = False


@dataclass(frozen=True)
class Sample:
    """What one run of one prompt gave."""

    output: Any  # a picture, or a sound's samples
    steps_computed: float
    seconds: float
    trajectories: list[Trajectory]  # if its variant records them
    weights: str | None  # their fingerprint
    notes: Sequence[str] = ()


# The sample comes last. Each None before it is a chance for the caller to stop the run.
SampleEvents = Generator[Sample | None, None, None]


class SampleRecorder:
    """Makes the gates that one run's variant calls for, and afterwards reads what they saw."""

    def __init__(self, variant: Variant) -> None:
        self.variant = variant
        self.probes: list[Probe] = []
        self.caches = StepCacheFactory(variant.profile, variant.threshold or 0)

    @property
    def needs_gates(self) -> bool:
        """Whether the run needs any. A plain run must not be slowed by them."""
        return self.variant.records_changes or self.caches.is_on

    def new_gate(self) -> Gate:
        """Return the gate for one guidance branch: a step cache, or else a probe."""
        if self.caches.is_on:
            return self.caches.new_cache()
        probe = Probe()
        self.probes.append(probe)
        return probe

    def to_sample(
        self, output: Any, seconds: float, weights: str | None, notes: Sequence[str] = ()
    ) -> Sample:
        """Return the finished run's sample."""
        steps_computed = self.variant.steps - self.caches.mean_steps_skipped
        trajectories = [trajectory for probe in self.probes for trajectory in probe.trajectories]
        return Sample(output, steps_computed, seconds, trajectories, weights, notes)


class FlowRunner:
    """A flow model from the catalog, run on an engine."""

    metric = PSNR

    def __init__(self, base: FlowRecipe, engine: Engine) -> None:
        """Every run has the settings of `base`, but for its prompt, its seed and its steps."""
        self.name = base.model
        self.base = base
        self.engine = engine

    def sample(self, prompt: str, seed: int, variant: Variant) -> SampleEvents:
        """Run one prompt."""
        recipe = self.base.changed(prompt=prompt, seed=seed, steps=variant.steps)
        return self.engine.run(sample_flow_recipe, recipe, variant=variant)


def sample_flow_recipe(recipe: FlowRecipe, variant: Variant) -> SampleEvents:
    """Run a flow recipe with a variant's gates. This is the job that the engine is given."""
    recorder = SampleRecorder(variant)
    new_gate = recorder.new_gate if recorder.needs_gates else None
    with closing(generate(recipe, RunState(recipe), new_gate)) as events:
        for event in events:
            if isinstance(event, FlowResult):
                seconds = event.seconds - event.timings["load"]
                yield recorder.to_sample(
                    event.images[0], seconds, event.recipe.weights, event.notes
                )
            else:
                yield None


class PipelineRunner:
    """A diffusers pipeline that is no flow model, such as Stable Audio, run in this process."""

    def __init__(self, pipe: Any, name: str, **options: Any) -> None:
        """`options` are arguments for each call of the pipeline."""
        accepted = inspect.signature(pipe.__call__).parameters
        for key in options:
            if key not in accepted:
                raise InputError(f"{type(pipe).__name__} takes no {key}.")
        if "enable_prompt_rewrite" in accepted:  # it samples, and would differ from run to run
            options["enable_prompt_rewrite"] = False
        pipe.set_progress_bar_config(disable=True)

        self.pipe = pipe
        self.name = name
        self.options = options
        self.weights = transformer_fingerprint(pipe.transformer)
        self.makes_sound = "audio_end_in_s" in accepted
        self.metric = LOG_SPECTRAL_DISTANCE if self.makes_sound else PSNR

    @classmethod
    def load(cls, source: str, name: str, backend: Backend, **options: Any) -> Self:
        """Load a folder or a Hub id. Only safetensors are read, and no code of the model's runs."""
        from diffusers import DiffusionPipeline

        if backend.quantized_bits:
            raise InputError(
                f"A diffusers pipeline cannot run in {backend.precision}. Choose another precision."
            )
        try:
            pipe = DiffusionPipeline.from_pretrained(
                source, dtype=backend.dtype, use_safetensors=True
            )
        except (OSError, ValueError, ImportError, AttributeError) as error:
            raise CheckpointError(f"diffusers cannot load {name}: {error}") from error
        return cls(pipe.to(backend.device), name, **options)

    def sample(self, prompt: str, seed: int, variant: Variant) -> SampleEvents:
        """Run one prompt."""
        recorder = SampleRecorder(variant)
        generator = torch.Generator().manual_seed(seed)
        started = perf_counter()
        with Hook(self.pipe, recorder.new_gate) if recorder.needs_gates else nullcontext():
            result = self.pipe(
                prompt=prompt,
                num_inference_steps=variant.steps,
                generator=generator,
                **self.options,
            )
        output = result.audios[0].float().cpu().numpy() if self.makes_sound else result.images[0]
        yield recorder.to_sample(output, perf_counter() - started, self.weights)


Runner = FlowRunner | PipelineRunner
