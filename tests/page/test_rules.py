"""Random sequences of a visitor's actions keep the page's five rules.

1. Nothing that a visitor made disappears.
2. What is shown belongs to the controls, or is marked as earlier.
3. An example's settings end with the example.
4. A file gives the same result by every way in.
5. A visitor who asked for something gets its result, its progress or a message.
"""

import os
import re
import shutil
import tempfile
from collections import defaultdict
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from components.live import history
from components.live.history import History, HistoryEntry
from components.state.controls import ControlsState
from components.tabs.page_controller import PageController
from pipelines import InputError
from pipelines.core.values import is_same_value
from pipelines.sharing.recipe_files import read_fields
from tests.page.simulation import Browser

SLIDERS = {
    "flow": {"cfg": (1.5, 3), "steps": (2, 5)},
    "tokens": {"top_p": (0.1, 0.6), "temperature": (0.5, 2.2)},
    "speech": {"top_p": (0.3, 0.6), "temperature": (0.5, 2)},
}
SUBJECTS = ("a fox", "an owl on red", "")
# To search further: TRIPTYCH_SEQUENCES=2000 make test ARGS=tests/page/test_rules.py
SEQUENCES = int(os.environ.get("TRIPTYCH_SEQUENCES", "40"))
coin = st.integers(0, 1)
die = st.integers(0, 5)


def settings_of(fields):
    """What decides a result, without what a run fills in by itself."""
    filled_in = ("precision", "weights", "profile", "count")
    return {key: value for key, value in fields.items() if value and key not in filled_in}


def differences(first, second):
    return {key for key in first.keys() | second.keys() if first.get(key) != second.get(key)}


