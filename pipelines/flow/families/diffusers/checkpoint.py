"""Loading one of diffusers' pipelines, component by component.

Each class comes from diffusers or transformers by its name, and reads only safetensors. So nothing
in a model's folder is ever run.
"""

import re
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from torch import nn

from pipelines.backend.device import Backend
from pipelines.backend.memory import is_out_of_memory
from pipelines.catalog import hub
from pipelines.catalog.model_index import INDEX, used_components
from pipelines.checkpoints.reading import read_config
from pipelines.checkpoints.sizes import require_room_on_host
from pipelines.core.entry import ModelEntry
from pipelines.core.errors import CheckpointError
from pipelines.flow.families.diffusers.call import LIBRARIES, constructor_arguments
from pipelines.flow.families.diffusers.processors import load_processor

VARIANT = re.compile(r"\.(bf16|fp16)[.-]")


def load_pipeline(entry: ModelEntry, backend: Backend) -> Any:
    """Load a pipeline onto the host."""
    import diffusers  # takes seconds

    paths = hub.local_paths(entry.files)
    require_room_on_host(entry, backend)
    root = paths[INDEX].parent
    index = read_config(paths[INDEX])

    classes = used_components(index)
    files = {
        name: [path for path in paths.values() if path.parent == root / name] for name in classes
    }

    # The smallest go first, so that a tokenizer which lacks a library fails before the long wait.
    components = {}
    for name in sorted(classes, key=lambda name: sum(path.stat().st_size for path in files[name])):
        own_backend = _backend_for(name, index, backend)
        try:
            components[name] = _load_component(
                *classes[name], root / name, files[name], own_backend
            )
        except CheckpointError:
            raise
        except Exception as error:  # the two libraries raise many kinds, with no common base
            if is_out_of_memory(error):
                raise
            cause = " ".join(str(error).replace(str(root), entry.name).split())
            raise CheckpointError(
                f"Cannot load the {name} of {entry.name}: {cause:.400}"
            ) from error

    pipeline_class = getattr(diffusers, index["_class_name"])
    pipe = pipeline_class(**constructor_arguments(pipeline_class, index, components))
    pipe.set_progress_bar_config(disable=True)
    return pipe


def _backend_for(component: str, index: Mapping[str, Any], backend: Backend) -> Backend:
    """Sana's transformer may need float16, in which its text encoder and its VAE overflow."""
    is_sana = index["_class_name"].startswith("Sana")
    return backend.never_float16 if is_sana and component != "transformer" else backend


def _load_component(
    library: str, class_name: str, folder: Path, files: list[Path], backend: Backend
) -> Any:
    if library not in LIBRARIES:
        raise ValueError(f"it needs the library {library}")
    if library == "transformers" and class_name.endswith("Processor"):
        return load_processor(class_name, folder)
    component_class = getattr(import_module(library), class_name)
    if not issubclass(component_class, nn.Module):  # a scheduler or a tokenizer
        return component_class.from_pretrained(folder, trust_remote_code=False)

    variants = [found[1] for path in files if (found := VARIANT.search(path.name))]
    no_own_code = {"trust_remote_code": False} if library == "transformers" else {}
    network, report = component_class.from_pretrained(
        folder,
        dtype=backend.dtype,
        variant=variants[0] if variants else None,
        use_safetensors=True,
        output_loading_info=True,
        **no_own_code,
    )
    # Left alone, both libraries fill a missing tensor with random numbers.
    for key in sorted(report["missing_keys"]):
        raise CheckpointError(f"The weights in {folder.name} lack {key}.")
    return network.eval()
