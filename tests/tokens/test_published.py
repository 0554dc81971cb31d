import shutil

import pytest
import torch

import pipelines
from pipelines import InputError, TokensRecipe
from pipelines.backend.device import HOST
from pipelines.runtime.state import RunState
from pipelines.tokens.families.llamagen.conditions import embed_condition
from pipelines.tokens.families.llamagen.network import left_pad
from tests import stand_in
from tests.support import assert_close, download, run

GPT = "t2i_XL_stage1_256.pt"


@pytest.mark.parametrize(
    ("typed", "number"),
    [
        ("Golden_Retriever", 207),
        (" 207 ", 207),
        ("tiger", 292),
        ("Tinca tinca", 0),
        ("cardigan", 474),
        ("jack-o’-lantern", 607),
        ("crane, wading bird", 134),
    ],
)
def test_imagenet_classes_by_name(typed, number):
    recipe = TokensRecipe(model="llamagen-b-256", class_=typed)
    assert recipe.entry.classes.index(recipe.class_) == number


def test_every_class_is_found_by_its_own_name():
    classes = TokensRecipe(model="llamagen-b-256", class_=0).entry.classes
    assert len(set(classes)) == 1000
    for name in classes[::7]:
        assert TokensRecipe(model="llamagen-b-256", class_=name).class_ == name


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"class_": "crane"}, "134 is crane, wading bird; 517"),
        ({"class_": "retriever"}, "Did you mean .*golden retriever"),
        ({"class_": 1000}, "from 0 to 999"),
        ({"class_": 0, "model": "llamagen-text-256"}, "takes a prompt"),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(InputError, match=message):
        TokensRecipe(**{"model": "llamagen-b-256"} | settings)


@pytest.mark.parametrize(
    ("prompt", "notes"),
    [
        ("A Fox, on blue!", []),
        ("一只狐狸", ["removed the whole prompt"]),
        ("a fox from www.example.com", ['changed the prompt to "a fox from"']),
        ("a " * 118 + "fox", []),
        ("a " * 118 + "fox owl", ['cut at 120 tokens, after "a a a a a a a fox"']),
    ],
    ids=range(5),
)
def test_what_is_lost_of_a_prompt_gets_a_note(hub, prompt, notes):
    found = run(dict(kind="tokens", model="llamagen-text-256", prompt=prompt)).notes
    assert len(found) == len(notes) and all(map(str.__contains__, found, notes))


@pytest.mark.slow
def test_real_t5_weights_give_the_features_of_transformers(repositories, tmp_path):
    from transformers import AutoTokenizer, T5EncoderModel

    t5 = download("google/flan-t5-small")
    stand_in.save({"model": stand_in.tiny_gpt(GPT, caption_width=512)}, tmp_path / GPT)
    shutil.copy(repositories / "peizesun/llamagen_t2i/vq_ds16_t2i.pt", tmp_path)
    (tmp_path / "flan-t5-xl").symlink_to(t5)
    name, tokenizer = pipelines.add_model(tmp_path), AutoTokenizer.from_pretrained(t5)
    encoder = T5EncoderModel.from_pretrained(t5).eval()

    for prompt in ("A Café at dusk, 4 chairs", "a very tall tree " * 50):
        recipe = TokensRecipe(model=name, prompt=prompt, device="cpu", seed=0)
        model = recipe.entry.family.load(recipe.entry, HOST)
        padded = dict(max_length=120, padding="max_length", truncation=True, return_tensors="pt")
        with torch.no_grad():  # as upstream does it
            batch = tokenizer(prompt.lower().strip(), **padded)
            features = left_pad(encoder(**batch).last_hidden_state, batch.attention_mask)
            expected = model.network.caption_embedder(*features)
        for ours, theirs in zip(
            embed_condition(model, recipe, RunState(recipe)), expected, strict=True
        ):
            assert_close(ours.vectors, theirs.vectors, 1e-4)
    assert pipelines.run(recipe).images[0].size == (256, 256)