class Visit(RuleBasedStateMachine):
    def __init__(self, server, first_tab):
        super().__init__()
        self.first_tab = first_tab
        self.folder = Path(tempfile.mkdtemp(dir=Path(os.environ["GRADIO_TEMP_DIR"]).parent))
        shutil.rmtree(os.environ["GRADIO_TEMP_DIR"], ignore_errors=True)
        server.restart()
        self.page = Browser(server)
        self.listed = {}  # the history's entries at the last look, by name
        self.slider_runs = []  # (the knob, the settings) of each run that a slider asked for
        self.held = None  # the slider that is being dragged, and its value
        self.own_by_tab = defaultdict(dict)  # what the visitor has set, which examples only cover
        self.examples_by_tab = {}
        self.example_subject = None  # while the controls are set to an example

    @initialize(has_worked=st.booleans())
    def arrive(self, has_worked):
        self.page.open_tab(self.first_tab)
        self.page.wait()
        self.start_example()
        if has_worked:
            self.generate(waits=True)
            self.drag(which=0, position=0, lets_go=True, waits=True)

    @property
    def own(self):
        return self.own_by_tab[self.page.kind]

    def start_example(self):
        self.held = None
        self.example_subject = self.page.controller.tab.subject(self.page.controls)

    def server_has_set(self):
        self.held = self.example_subject = None
        self.own.clear()

    def slider(self, which, position):
        key, values = list(SLIDERS[self.page.kind].items())[which]
        return key, values[position]

    def wanted(self):
        try:
            return settings_of(self.page.recipe().to_dict())
        except InputError:
            return None

    def move(self, key, value):
        self.held = None
        self.own[key] = value
        self.page.set(key, value)
        self.slider_runs.append((key, self.wanted()))

    # Actions.

    @rule(which=coin, position=coin, lets_go=st.booleans(), waits=st.booleans())
    def drag(self, which, position, lets_go, waits):
        key, value = self.slider(which, position)
        self.page.act("drag", {key: value})
        self.held = (key, value)
        if lets_go:
            self.move(key, value)
        if waits:
            self.page.wait()

    @rule(which=coin, waits=st.booleans())
    def type_a_number(self, which, waits):
        key, value = self.slider(which, 0)
        self.move(*self.slider(which, self.page.controls[key] == value))
        if waits:
            self.page.wait()

    @rule(which=coin, position=coin)
    def drag_and_correct_by_typing(self, which, position):
        """Left to chance, two actions seldom meet on one slider."""
        self.drag(which, position, lets_go=True, waits=False)
        self.type_a_number(which, waits=False)

    @rule(subject=st.sampled_from(SUBJECTS))
    def type_a_subject(self, subject):
        page = self.page
        tab = page.controller.tab
        before = tab.subject(page.controls)
        self.held = None
        if page.kind == "speech":
            page.put(source="text")
        page.set("text" if page.kind == "speech" else "prompt", subject, "type")
        if tab.subject(page.controls) == before:
            return
        assert not page.controls.get("force"), "forced cells outlived their prompt"
        if self.example_subject is not None:
            self.example_subject = None
            assert tab.off_defaults(page.controls).keys() <= self.own.keys(), "an example stayed"
            assert not page.controls.get("script")
        assert 'aria-pressed="true"' not in page.view("examples")
        for key, value in self.own.items():
            assert is_same_value(page.controls[key], value), "the visitor's own setting ended"

    @rule(waits=st.booleans())
    def generate(self, waits):
        self.held = None
        self.page.submit("generate")
        assert self.page.text("status")
        if waits:
            self.page.wait()
            if self.wanted():
                assert self.wanted() in [settings_of(e.run.fields) for e in self.page.entries()]
                assert "data-is-earlier" not in self.page.view("result")
            else:
                assert 'role="alert"' in self.page.view("status")

    @rule(steps=st.sampled_from([None, None, 1]))
    def wait(self, steps):
        self.page.wait(steps)

    @rule()
    def stop(self):
        self.page.act("stop")
        assert "<progress" not in self.page.view("status")

    @precondition(lambda self: "data-edit" in self.page.view("actions"))
    @rule(from_history=st.booleans())
    def edit(self, from_history):
        listed = [e.run.files[0] for e in self.page.entries() if e.run.files[0].suffix == ".png"]
        picture = listed[0] if from_history and listed else self.page.files_in("actions")[0]
        self.page.on_page("edit", str(picture))
        self.server_has_set()

    @precondition(lambda self: "Stop editing" in self.page.view("cost"))
    @rule()
    def stop_editing(self):
        self.page.apply("clear_inputs")
        self.server_has_set()

    @precondition(lambda self: 'data-token="' in self.page.view("detail"))
    @rule(cell=st.sampled_from([10, 20, 45]))
    def force(self, cell):
        before = {pair.partition("=")[0] for pair in re.findall(r"\d+=", self.shown_force())}
        self.page.act("select", cell)
        value = re.search(r'data-value="([^"]+)" data-token', self.page.view("detail"))[1]
        assert before <= set(re.findall(r"(\d+)=", value)), "a forced cell was dropped"
        self.held = None
        self.page.set("force", value, "choose")

    def shown_force(self):
        return " ".join(read_fields(self.page.files_in("result")[-1]).get("force", []))

    @rule()
    def pin(self):
        self.page.act("pin")

    @rule(number=die)
    def choose_a_picture(self, number):
        pictures = self.page.files_in("result")
        if 'class="pick"' in self.page.view("result") and number < len(pictures):
            self.page.act("pick", number)
            seed = read_fields(self.page.files_in("actions")[0])["seed"]
            assert f"seed={seed}&" in self.page.view("actions")

    @rule(number=die)
    def choose_an_example(self, number):
        examples = self.page.controller.tab.examples
        self.page.apply("example", examples[number % len(examples)].label)
        self.start_example()
        self.slider_runs.append((None, self.wanted()))

    @precondition(lambda self: "undo" in self.page.view("examples"))
    @rule()
    def undo(self):
        self.page.apply("undo")
        self.server_has_set()

    @rule()
    def reset(self):
        self.page.apply("reset")
        self.server_has_set()
        assert "Reset" not in self.page.view("changed")

    @rule(kind=st.sampled_from(sorted(SLIDERS)))
    def switch_tab(self, kind):
        if kind != self.page.kind:
            self.examples_by_tab[self.page.kind] = self.example_subject
            self.page.open_tab(kind)
            self.held = None
            self.example_subject = self.examples_by_tab.get(kind)

    @precondition(lambda self: self.page.kind == "tokens")
    @rule()
    def switch_model(self):
        is_emoji = self.page.controls["model"] == "emoji-tokens"
        self.page.choose_model("fashion-tokens" if is_emoji else "emoji-tokens")
        self.server_has_set()
        assert not self.page.controller.tab.off_defaults(self.page.controls)

    @rule(which=coin, steps=st.sampled_from([None, 2]))
    def sweep(self, which, steps):
        key, values = list(SLIDERS[self.page.kind].items())[which]
        self.page.sweep(key, f"{values[0]}, {values[1]}")
        assert self.page.text("sweep-status")
        self.page.wait(steps)
        listed = {path for entry in self.page.entries() for path in entry.run.files}
        assert set(self.page.files_in("sweep-output")) <= listed, "a sweep is not in the history"

    @precondition(lambda self: self.listed)
    @rule(number=die)
    def restore(self, number):
        entry = list(self.listed.values())[number % len(self.listed)]
        self.page.on_page("restore", entry.name)
        self.server_has_set()
        if entry.type == "sweep":
            assert self.page.files_in("sweep-output") == entry.run.files
            assert "data-is-earlier" not in self.page.view("sweep-output")
        else:
            self.expect_in_view(entry.run.fields)

    @precondition(lambda self: self.listed)
    @rule(which=coin, position=coin)
    def drag_and_go_back(self, which, position):
        self.drag(which, position, lets_go=True, waits=True)
        self.nothing_disappears()
        self.restore(number=1)

    @precondition(lambda self: self.page.files_in("actions"))
    @rule(reloads=st.booleans())
    def download_and_drop(self, reloads):
        file = self.page.download(self.folder)
        if reloads:
            self.load()
        assert self.page.drop(file) == []
        self.server_has_set()
        self.expect_in_view(read_fields(file))

    def expect_in_view(self, fields):
        for _ in ("at once", "after any run"):
            shown = read_fields(self.page.files_in("actions")[0])
            assert settings_of(shown) == settings_of(fields), "another result came back"
            self.page.wait()

    @rule()
    def clear(self):
        made = [path for entry in self.page.entries() for path in entry.files]
        controllers = self.page.page_controller.controllers.items()
        with_files = [
            k for k, b in controllers if any(b.tab.loaded_files(self.page.values).values())
        ]
        self.page.on_page("clear_history")
        self.held = None
        for kind in with_files:  # whose controls it has set
            self.own_by_tab.pop(kind, None)
            self.examples_by_tab.pop(kind, None)
        if self.page.kind in with_files:
            self.example_subject = None
        self.listed = {}
        assert not self.page.entries()
        assert not [path for path in made if path.exists()]

    @rule()
    def reload(self):
        self.load()
        self.start_example()

    def load(self):
        self.page.load()
        self.own_by_tab.clear()
        self.examples_by_tab.clear()

    # Rules that always hold.

    @invariant()
    def nothing_disappears(self):
        """But for a slider's or an example's result, when that slider has moved on."""
        listed = {entry.name: entry for entry in self.page.entries()}
        for name in self.listed.keys() - listed.keys():
            gone = settings_of(self.listed[name].run.fields)
            was_passed = gone in [settings for _, settings in self.slider_runs] and any(
                settings and differences(gone, settings) == {key}
                for key, settings in self.slider_runs
            )
            assert was_passed, "an entry has left the history"
        self.listed = listed

    @invariant()
    def every_file_in_use_is_there(self):
        for name in ("result", "actions", "strip", "cost", "sweep-output", "overview"):
            assert all(path.exists() for path in self.page.files_in(name)), name
        self.page.controller.tab.loaded_files(self.page.values)  # raises an error if one is gone

    @invariant()
    def what_is_shown_belongs_to_the_controls(self):
        page = self.page
        wanted = self.wanted()
        if page.files_in("result") and "data-is-earlier" not in page.view("result"):
            shown = settings_of(read_fields(page.files_in("actions")[0]))
            assert differences(shown, wanted) <= (
                {"seed"} if page.controls.get("count", 1) > 1 else set()
            )
        for file in page.files_in("strip"):
            assert len(differences(settings_of(read_fields(file)), wanted)) <= 1
        if "data-is-earlier" not in page.view("sweep-output"):
            for file in page.files_in("sweep-output"):
                assert len(differences(settings_of(read_fields(file)), wanted)) <= 1

    @invariant()
    def the_inside_view_follows_the_sliders(self):
        cut = re.search(r"top-p ([\d.]+) cuts here", self.page.text("detail"))
        if cut and self.wanted():
            is_held = self.held and self.held[0] == "top_p"
            expected = self.held[1] if is_held else self.page.controls["top_p"]
            assert float(cut[1]) == expected, "the inside view contradicts the controls"

    @invariant()
    def changed_knobs_are_marked(self):
        marked = set(re.findall(r"#\w+-(\w+) \{ --off-default", self.page.view("states")))
        defaults = self.page.controller.tab.default_values(self.page.controls)
        for key in SLIDERS[self.page.kind]:
            assert (key in marked) == (self.page.controls[key] != defaults[key])

    @invariant()
    def progress_is_shown_only_for_work(self):
        for name in ("status", "sweep-status"):
            assert "<progress" not in self.page.view(name) or self.page.session.is_working


