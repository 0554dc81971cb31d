"""Setting the page from a link, dropped files or the history, whichever tab that is for."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from html import escape
from pathlib import Path
from typing import Any, TypeVar

import gradio as gr

from components.controls import Updates, Values, values_after
from components.files import uploaded_path
from components.live.history import HistoryEntry
from components.live.session import Session
from components.state.controls import SentControls
from components.tabs import profiles
from components.tabs.clearing import clear_history
from components.tabs.dropped_files import DroppedFile, FileType, Identify, entry_of_result, identify
from components.tabs.flow import FlowTab
from components.tabs.restoring import check_stored, find_inputs, restore
from components.tabs.speech import SpeechTab
from components.tabs.tab import Tab
from components.tabs.tab_controller import TabController
from components.tabs.teacache import TeaCacheTab
from components.views.bridge import (
    OPEN_SCRIPT,
    PAGE_EVENT,
    REFUSABLE_EVENT,
    Action,
    SessionFinder,
    event_source,
)
from components.views.history import HistoryDrawer
from pipelines import InputError, TriptychError
from pipelines.kinds import find_recipe_class
from pipelines.sharing.links import from_query

MAX_DROPPED_FILES = 12
TabType = TypeVar("TabType", bound=Tab)


class PageController:
    """The events that may set any tab."""

    def __init__(
        self,
        sessions: SessionFinder,
        controllers: Sequence[TabController],
        teacache: TeaCacheTab | None,
        tabs: gr.Tabs,
    ) -> None:
        self.sessions = sessions
        self.controllers = {controller.tab.kind: controller for controller in controllers}
        self.teacache = teacache
        self.tabs = tabs

    def connect(self, page: gr.Blocks, upload: gr.UploadButton) -> None:
        """Add the events. After each, the tab that is then in view shows what it was set to."""
        controllers = self.controllers.values()
        inputs = {widget for each in controllers for widget in each.inputs}
        outputs = [self.tabs, *(widget for each in controllers for widget in each.outputs)]
        secret = self.sessions.secret

        def loaded(values: Values, request: gr.Request) -> Updates:
            with self.sessions.changing(values, request) as session:
                return self.on_load(session, dict(request.query_params)) | {secret: session.secret}

        def applied(values: Values, event: gr.EventData, request: gr.Request) -> Any:
            with self.sessions.changing(values, request) as session:
                return self.on_apply(session, Action.from_event(event), values) or gr.skip()

        def uploaded_with(button: gr.UploadButton, read: Identify) -> Callable[..., Any]:
            def uploaded(values: Values, request: gr.Request) -> Any:
                given = values[button] if isinstance(values[button], list) else [values[button]]
                with self.sessions.changing(values, request) as session:
                    paths = [uploaded_path(file, "The file") for file in given]
                    updates, refusals = self.on_drop(session, paths, values, read)
                    if refusals and not updates:
                        raise InputError(" ".join(refusals))
                for refusal in refusals:
                    gr.Warning(escape(refusal, quote=False), duration=None)
                return updates or gr.skip()

            return uploaded

        buttons: dict[gr.UploadButton, Identify] = {upload: identify}
        for controller in controllers:
            buttons |= controller.tab.upload_buttons
        for event in (
            page.load(loaded, {secret}, [secret, *outputs], **PAGE_EVENT),
            event_source("page").apply(
                applied, inputs, outputs, trigger_mode="multiple", **REFUSABLE_EVENT
            ),
            *(
                button.upload(
                    uploaded_with(button, read), {button, *inputs}, outputs, **REFUSABLE_EVENT
                )
                for button, read in buttons.items()
            ),
        ):
            event.then(None, js=OPEN_SCRIPT)
        self.tabs.change(None, js=OPEN_SCRIPT)
        page.unload(self._on_unload)

    def act(self, session: Session, action: Action) -> None:
        """Note that the history's drawer has closed."""
        self._drawer(session).follow(action.sequence, is_open=False)

    def on_load(self, session: Session, query: Mapping[str, str]) -> Updates:
        """Set a new page: to the host's examples, and to any recipe in its address."""
        self._drawer(session)
        updates: Updates = {}
        for controller in self.controllers.values():
            updates |= controller.open_on_hosts_example(session)

        controller = next(iter(self.controllers.values()))
        try:
            fields = from_query(query)
            if fields:
                controller = self._controller_for(fields)
                updates |= self._switch_to(controller)
                values = values_after(controller.first_values, updates)
                stored = check_stored(controller, fields)
                inputs = find_inputs(controller, session.history, values, stored)
                updates |= restore(controller, session, values, stored, inputs)
        except TriptychError as error:
            refusal = f"This link cannot be opened. {error.visitor_message}"
            controller.session_part(session).state.controls.sent = SentControls(refusal=refusal)
        return updates

    def on_apply(self, session: Session, action: Action, values: Values) -> Updates:
        """Handle Edit, or a button of the history."""
        if action.name == "edit":
            return self._edit(session, _result_path(action.value), values)
        if action.name == "clear_history":
            return clear_history(session, list(self.controllers.values()), self.teacache, values)
        if action.name == "restore":
            name, _, picture = str(action.value).partition("/")
            return self._restore(session, session.history.find(name), int(picture or 0), values)
        self._drawer(session).follow(action.sequence, is_open=True)
        return {}

    def on_drop(
        self, session: Session, paths: Sequence[Path], values: Values, read: Identify = identify
    ) -> tuple[Updates, list[str]]:
        """Put each file where it belongs. Return the updates, and why any file was refused."""
        session.history.leases.add(paths)
        if len(paths) > MAX_DROPPED_FILES:
            raise InputError(f"Open up to {MAX_DROPPED_FILES} files at once, not {len(paths)}.")
        files = []
        refusals = []
        for path in paths:
            try:
                files.append(read(path))
            except TriptychError as error:
                refusals.append(error.visitor_message)

        updates: Updates = {}
        for file in sorted(files, key=lambda file: file.type):
            try:
                updates |= self._open(session, file, values_after(values, updates))
            except TriptychError as error:
                message = error.visitor_message
                is_named = file.path.name in message
                refusals.append(message if is_named else f"{file.path.name}: {message}")
        return updates, refusals

    def _on_unload(self, request: gr.Request) -> None:
        self.sessions.services.session(request.session_hash).close()

    def _restore(
        self, session: Session, entry: HistoryEntry, picture: int, values: Values
    ) -> Updates:
        if entry.type == "calibration":
            if self.teacache is None:
                raise InputError("This page has no TeaCache tab.")
            return self.teacache.restore(session, entry)
        if entry.type == "run":
            session.history.keep(entry.run.files[0])
            entry = replace(entry, run=entry.run.only(picture))
        controller = self._controller_for(entry.run.fields)
        stored = check_stored(controller, entry.run.fields)
        inputs = entry.inputs or find_inputs(controller, session.history, values, stored)
        updates = restore(controller, session, values, stored, inputs, entry)
        return updates | self._switch_to(controller)

    def _edit(self, session: Session, picture: Path, values: Values) -> Updates:
        controller, flow = self._find_tab(FlowTab, "edit pictures")
        session.history.keep(picture)
        values = values_after(values, controller.ending_of_example(session, values))
        settings = flow.settings_to_edit(picture, values)
        return controller.set_controls(session, values, settings) | self._switch_to(controller)

    def _open(self, session: Session, file: DroppedFile, values: Values) -> Updates:
        if file.type == FileType.RECIPE:
            return self._open_recipe(session, file, values)
        if file.type == FileType.PROFILE:
            controller, _ = self._find_tab(FlowTab, "use TeaCache profiles")
            updates = profiles.use_profile(controller, session, file.path, values)
        elif file.type == FileType.IMAGE:
            controller, flow = self._find_tab(FlowTab, "edit pictures", file.content)
            if not values[flow.pictures.is_stored_edit]:  # only a recipe that waits for it takes it
                raise InputError(f'{file.content} To edit it, drop it under "Edit a picture".')
            updates = controller.change(session, values, flow.pictures.adding(file.path, values))
        else:
            controller, speech = self._find_tab(SpeechTab, "speak")
            updates = controller.change(session, values, speech.adding(file, values))
        return updates | self._switch_to(controller)

    def _open_recipe(self, session: Session, file: DroppedFile, values: Values) -> Updates:
        """A file that is a result joins the history, so that the next one does not replace it."""
        controller = self._controller_for(file.content)
        stored = check_stored(controller, file.content)
        inputs = find_inputs(controller, session.history, values, stored)
        made = entry_of_result(file.path, stored, inputs)
        updates = restore(controller, session, values, stored, inputs, made)
        if made:
            session.history.add(made)
        return updates | self._switch_to(controller)

    def _drawer(self, session: Session) -> HistoryDrawer:
        return session.part("history", lambda: HistoryDrawer(session))

    def _find_tab(
        self, tab_class: type[TabType], purpose: str, refusal: str = ""
    ) -> tuple[TabController, TabType]:
        for controller in self.controllers.values():
            if isinstance(controller.tab, tab_class):
                return controller, controller.tab
        raise InputError(refusal or f"This page does not {purpose}.")

    def _controller_for(self, fields: Mapping[str, Any]) -> TabController:
        kind = find_recipe_class(fields.get("kind")).kind_name()
        if kind not in self.controllers:
            offered = " and ".join(self.controllers)
            raise InputError(f"That is a {kind} recipe, and this page runs only {offered} recipes.")
        return self.controllers[kind]

    def _switch_to(self, controller: TabController) -> Updates:
        return {self.tabs: gr.Tabs(selected=controller.tab.kind)}


def _result_path(address: object) -> Path:
    try:
        return uploaded_path(address, "The picture")
    except InputError:
        raise InputError("That result has expired or was deleted. Generate it again.") from None
