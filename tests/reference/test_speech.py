from types import SimpleNamespace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import pipelines
from pipelines.backend.device import HOST
from pipelines.files.clips import SAMPLE_VOICE
from pipelines.speech.decode import decode_steps, decode_to_end
from pipelines.speech.families.cosyvoice import (
    pipeline,
    prompts,
    synthesis,
    timeline,
    voice_features,
)
from pipelines.speech.families.cosyvoice.hift import HOP, HiFT
from pipelines.speech.families.cosyvoice.mel import branch_velocities, mel_steps, sound_tokens
from pipelines.speech.language_models import NativeLM
from pipelines.speech.sampler import SpeechSampler
from pipelines.speech.segments import parse_segments
from tests import stand_in
from tests.samplers import first_draw_probs, speech_sampler
from tests.support import REFERENCE, assert_close, each, entry_of, read_cases, run

DATA = read_cases("speech")
FOLDER = REFERENCE / "speech"
TENSORS = load_file(FOLDER / "cases.safetensors")
CASES = [{"name": name, **case} for name, case in DATA["cases"].items()]
FAMILIES = {"cosyvoice3": "cosyvoice", "funcineforge": "cineforge"}  # and their RAS variants
SCENES = {"旁白": "narration", "独白": "monologue", "对话": "dialogue", "多人": "multi-speaker"}


def named(part):
    return each([case for case in CASES if part in case["name"]])


def family_of(case):
    return case["name"].split("_")[0]


def tensor(case, name):
    return TENSORS[f"{case['name']}.{name}"]


def check(case, **outputs):
    """Each output that the case has a tolerance for."""
    for name, tolerance in case["max_abs_tolerance"].items():
        if name != "tokens":
            assert_close(outputs[name], tensor(case, name), tolerance)


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("speech")
    writers = {"cosyvoice3": stand_in.write_cosyvoice, "funcineforge": stand_in.write_cineforge}
    tiny = FOLDER / "tiny"
    return {
        name: write(root / name, tiny) for name, write in writers.items() if (tiny / name).exists()
    }


@pytest.fixture(scope="module")
def models(folders):
    entries = {name: entry_of(folder) for name, folder in folders.items()}
    return {name: entry.family.load(entry, HOST) for name, entry in entries.items()}


def recipe_for(case, folders, tmp_path, **settings):
    settings = {"sampling": "greedy", "device": "cpu", "text": case["text"]} | settings
    settings["normalise"] = False  # the cases were made without upstream's front end
    settings["model"] = pipelines.add_model(folders[family_of(case)])
    if family_of(case) == "cosyvoice3":
        return pipelines.SpeechRecipe(
            voice=SAMPLE_VOICE, voice_text=case["prompt_text"], **settings
        )
    if case["face_frames"]:
        settings["faces"] = tmp_path / "faces.npz"
        np.savez(settings["faces"], frames=case["face_frames"], vectors=tensor(case, "faces"))
    return pipelines.SpeechRecipe(
        instruction=case["clue"],
        scene=SCENES.get(case["scene_type"], "narration"),
        duration=case["speech_length"] / 25,
        segments="; ".join(
            f"{s['start']}-{s['start'] + s['duration']} {s['spk']} {s['gender']} {s['age']}"
            for s in case["dialogue"]
        ),
        min_tokens=case["min_length"],
        max_tokens=case["max_length"],
        **settings,
    )


def passage_for(case, model, recipe):
    if family_of(case) == "funcineforge":
        (passage,) = prompts.cineforge_passages(model, recipe, [recipe.text], speaker=1)
        return passage
    text, heard = model.tokenize(case["text"]), case["prompt_speech_tokens"]
    assert (text, model.tokenize(case["prompt_text"])) == (
        case["text_ids"],
        case["prompt_text_ids"],
    )
    prompt = prompts.cosyvoice_prompt(model.network, case["prompt_text_ids"] + text, heard)
    return prompts.Passage(prompt, prompts.cosyvoice_config(recipe, len(text)), text="")


def decode(model, passage, sampler, seed=0):
    """The tokens without the end token, that token, and each step's logits."""
    lm, logits = NativeLM(model.network, model.network.speech_embedding.weight), []
    hook = model.network.lm_head.register_forward_hook(lambda _, __, out: logits.append(out[0]))
    with hook:
        call = decode_to_end(
            decode_steps(
                lm, passage.prompt, passage.config, sampler, torch.Generator().manual_seed(seed)
            )
        )
    return SimpleNamespace(
        tokens=call.tokens[:-1] if call.hit_eos else call.tokens,
        stop=call.tokens[-1] if call.hit_eos else None,
        logits=torch.stack(logits),
    )


@named("tokenizer")
def test_tokenizer(case, models):
    for family, model in models.items():
        assert [model.tokenize(text) for text in case["texts"]] == case[family]


