"""What the history lists, and how long a visitor's files live."""

import os
import time

import pytest

from components import files
from components.live.session import renew_leases_of_open_pages
from pipelines.core.entry import ASSETS
from tests.page.simulation import Browser

FOX = ASSETS / "examples" / "fox.png"
VIDEO = ASSETS / "examples" / "clip.mp4"
SCRIPT = ASSETS / "examples" / "lines.srt"


def listed(visitor, key):
    return [entry.run.fields.get(key) for entry in visitor.entries()]


def generate(visitor, **changes):
    visitor.put(**changes)
    visitor.submit("generate")
    visitor.wait()


def slide(visitor, key, value):
    visitor.set(key, value)
    visitor.wait()


def edit_an_upload(visitor):
    visitor.put(**{"image-1": str(visitor.upload(FOX))})
    generate(visitor, prompt="make the background pink")


def everything_served():
    folders = (files.cache_folder() / name for name in ("sent", files.RESULTS))
    return [path for folder in folders for path in folder.rglob("*") if path.is_file()]


@pytest.mark.parametrize(("presses_generate", "seeds"), [(False, []), (True, [1])])
def test_the_opening_run_is_listed_only_if_it_is_asked_for(simulated, presses_generate, seeds):
    visitor = Browser(simulated)
    if presses_generate:
        visitor.submit("generate")
    assert len([job for job in simulated.waiting if job.is_active and job.priority < 2]) == 1
    visitor.wait()
    assert listed(visitor, "seed") == seeds


def test_only_the_next_position_of_a_slider_replaces_an_entry(ann):
    for key, value in [("cfg", 3), ("cfg", 4), ("steps", 5), ("steps", 6)]:
        slide(ann, key, value)
    assert list(zip(listed(ann, "cfg"), listed(ann, "steps"), strict=True)) == [(4, 6)]
    ann.act("pin")
    slide(ann, "steps", 7)
    ann.put(prompt="an owl")
    slide(ann, "steps", 8)
    assert listed(ann, "steps") == [8, 7, 6]


def test_a_live_run_that_was_then_asked_for_outlasts_the_next(ann):
    ann.set("cfg", 3)
    generate(ann)
    slide(ann, "cfg", 4)
    assert listed(ann, "cfg") == [4, 3]


def test_restoring_after_a_reload_keeps_both_entries(ann):
    generate(ann, prompt="a fox")
    ann.put(prompt="an owl")
    slide(ann, "cfg", 3)
    ann.load()
    ann.on_page("restore", ann.entries()[1].name)
    ann.wait()
    assert listed(ann, "prompt") == ["an owl", "a fox"]
    assert ann.result()["prompt"] == "a fox"


def test_rows_show_what_differs(ann):
    generate(ann, cfg=2)
    generate(ann, cfg=3.5)
    ann.on_page("list_history")
    rows = ann.html["history"].split("<li>")[1:]
    assert ["(CFG) 3.5" in rows[0], "(CFG) 2<" in rows[1]] == [True, True]
    assert "Steps" not in ann.html["history"]


def test_stop_editing_neither_draws_the_instruction_nor_loses_the_edit(ann):
    ann.on_page("edit", str(ann.files_in("result")[0]))
    ann.wait()
    edit = ann.files_in("result")
    ann.apply("clear_inputs")
    slide(ann, "cfg", 3)
    assert ann.files_in("result") == edit and "earlier settings" in ann.text("result")
    assert [entry.run.files for entry in ann.entries()] == [edit]


def test_a_sweep_that_a_reload_cut_short_is_restored_with_its_cells(ann):
    ann.sweep("cfg", "1, 2, 3")
    ann.wait(steps=2)
    cells = ann.files_in("sweep-output")
    ann.load()
    ann.on_page("restore", ann.entries()[0].name)
    assert len(cells) == 2 and ann.files_in("sweep-output") == cells
    assert "2 of 3 runs" in ann.text("sweep-status")
    ann.set("cfg", 7)  # which the sweep varies
    assert "earlier" not in ann.text("sweep-output")
    ann.set("prompt", "an owl", "type")
    assert "Made with earlier settings" in ann.text("sweep-output")


def test_clearing_deletes_uploads_and_all_that_was_made_of_them(ann):
    edit_an_upload(ann)
    ann.act("pin")
    ann.sweep("steps", "1, 2")
    assert ann.drop(SCRIPT, VIDEO) == []
    generate(ann)
    assert len(everything_served()) > 20

    ann.on_page("clear_history")
    ann.open_tab("flow")
    ann.wait()
    assert everything_served() == []
    assert not ann.controls["image"] and not ann.files_in("result")
    assert not ann.server.services.results._runs


def test_clearing_spares_what_another_visitor_has_too(ann, simulated):
    ben = Browser(simulated, "ben")
    for visitor in (ann, ben):
        edit_an_upload(visitor)
    (shared,) = ben.entries()
    generate(ann, seed="5")
    own = ann.files_in("result")[0]

    ann.on_page("clear_history")
    assert all(path.exists() for path in shared.files) and not own.exists()
    ben.on_page("clear_history")
    assert everything_served() == []


def test_an_edit_of_a_result_goes_on_after_clearing(ann):
    generate(ann, prompt="a fox")
    picture = ann.entries()[0].run.files[0]
    content = picture.read_bytes()
    ann.on_page("edit", str(picture))
    ann.on_page("clear_history")
    generate(ann)
    assert not picture.exists()
    assert ann.entries()[0].inputs["image"][0].read_bytes() == content


def test_a_file_lives_as_long_as_an_open_page_or_an_entry_refers_to_it(ann):
    def let_a_day_pass():
        for path in files.cache_folder().rglob("*"):
            os.utime(path, (time.time() - 24 * files.HOUR,) * 2)

    upload = ann.upload(FOX)
    let_a_day_pass()
    edit_an_upload(ann)
    os.utime(upload, (0, 0))
    ann.session.close()
    files.remove_expired()
    assert upload.exists()  # for its entry

    ann.submit("open")
    let_a_day_pass()
    renew_leases_of_open_pages()
    files.remove_expired()
    assert upload.exists() and not ann.entries()  # for the page

    ann.session.close()
    let_a_day_pass()
    renew_leases_of_open_pages()
    files.remove_expired()
    assert everything_served() == []


def test_a_second_page_of_the_same_visitor_follows_the_history(ann, simulated):
    generate(ann, seed="5")
    other_page = Browser(simulated)
    other_page.on_page("clear_history")
    ann.pull()
    assert not ann.files_in("result") and "·" not in ann.html["history-button"]
