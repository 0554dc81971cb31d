"""A plug-in's knobs get all that the page gives to ours."""

import pytest

from tests.page.simulation import Browser, Server


@pytest.fixture
def ann(my_methods, tmp_path, monkeypatch):
    """A visitor who sees the Image tokens tab's first result, on a page with the plug-in."""
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path))
    visitor = Browser(Server())
    visitor.open_tab("tokens")
    visitor.wait()
    return visitor


def slide(visitor, key, value):
    visitor.set(key, value)
    visitor.wait()


def test_a_cut_is_pinned_swept_listed_restored_reset_and_linked(ann):
    ann.act("pin")
    slide(ann, "sigmas", 2)
    assert "Sigmas 0 2" in ann.text("result") and len(ann.files_in("strip")) == 6
    ann.sweep("sigmas", "0, 1")
    ann.wait()
    slide(ann, "sigmas", 0)
    assert "Finished" in ann.text("sweep-status") and "earlier" not in ann.text("sweep-output")

    ann.on_page("list_history")
    assert "Sigmas 0<" in ann.html["history"] and "Sigmas 2<" in ann.html["history"]
    ann.on_page("restore", ann.entries()[-1].name)
    assert ann.controls["sigmas"] == 2
    ann.apply("reset")
    assert ann.controls["sigmas"] == 0

    for methods, message in [
        ("top_sigma@00000000", "The source of the cut top_sigma has changed"),
        ("typical@00000000", "needs a plug-in that is not loaded here: typical"),
    ]:
        ann.load(dict(kind="tokens", prompt="a cat", sigmas="2", methods=methods))
        ann.wait()
        assert message in ann.text("status")


def test_a_rules_sample_is_what_choosing_it_gives(ann):
    ann.put(fade=0.8)
    slide(ann, "guidance", "ramp")
    for rule in ("fading", "cfg"):
        samples = ann.files_in("strip")
        ann.set("guidance", rule, "choose")
        assert ann.result()["guidance"] == rule and ann.files_in("result")[0] in samples

    ann.open_tab("flow")
    slide(ann, "solver", "heun")
    assert "ralston" in ann.text("strip")