def search(server, first_tab, sequences):
    options = settings(
        max_examples=sequences,
        stateful_step_count=25,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
        report_multiple_bugs=False,
    )
    run_state_machine_as_test(lambda: Visit(server, first_tab), settings=options)


@pytest.fixture(autouse=True)
def endless_history(monkeypatch):
    monkeypatch.setattr(history, "MAX_ENTRIES", 1000)


@pytest.mark.slow
@pytest.mark.parametrize("first_tab", SLIDERS)
def test_no_sequence_breaks_a_rule(simulated, first_tab):
    search(simulated, first_tab, SEQUENCES)


def test_it_finds_a_restore_that_is_taken_for_a_live_run(simulated, monkeypatch):
    """The fault: a restored result is listed as a live one, in place of the last live one."""
    restore = PageController._restore

    def restore_as_live(self, session, entry, picture, values):
        listing: History = session.history
        newest = listing.entries()[0]
        if newest.is_draft and newest.name != entry.name:
            listing._path_of(newest).unlink()
        listing.add(HistoryEntry(entry.run, entry.inputs, entry.type, is_draft=True))
        return restore(self, session, entry, picture, values)

    monkeypatch.setattr(PageController, "_restore", restore_as_live)
    with pytest.raises(AssertionError, match="an entry has left the history"):
        search(simulated, "flow", 200)


def test_it_finds_a_drag_that_outlives_its_release(simulated, monkeypatch):
    """The fault: letting go of a slider, or typing a number, does not end a drag."""
    settle = ControlsState.settle

    def settle_but_keep_the_drag(self, snapshot, may_confirm):
        dragged = self.dragged if may_confirm else {}
        sent = settle(self, snapshot, may_confirm)
        self.dragged = dragged
        return sent

    monkeypatch.setattr(ControlsState, "settle", settle_but_keep_the_drag)
    with pytest.raises(AssertionError, match="the inside view contradicts the controls"):
        search(simulated, "tokens", 200)
