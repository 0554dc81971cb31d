"""The Flow tab's input pictures: the slots that take them, and the mask over the first."""

import math
import secrets
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import gradio as gr

from components.controls import Controls, Updates, Values
from components.files import keep_as_upload, uploaded_path
from components.views import mask as mask_view
from components.views.bridge import PAGE_EVENT, REFUSABLE_EVENT, errors_as_toasts, view
from components.views.rendering import render
from pipelines import FlowRecipe, InputError
from pipelines.core.entry import ModelEntry
from pipelines.core.recipe import RANDOM_SEED_LIMIT
from pipelines.core.values import is_same_value
from pipelines.files.decoders import DECODER_SEMAPHORE
from pipelines.files.pictures import Picture, read_size
from pipelines.flow.settings import MAX_IMAGES
from pipelines.sharing.recipe_files import encode_png, read_fields

UNVIEWABLE_SUFFIXES = (".heic", ".heif", ".tif", ".tiff")  # in most browsers
MAX_CONVERTED_PIXELS = 25_000_000  # a larger one of those is used, but not shown
# For a model that cannot look at an input image. At 1 it would keep nothing of it.
FIRST_STRENGTH = 0.6


class InputPictures:
    """The widgets of the input images and the mask, and what happens when one is uploaded."""

    def __init__(self, controls: Controls) -> None:
        self.controls = controls
        with gr.Row(elem_classes="slots"):
            # Untouched files: Gradio's own conversion loses rotation, alpha and 16-bit grey.
            self.slots = [
                gr.Image(
                    label=f"Image {number}",
                    elem_id=f"flow-image-{number}",
                    type="filepath",
                    image_mode=None,
                    sources=["upload"],
                    placeholder="Drop or click",
                    buttons=[],
                    height=110,
                    min_width=80,
                )
                for number in range(1, MAX_IMAGES + 1)
            ]
        view("flow-sizes")
        gr.Markdown(
            "Add up to three, and say in the prompt what to change. To point at one, write "
            "`<img><|image_1|></img>`.",
            elem_id="flow-about-instructions",
            elem_classes="help",
        )
        gr.Markdown(
            "This model follows no instruction. Describe the whole picture that you want, and "
            "lower the strength or paint a mask.",
            elem_id="flow-about-starting",
            elem_classes="help",
        )
        view("flow-brush", render("mask", "brush"))
        self.mask_upload = gr.UploadButton("Upload a mask", size="sm", elem_id="flow-mask-file")
        self.mask = controls.add("mask", max_lines=1)
        # Whether the controls are a stored edit's, which adding its image must leave as they are.
        self.is_stored_edit = gr.Checkbox(False, visible=False)

    @property
    def widgets(self) -> dict[str, Any]:
        """The widgets that are no knob's own, by name."""
        slots = {f"image-{number}": slot for number, slot in enumerate(self.slots, start=1)}
        return slots | {"is_stored_edit": self.is_stored_edit}

    def connect(self, rerun_script: str) -> None:
        """Add the events. `rerun_script` tells the page that a control has changed."""
        widgets = [*self.slots, self.is_stored_edit, *self.controls.widgets.values()]
        for slot in self.slots:
            for trigger, handler in ((slot.upload, self._on_upload), (slot.clear, self._on_clear)):
                event = trigger(partial(handler, slot), set(widgets), widgets, **PAGE_EVENT)
                event.then(None, js=rerun_script)
        files = [self.mask_upload, *self.slots]
        event = self.mask_upload.upload(_take_mask, files, self.mask, **REFUSABLE_EVENT)
        event.then(None, js=rerun_script)

    def filled_slots(self, values: Values) -> list[int]:
        """Return the numbers of the slots that hold an image, counted from 1."""
        return [number for number, slot in enumerate(self.slots, start=1) if values[slot]]

    def paths(self, values: Values) -> dict[str, list[Path]]:
        """Return the files of the images and of any mask, by their knob's key."""
        images = [
            uploaded_path(values[self.slots[number - 1]], f"Image {number}")
            for number in self.filled_slots(values)
        ]
        if images and values[self.mask]:
            return {"image": images, "mask": [mask_view.to_file(str(values[self.mask]))]}
        return {"image": images}

    def hidden(self, filled_slots: Sequence[int], entry: ModelEntry) -> set[str]:
        """Return the parts that have no place with this model and these images, by their ids."""
        hidden = set() if filled_slots else {"brush", "mask-file"}
        if entry.reads_images:
            return hidden | {"about-starting"}
        usable = filled_slots or [1]
        spare = {f"image-{number}" for number in range(1, MAX_IMAGES + 1) if number not in usable}
        return hidden | spare | {"about-instructions"}

    def updates(self, images: Sequence[Path], masks: Sequence[Path]) -> Updates:
        """Return updates that put these files in, and empty all else."""
        paths = [*map(str, images), *[None] * (MAX_IMAGES - len(images))]
        mask = mask_view.to_address(masks[0], *images[:1]) if masks else ""
        updates: Updates = dict(zip(self.slots, paths, strict=True))
        return updates | {self.mask: mask, self.is_stored_edit: False}

    def adding(self, picture: Path, values: Values) -> Updates:
        """Return the updates that put a picture into the first empty slot."""
        empty = [slot for slot in self.slots if not values[slot]]
        if not empty:
            raise InputError(f"A run takes {MAX_IMAGES} pictures. Remove one first.")
        return {empty[0]: str(picture)}

    def _on_upload(self, slot: gr.Image, values: Values) -> Updates:
        """Show the picture as a browser can, and set the controls for editing it."""
        updates: Updates = {slot: gr.skip()}
        with suppress(InputError):  # the page says why, once it checks the recipe
            path = uploaded_path(values[slot], "The image")
            if _needs_and_allows_converting(path):
                with DECODER_SEMAPHORE:
                    picture = Picture.load(path)
                    png = encode_png(picture.cut_out or picture.image)
                updates[slot] = str(keep_as_upload(png, "input.png"))
            seed_box = self.controls.widgets["seed"]
            updates[seed_box] = seed_for_editing(path, values[seed_box])
            if len(self.filled_slots(values)) == 1 and not values[self.is_stored_edit]:
                updates |= self.switch_defaults(values, is_editing=True)
        return updates

    def _on_clear(self, slot: gr.Image, values: Values) -> Updates:
        """Drop the mask with the image that it was painted on."""
        number = self.slots.index(slot) + 1
        others = [other for other in self.filled_slots(values) if other != number]
        was_first = all(other > number for other in others)
        updates: Updates = {self.mask: "" if was_first else gr.skip()}
        return updates if others else updates | self.switch_defaults(values, is_editing=False)

    def switch_defaults(self, values: Values, is_editing: bool) -> Updates:
        """Return updates that move the untouched knobs to the defaults for editing or drawing."""
        current = self.controls.read(values)
        changes = switched_defaults(self.controls.entry(current["model"]), current, is_editing)
        updates = self.controls.updates(current | changes)
        return {self.controls.widgets[key]: updates[self.controls.widgets[key]] for key in changes}


