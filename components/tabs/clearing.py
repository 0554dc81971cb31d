"""Knowing which files are a visitor's, and deleting them when they clear their history."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import gradio as gr

from components.controls import Updates, Values
from components.files import is_result, lasting_folder, uploaded_path
from components.live.session import Session
from components.state.controls import SentControls
from components.state.sweep import SweepRequest
from components.tabs.tab_controller import TabController
from components.tabs.teacache import TeaCacheTab
from components.views.bridge import PAGE_EVENT, SessionFinder
from pipelines import InputError


def lease_uploads(page: gr.Blocks, sessions: SessionFinder) -> None:
    """Make each file that arrives in any box its visitor's, even if it is refused or never used."""

    def hold(values: Values, request: gr.Request) -> None:
        leases = sessions.session(values, request).history.leases
        given = next(value for widget, value in values.items() if widget is not sessions.secret)
        for file in given if isinstance(given, list) else [given]:
            with suppress(InputError):  # the box was emptied
                leases.add([uploaded_path(file, "The file")])

    boxes: list[Any] = list(page.blocks.values())
    for box in boxes:
        if isinstance(box, gr.UploadButton | gr.File | gr.Image | gr.Audio):
            triggers = (
                [box.upload] if isinstance(box, gr.UploadButton) else [box.upload, box.change]
            )
            gr.on(triggers, hold, {box, sessions.secret}, trigger_mode="multiple", **PAGE_EVENT)


def clear_history(
    session: Session,
    controllers: Sequence[TabController],
    teacache: TeaCacheTab | None,
    values: Values,
) -> Updates:
    """Delete a visitor's results and uploads, and return the updates that take them off the page.

    A result that is being edited is work in hand, so it stays, at a new address.
    """
    updates: Updates = {}
    for controller in controllers:
        part = controller.session_part(session)
        part.state.forget_files()
        part.follow_state()
        controller.sweep.session_part(session).replace(SweepRequest())
        changes = _without_uploads(controller, values)
        if changes:
            updates |= controller.change(session, values, changes, SentControls(may_run=False))
        updates |= controller.tab.emptied_outputs()
    if teacache:
        teacache.forget(session)
    session.history.clear()
    controllers[0].services.results.forget_deleted()
    return updates


def _without_uploads(controller: TabController, values: Values) -> Updates:
    tab = controller.tab
    try:
        loaded = tab.loaded_files(values)
    except InputError:  # one has expired, and all go
        return tab.input_updates({key: [] for key in tab.recipe_class.input_files}, values)
    if not any(loaded.values()):
        return {}
    kept = {
        key: [_copy(path) for path in paths if is_result(path)] for key, paths in loaded.items()
    }
    if kept.get("image") and is_result(loaded["image"][0]):
        kept["mask"] = loaded.get("mask", [])  # which is painted on that picture
    return tab.input_updates(kept, values)


def _copy(result: Path) -> Path:
    return Path(shutil.copy(result, lasting_folder()))