@pytest.mark.parametrize("kv_cache", [True, False])
@named("_lm_")
def test_language_model(case, kv_cache, models, folders, tmp_path):
    model, recipe = models[family_of(case)], recipe_for(case, folders, tmp_path, kv_cache=kv_cache)
    passage = passage_for(case, model, recipe)
    found = decode(model, passage, SpeechSampler.from_settings(recipe))
    assert found.tokens == case["tokens"]
    assert found.stop == case.get("stop_token", 6562 if case.get("hit_eos") else None)
    logits = found.logits[case["logit_steps"], ::16]
    check(case, prompt_embeds=passage.prompt, logits_every_16th=logits)
    if "timespk_ids" in case:
        segments = parse_segments(recipe.segments)
        tags = [tag for segment in segments for tag in timeline.segment_tags(segment)]
        assert tags == [max(tag, 0) for tag in case["timespk_ids"]]


@each([case for case in CASES if case["name"].startswith("ras") and "history" in case])
def test_ras(case):
    scores, outputs = tensor(case, "log_probs"), {}
    for family, variant in FAMILIES.items():
        ras = dict(ras_window=case["win_size"], ras_tau=case["tau_r"], ras_variant=variant)
        sampler = speech_sampler("ras", 1.0, case["top_k"], case["top_p"], **ras)
        first = first_draw_probs(sampler, scores)
        assert sorted(case["nucleus"]) == first.nonzero()[:, 0].tolist()
        outputs[f"probs_{family}"] = sum(
            first[token] * sampler.fallback_probs(scores, token)
            if sampler.is_repeated(token, case["history"])
            else first * (torch.arange(len(first)) == token)
            for token in case["nucleus"]
        )
    check(case, **outputs)


@pytest.mark.parametrize("source", ["cosyvoice3_lm_zero_shot", "funcineforge_lm_no_faces"])
@named("ras_seeded")
def test_a_seed_gives_upstreams_tokens(case, source, models, folders, tmp_path):
    given = {"name": source, **DATA["cases"][source]}
    model, recipe = models[family_of(given)], recipe_for(given, folders, tmp_path, sampling="ras")
    found = decode(
        model, passage_for(given, model, recipe), SpeechSampler.from_settings(recipe), case["seed"]
    )
    assert found.tokens == case[family_of(given)]


def known_mel(tokens):
    return TENSORS["prompt_mel"][: 2 * len(tokens)].float()


@named("_flow")
def test_flow(case, models):
    family, heard = family_of(case), case.get("prompt_tokens", [])
    flow, noise = models[family].mel_flow, TENSORS[f"noise.{family}_flow"]
    tokens = torch.tensor(heard + sound_tokens(case["tokens"], family))
    condition = flow.condition(tokens, known_mel(heard), TENSORS["speaker"])
    cond, uncond = branch_velocities(flow, noise[: len(condition)], condition, 0.0)
    *_, mel = mel_steps(flow, condition, noise)
    mu = condition[::2, 80:160]
    check(case, mu=mu, velocity_cond=cond, velocity_uncond=uncond, mel=mel[2 * len(heard) :])


def stored_noise(frames, _=None):
    return TENSORS["noise.vocoder_u8"][: frames * HOP] / 256


@named("_vocoder")
def test_vocoder(case, models):
    vocoder, mel = models[family_of(case)].vocoder, tensor(case, "mel")
    pitch, noise = vocoder.f0_predictor(mel), stored_noise(len(mel))
    check(case, f0=pitch, source=vocoder.source(pitch, noise), waveform=vocoder(mel, noise))


@named("_end_to_end")
def test_whole_run(case, folders, tmp_path, monkeypatch):
    heard, mels, forward = case.get("prompt_speech_tokens", []), [], HiFT.forward
    voice = voice_features.VoiceFeatures(TENSORS["speaker"], heard, known_mel(heard))
    monkeypatch.setattr(pipeline, "voice_features", lambda *_: voice)
    monkeypatch.setattr(synthesis, "flow_noise", lambda family, _: TENSORS[f"noise.{family}_flow"])
    monkeypatch.setattr(synthesis, "vocoder_noise", stored_noise)
    monkeypatch.setattr(HiFT, "forward", lambda *given: mels.append(given[1]) or forward(*given))
    result = pipelines.run(recipe_for(case, folders, tmp_path))
    assert result.tokens == case["tokens"]
    check(case, mel=mels[0], waveform=result.samples / 32767)


@each(
    [case for case in CASES if case["name"].startswith("cosyvoice3_lm") and not case["prompt_text"]]
)
def test_a_clip_without_a_transcript_gives_upstreams_layout(case, folders):
    model = pipelines.add_model(folders["cosyvoice3"])
    recipe = dict(kind="speech", model=model, voice=SAMPLE_VOICE, voice_text="", sampling="greedy")
    text = case["text"].split("<|endofprompt|>")[1]
    assert run(recipe, text=text, normalise=False).tokens == case["tokens"]


@named("silence_filter")
def test_silence_filter(case):
    assert sound_tokens(case["tokens"], "cosyvoice3") == case["kept"]
    assert sound_tokens(case["tokens"], "funcineforge") == case["tokens"]


@named("frontend")
def test_front_ends(case):
    wave = tensor(case, "pcm16") / 32768
    check(
        case,
        mel=voice_features.flow_mel(wave),
        whisper_mel=voice_features.whisper_mel(wave),
        fbank=voice_features.kaldi_fbank(wave),
    )
