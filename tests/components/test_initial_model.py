"""A tab opens on a built-in model, until a published one that suits the GPU is on disk."""

import pytest

from components.live.services import Services
from components.page import build_page, offer
from components.tabs.flow import FlowTab
from components.tabs.speech import SpeechTab
from components.tabs.tokens import TokensTab
from pipelines.catalog import hub as model_files
from pipelines.engines.local import Engine


@pytest.mark.parametrize(
    ("tab_class", "built_in", "published"),
    [
        (FlowTab, "emoji-flow", "omnigen-v1-diffusers"),
        (TokensTab, "emoji-tokens", "llamagen-xl-384"),
        (SpeechTab, "small-voice", "fun-cosyvoice3"),
    ],
)
def test_the_model_that_a_tab_opens_on(tab_class, built_in, published, hub, monkeypatch):
    def opens_on(gpu_bytes):
        monkeypatch.setattr("pipelines.backend.memory.gpu_memory", lambda _: gpu_bytes)
        return tab_class(tab_class.recipe_class.models()).initial_recipe().model

    assert opens_on(80e9) == built_in and not hub.asked

    list(model_files.download(tab_class.recipe_class.find_model(published).files.values()))
    assert opens_on(80e9) == published
    assert opens_on(0) == built_in

    monkeypatch.setenv("SPACES_ZERO_GPU", "true")
    assert opens_on(80e9) == built_in


def test_the_teacache_tab_keeps_its_shipped_calibration_on_a_gpu(hub, monkeypatch):
    monkeypatch.setattr("pipelines.backend.memory.gpu_memory", lambda _: 80e9)
    published = FlowTab.recipe_class.find_model("omnigen-v1-diffusers")
    list(model_files.download(published.files.values()))

    page = build_page(offer(), Services(Engine(), 1))

    assert page.tabs[0].initial_recipe().model == published.name
    assert "emoji-flow" in {recipe.model for recipe in page.initial_samples}
