"""An example's settings, the defaults, and a server that restarts under an open page."""

from PIL import Image

from components.views.rendering import data_address
from pipelines.core.entry import ASSETS


def test_a_class_of_ones_own_ends_the_opening_example(ann):
    ann.open_tab("tokens")
    assert "3 changed settings" in ann.text("changed")
    ann.set("top_p", 0.5)
    ann.put(source="A class", **{"class": "dog"})
    ann.submit("generate")  # before the browser has got the corrections
    ann.wait()
    knobs = ann.controller.tab.controls.knobs
    for settings in (ann.result(), ann.controls):
        assert settings["temperature"] == knobs["temperature"].default != 2.2
        assert settings["top_k"] == knobs["top_k"].default
        assert settings["top_p"] == 0.5
    assert "1 changed setting" in ann.text("changed")
    assert "temperature is high" not in ann.text("examples")


def test_a_setting_that_the_visitor_put_at_the_examples_value_stays(ann):
    ann.open_tab("tokens")
    ann.set("temperature", 2.2)
    ann.set("prompt", "an owl", "type")
    assert (ann.controls["temperature"], ann.controls["top_p"]) == (2.2, 1)


def test_an_instruction_of_ones_own_keeps_the_examples_picture(ann):
    ann.apply("example", "Editing")
    ann.set("prompt", "make the background green", "type")
    assert ann.recipe().image


def test_a_sentence_ends_the_dub_and_a_script_keeps_its_video(ann):
    ann.open_tab("speech")
    ann.apply("example", "Dub a video")
    ann.put(source="text")
    ann.set("text", "Hello.", "type")
    assert ann.recipe() == type(ann.recipe())(text="Hello.", seed=1)
    assert not ann.controls["script"] and not ann.controls["video"]

    ann.apply("example", "Dub a video")
    own_script = ann.controls["script"].replace("e", "a")
    ann.set("script", own_script, "type")
    assert ann.recipe().video and ann.recipe().original_volume == 0.3
    ann.put(source="text")
    ann.set("text", "Hello.", "type")
    assert not ann.recipe().script and ann.controls["script"] == own_script


def test_reset_keeps_the_prompt_the_seed_and_the_picture(ann):
    ann.put(prompt="pink", seed="9", cfg=7, width=192, negative_prompt="a cat")
    ann.set("image-1", str(ann.upload(ASSETS / "examples" / "fox.png")))
    assert "#flow-more-fold" in ann.view("states")
    ann.apply("reset")
    recipe = ann.recipe()
    assert recipe.image
    assert ann.controls["prompt"] == "pink"
    expected = type(recipe)(prompt=recipe.prompt, seed=9, image=recipe.image)
    assert recipe.to_dict() == expected.to_dict()


def test_the_chosen_picture_has_the_link_and_the_trace(ann):
    ann.apply("example", "Four seeds")
    ann.wait()
    assert "count=4" in ann.view("actions")
    ann.act("pick", 2)
    assert "seed=3&" in ann.view("actions") and "count=1" in ann.view("actions")
    ann.act("export")
    exported = ann.controller.session_part(ann.session).state.export.recipe
    assert (exported.seed, exported.count) == (3, 1)


def test_the_page_recovers_from_a_restart(ann):
    ann.open_tab("tokens")
    ann.choose_model("fashion-tokens")
    ann.set("temperature", 2.2)
    ann.server.restart()
    ann.connect()
    ann.act("select", 3)  # which brings no controls, so the server asks for them
    ann.wait()
    assert (ann.result()["model"], ann.result()["temperature"]) == ("fashion-tokens", 2.2)

    ann.server.restart()
    ann.connect()
    ann.choose_model("emoji-tokens")
    assert "penguin" in ann.controller.tab.controls.entry(ann.controls["model"]).classes
    assert ann.recipe().model == "emoji-tokens" and "Reset" not in ann.text("changed")


def test_a_run_whose_page_lost_its_connection_is_not_shown_as_running(ann):
    ann.set("cfg", 5)
    ann.session.close()
    ann.pull()
    assert ann.text("status") == "Stopped."


def test_what_the_visitor_set_before_an_example_comes_back_after_it(ann):
    ann.set("steps", 12)
    for label in ("Too few steps", "Four seeds"):
        ann.apply("example", label)
    assert (ann.controls["steps"], ann.controls["count"]) == (20, 4)
    ann.set("prompt", "an owl", "type")
    assert (ann.controls["steps"], ann.controls["count"]) == (12, 1)


def test_undo_brings_back_work_that_was_never_run(ann):
    assert "Undo" not in ann.text("examples")
    ann.apply("example", "Editing")
    ann.set("mask", data_address(Image.new("LA", (8, 8), "white"), lossless=True), "type")
    ann.set("prompt", "add a star", "type")
    before = ann.recipe().to_dict()
    for label in ("Guidance", "Four seeds"):
        ann.apply("example", label)
    ann.apply("undo")
    assert ann.recipe().to_dict() == before and before["mask"]

    ann.open_tab("speech")
    ann.put(source="script")
    ann.set("script", "1\n00:00:01,000 --> 00:00:02,000\nMine.", "type")
    ann.apply("example", "Dub a video")
    ann.apply("undo")
    assert ann.recipe().words_to_speak == "Mine." and not ann.controls["video"]

    ann.open_tab("tokens")
    ann.set("temperature", 0.5)
    ann.choose_model("fashion-tokens")
    ann.apply("undo")
    assert (ann.recipe().model, ann.recipe().temperature) == ("emoji-tokens", 0.5)
    assert ann.recipe().prompt


def test_an_example_that_undo_brought_back_still_ends(ann):
    ann.open_tab("tokens")
    ann.set("min_p", 0.2)
    ann.apply("example", "Too much guidance")
    ann.apply("undo")
    assert ann.controls["temperature"] == 2.2
    ann.set("prompt", "an owl", "type")
    assert (ann.controls["temperature"], ann.controls["min_p"]) == (1, 0.2)


def test_a_restored_edit_has_the_prompt_as_it_was_typed(ann):
    ann.on_page("edit", str(ann.files_in("result")[0]))
    ann.wait()
    ann.on_page("restore", ann.entries()[0].name)
    assert ann.controls["prompt"] == "make the background pink"
    assert "earlier" not in ann.text("result")
    ann.apply("clear_inputs")
    assert "alert" not in ann.view("status")


def test_the_high_guidance_example_has_a_strip_of_intervals_with_its_own_marked(ann):
    ann.apply("example", "Saving high guidance")
    ann.wait()
    assert (ann.result()["cfg"], ann.result()["guidance_interval"]) == (10, [0.4, 0.9])
    assert "0,1 every step" in ann.text("strip") and "0.4,0.9 yours" in ann.text("strip")
    ann.set("guidance_interval", "0,1", "choose")
    ann.wait()
    assert "0,1 yours" in ann.text("strip") and len(ann.files_in("strip")) == 5