def switched_defaults(entry: ModelEntry, current: Values, is_editing: bool) -> dict[str, Any]:
    """Return a model's defaults for editing or for drawing, for the knobs that are untouched."""
    for_editing = dict(entry.edit_defaults)
    if not entry.reads_images:
        for_editing["strength"] = FIRST_STRENGTH
    knobs = FlowRecipe.knobs(entry)
    for_drawing = {key: knobs[key].default for key in for_editing}
    old, new = (for_drawing, for_editing) if is_editing else (for_editing, for_drawing)
    return {
        key: value
        for key, value in new.items()
        if key not in current or is_same_value(current[key], old[key])
    }


def seed_for_editing(picture: Path, seed: str | None) -> str | None:
    """Return the seed, or a new one if it made the picture: its own noise would spoil the edit."""
    with suppress(InputError):  # it is not one of our results
        if str(read_fields(picture).get("seed")) == str(seed).strip():
            return str(RANDOM_SEED_LIMIT + secrets.randbelow(RANDOM_SEED_LIMIT))
    return seed


def _needs_and_allows_converting(path: Path) -> bool:
    is_unviewable = path.suffix.lower() in UNVIEWABLE_SUFFIXES
    return is_unviewable and math.prod(read_size(path)) <= MAX_CONVERTED_PIXELS


def _take_mask(file: Any, *slots: Any) -> str:
    with errors_as_toasts():
        images = [uploaded_path(slot, "The image") for slot in slots if slot]
        return mask_view.to_address(uploaded_path(file, "The mask"), *images[:1])
