"""The real page behind a stand-in for the browser, with jobs that run only when a test says so."""

import html
import re
import shutil
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

from components import files
from components.controls import values_after
from components.live.history import History
from components.live.services import Services
from components.live.session import Session
from components.page import build_page, offer
from components.views.bridge import Action
from pipelines import Result
from pipelines.engines.local import Engine
from pipelines.sharing.recipe_files import read_fields


class QuickEngine(Engine):
    """Makes a real result once for each shape of run, and gives it out under any recipe."""

    def __init__(self):
        self.made = {}

    def run(self, job, recipe, **options):
        if recipe.kind == "speech":
            shape = (recipe.kind, bool(recipe.script), job)
        else:
            shape = (recipe.kind, recipe.model, recipe.count, job)
        shape += (getattr(recipe, "top_p", None),)  # the inside view names the cut that was made
        if shape not in self.made:
            small = recipe.changed(steps=2, teacache=0) if recipe.kind == "flow" else recipe
            *_, self.made[shape] = super().run(job, small.changed(device="cpu"), **options)
        made: Result = self.made[shape]
        used = {"precision": "float32", "weights": made.recipe.weights}
        yield replace(made, recipe=recipe.model_copy(update=used))


class Server:
    def __init__(self):
        self.services = Services(QuickEngine(), 64)
        self.waiting = []
        self.services.scheduler.submit = self.waiting.append
        self.services.estimator.record = lambda *_: None  # so that nothing depends on the clock
        models = ["emoji-flow", "emoji-tokens", "fashion-tokens", "small-voice"]
        self.page = build_page(offer(models), self.services)
        self.page_controller = self.page.page_controller

    def restart(self):
        self.waiting.clear()
        self.services.results = type(self.services.results)()

    def work(self, steps=None):
        """Run the waiting jobs, the most urgent first: to their ends, or for so many steps."""
        while jobs := [job for job in self.waiting if job.is_active]:
            job = min(jobs, key=lambda job: job.priority)
            job.steps = job.steps or job.work()
            for _ in job.steps:
                steps = steps and steps - 1
                if steps == 0:
                    return
            job.finished = True
        self.waiting.clear()


class Browser:
    """Holds the controls' values and the views' HTML, and does what the page's scripts do."""

    def __init__(self, server, secret="ann", query=None):
        self.server = server
        self.page_controller = server.page_controller
        self.secret = secret
        self.session = None
        self.load(query)

    def load(self, query=None):
        if self.session:
            self.session.close()
        self.connect()
        self.values = {}
        for controller in self.page_controller.controllers.values():
            self.values |= controller.first_values
        self.kind, self.sequence, self.html, self.seen, self.met = "flow", 0, {}, {}, set()
        self._set(lambda: self.page_controller.on_load(self.session, query or {}))

    def connect(self):
        """As at a load, or after the server has restarted."""
        self.session = Session()
        self.session.history = History(self.secret)

    @property
    def controller(self):
        return self.page_controller.controllers[self.kind]

    @property
    def controls(self):
        return self.controller.tab.widget_values(self.values)

    def recipe(self):
        return self.controller.tab.recipe(self.values)

    # What a visitor does.

    def open_tab(self, kind):
        self.kind = kind
        self.submit("open")

    def put(self, **changes):
        self.values |= self.controller.tab.by_widget(changes)

    def set(self, key, value, action="release"):
        self.put(**{key: value})
        self.submit(action, key)

    def choose_model(self, name):
        self.put(model=name)
        self._set(lambda: self.controller.on_model(self.session, self.values))

    def submit(self, name, value=None):
        with self.session.changing():
            self.controller.on_submit(self.session, self._action(name, value), self.values)
        self.pull()

    def act(self, name, value=None):
        with self.session.changing():
            self.controller.act(self.session, self._action(name, value))
        self.pull()

    def apply(self, name, value=None):
        self._set(
            lambda: self.controller.on_apply(self.session, Action(0, name, value), self.values)
        )

    def on_page(self, name, value=None):
        self._set(
            lambda: self.page_controller.on_apply(self.session, Action(0, name, value), self.values)
        )

    def upload(self, path):
        return files.keep_as_upload(Path(path).read_bytes(), Path(path).name)

    def drop(self, *paths):
        """-> the refusals."""
        refusals = []

        def handle():
            uploads = [self.upload(path) for path in paths]
            updates, refusals[:] = self.page_controller.on_drop(self.session, uploads, self.values)
            return updates

        self._set(handle)
        return refusals

    def sweep(self, key, text):
        form = self.controller.sweep.form
        self.values |= {form.knob_lists["x"]: key, form.value_boxes["x"]: text}
        self.submit("sweep")

    def wait(self, steps=None):
        self.server.work(steps)
        self.pull()

    # What they see.

    def view(self, name):
        return self.html.get(f"{self.kind}-{name}", "")

    def text(self, name):
        return html.unescape(" ".join(re.sub(r"<[^>]*>", " ", self.view(name)).split()))

    def files_in(self, name):
        addresses = re.findall(rf'(?:src|href)="{files.FILE_ROUTE}([^"]+)"', self.view(name))
        return [Path(unquote(address)) for address in addresses]

    def result(self):
        """-> the recipe of the first file in view."""
        return read_fields(self.files_in("result")[0])

    def download(self, folder):
        return Path(shutil.copy(self.files_in("actions")[0], folder))

    def entries(self):
        return self.session.history.entries()

    def pull(self):
        while changed := self.session.changed_views(self.seen):
            for name, (version, view) in changed.items():
                self.seen[name] = version
                is_unused = name in ("flow-overview", "flow-detail")  # and slow to draw
                self.html[name] = "" if is_unused else view.render()
        request = self.view("requests")
        if request and request not in self.met:
            self.met.add(request)
            self.apply("correct")

    def _action(self, name, value):
        self.sequence += 1
        return Action(self.sequence, name, value)

    def _set(self, handle):
        with self.session.changing():
            updates = handle()
        self.receive(updates)

    def receive(self, updates):
        """Take the answer to an event that sets controls."""
        updates = dict(updates)
        tabs = updates.pop(self.page_controller.tabs, None)
        if tabs and tabs.selected in self.page_controller.controllers:
            self.kind = tabs.selected
        self.values = {
            widget: self._as_gradio_caches(value)
            for widget, value in values_after(self.values, updates).items()
        }
        self.submit("open")

    def _as_gradio_caches(self, value):
        is_example = isinstance(value, str) and "assets/examples" in value
        return str(self.upload(value)) if is_example else value
