"""diffusers' pipelines with tiny random parts, text encoders included."""

import diffusers
import pytest
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors

WORDS = [
    "<pad>",
    "<unk>",
    "<|im_start|>",
    "<|im_end|>",
    *"a cat dog bird rain drum red blue".split(),
]
VAE = dict(
    down_block_types=("DownEncoderBlock2D",),
    up_block_types=("UpDecoderBlock2D",),
    block_out_channels=(4,),
    layers_per_block=1,
    norm_num_groups=1,
)
TEXT = dict(vocab_size=len(WORDS), hidden_size=8, intermediate_size=8, num_attention_heads=1)
TEXT |= dict(num_key_value_heads=1)
BLOCKS = dict(num_layers=2, num_single_layers=2, attention_head_dim=16, num_attention_heads=2)


def tokenizer(chat_template="{{ messages[0]['content'] }}"):
    words = Tokenizer(models.WordLevel({word: i for i, word in enumerate(WORDS)}, "<unk>"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=words,
        pad_token="<pad>",
        unk_token="<unk>",
        model_max_length=16,
        chat_template=chat_template,
    )


def euler(**settings):
    return diffusers.FlowMatchEulerDiscreteScheduler(**settings)


def kl_vae(levels=2):
    """Each level after the first halves a picture's sides."""
    blocks = {key: levels * value for key, value in VAE.items() if isinstance(value, tuple)}
    sizes = VAE | blocks | dict(latent_channels=4, mid_block_add_attention=False)
    return diffusers.AutoencoderKL(**sizes, scaling_factor=1.5, shift_factor=0.1)


def clip(with_projection=False):
    sizes = {key: value for key, value in TEXT.items() if key != "num_key_value_heads"}
    ids = dict(bos_token_id=2, eos_token_id=3, pad_token_id=0)
    config = transformers.CLIPTextConfig(**sizes, **ids, num_hidden_layers=2, projection_dim=8)
    if with_projection:
        return transformers.CLIPTextModelWithProjection(config)
    return transformers.CLIPTextModel(config)


def t5(width=8):
    sizes = dict(vocab_size=len(WORDS), d_model=width, d_kv=4, d_ff=8, num_layers=1, num_heads=1)
    return transformers.T5EncoderModel(transformers.T5Config(**sizes))


def qwen3(layers):
    return transformers.Qwen3Config(**TEXT, num_hidden_layers=layers, head_dim=4)


def qwen_vl():
    rope = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 1, 1]}
    config = transformers.Qwen2_5_VLConfig(
        text_config=TEXT | dict(num_hidden_layers=1, rope_parameters=rope),
        vision_config=dict(
            depth=1, hidden_size=8, intermediate_size=8, num_heads=1, out_hidden_size=8
        ),
    )
    return transformers.Qwen2_5_VLForConditionalGeneration(config)


def flux1(guidance_embeds=True):
    transformer = diffusers.FluxTransformer2DModel(
        **BLOCKS,
        in_channels=16,
        joint_attention_dim=8,
        pooled_projection_dim=8,
        axes_dims_rope=[4, 6, 6],
        guidance_embeds=guidance_embeds,
    )
    scheduler = euler(use_dynamic_shifting=guidance_embeds)
    return diffusers.FluxPipeline(
        scheduler, kl_vae(), clip(), tokenizer(), t5(), tokenizer(), transformer
    )


def kontext():
    return diffusers.FluxKontextPipeline(**flux1().components)


def flux2_parts(guidance_embeds):
    vae = diffusers.AutoencoderKLFlux2(**VAE, latent_channels=1)
    vae.bn.running_mean.normal_()
    vae.bn.running_var.uniform_(0.5, 2)
    transformer = diffusers.Flux2Transformer2DModel(
        **BLOCKS,
        in_channels=4,
        joint_attention_dim=24,
        axes_dims_rope=[4, 4, 4, 4],
        guidance_embeds=guidance_embeds,
    )
    return dict(scheduler=euler(), vae=vae, transformer=transformer)


def flux2():
    text = transformers.Mistral3Config(
        text_config=TEXT | dict(model_type="mistral", num_hidden_layers=30, head_dim=4),
        vision_config=dict(
            model_type="pixtral",
            hidden_size=8,
            intermediate_size=8,
            num_hidden_layers=1,
            num_attention_heads=1,
        ),
    )
    return diffusers.Flux2Pipeline(
        **flux2_parts(guidance_embeds=True),
        text_encoder=transformers.Mistral3ForConditionalGeneration(text),  # it reads layer 30
        tokenizer=tokenizer("{{ messages[-1]['content'][0]['text'] }}"),
    )


def klein(is_distilled=False):
    return diffusers.Flux2KleinPipeline(
        **flux2_parts(guidance_embeds=False),
        text_encoder=transformers.Qwen3ForCausalLM(qwen3(layers=27)),  # it reads layer 27
        tokenizer=tokenizer(),
        is_distilled=is_distilled,
    )


def sd3():
    transformer = diffusers.SD3Transformer2DModel(
        sample_size=16,
        in_channels=4,
        out_channels=4,
        num_layers=3,
        attention_head_dim=8,
        num_attention_heads=2,
        joint_attention_dim=16,
        caption_projection_dim=16,
        pooled_projection_dim=16,
        pos_embed_max_size=32,
        dual_attention_layers=(0,),  # as in 3.5 Medium
    )
    encoders = (clip(True), tokenizer(), clip(True), tokenizer(), t5(16), tokenizer())
    return diffusers.StableDiffusion3Pipeline(transformer, euler(shift=3), kl_vae(), *encoders)


def longcat():
    return diffusers.LongCatImagePipeline(
        euler(),
        diffusers.AutoencoderKL(**VAE, latent_channels=16, shift_factor=0.1),
        qwen_vl(),
        tokenizer(),
        tokenizer(),  # in place of the processor, which only prompt rewriting uses
        diffusers.LongCatImageTransformer2DModel(
            **BLOCKS, joint_attention_dim=8, pooled_projection_dim=8, axes_dims_rope=[4, 6, 6]
        ),
    )


def qwen_vae():
    return diffusers.AutoencoderKLQwenImage(
        base_dim=4,
        z_dim=4,
        dim_mult=[1, 2],
        num_res_blocks=1,
        temperal_downsample=[False],
        latents_mean=[0.3, -0.2, 0.1, 0.0],
        latents_std=[1.5, 0.7, 1.0, 2.0],
    )


def qwen_image():
    transformer = diffusers.QwenImageTransformer2DModel(
        in_channels=16,
        out_channels=4,
        num_layers=2,
        attention_head_dim=16,
        num_attention_heads=2,
        joint_attention_dim=8,
        axes_dims_rope=(4, 6, 6),
    )
    return diffusers.QwenImagePipeline(euler(), qwen_vae(), qwen_vl(), tokenizer(), transformer)


def z_image():
    transformer = diffusers.ZImageTransformer2DModel(
        in_channels=4,
        dim=32,
        n_layers=2,
        n_refiner_layers=1,
        n_heads=2,
        n_kv_heads=2,
        cap_feat_dim=8,
        axes_dims=[8, 4, 4],
        axes_lens=[256, 32, 32],
    )
    for padding in (transformer.x_pad_token, transformer.cap_pad_token):
        padding.data.normal_()  # they start as uninitialised memory
    text_encoder = transformers.Qwen3Model(qwen3(layers=2))
    template = "<|im_start|> {{ messages[0]['content'] }}"
    return diffusers.ZImagePipeline(
        euler(shift=3), kl_vae(), text_encoder, tokenizer(template), transformer
    )


def sana(sample_size=8):
    vae = diffusers.AutoencoderDC(
        latent_channels=4,
        encoder_block_types="ResBlock",
        decoder_block_types="ResBlock",
        encoder_block_out_channels=(8, 8),
        decoder_block_out_channels=(8, 8),
        encoder_layers_per_block=(1, 1),
        decoder_layers_per_block=(1, 1),
        encoder_qkv_multiscales=((), ()),
        decoder_qkv_multiscales=((), ()),
        scaling_factor=0.4,
    )
    transformer = diffusers.SanaTransformer2DModel(
        in_channels=4,
        out_channels=4,
        num_layers=2,
        num_attention_heads=2,
        attention_head_dim=4,
        num_cross_attention_heads=2,
        cross_attention_head_dim=4,
        cross_attention_dim=8,
        caption_channels=8,
        sample_size=sample_size,
    )
    text = transformers.Gemma2Config(**TEXT, num_hidden_layers=1, head_dim=4)
    scheduler = diffusers.DPMSolverMultistepScheduler(
        prediction_type="flow_prediction", use_flow_sigmas=True, flow_shift=3
    )
    text_encoder = transformers.Gemma2Model(text)
    return diffusers.SanaPipeline(tokenizer(), text_encoder, vae, transformer, scheduler)


def lumina2():
    transformer = diffusers.Lumina2Transformer2DModel(
        sample_size=16,
        in_channels=4,
        hidden_size=24,
        num_layers=1,
        num_refiner_layers=1,
        num_attention_heads=2,
        num_kv_heads=2,
        multiple_of=8,
        axes_dim_rope=(4, 4, 4),
        cap_feat_dim=8,
    )
    text = transformers.Gemma2Config(**TEXT, num_hidden_layers=2, head_dim=4)
    text_encoder = transformers.Gemma2Model(text)
    return diffusers.Lumina2Pipeline(transformer, euler(), kl_vae(4), text_encoder, tokenizer())


def aura_flow():
    transformer = diffusers.AuraFlowTransformer2DModel(
        sample_size=8,
        num_mmdit_layers=1,
        num_single_dit_layers=1,
        attention_head_dim=8,
        num_attention_heads=2,
        joint_attention_dim=8,
        caption_projection_dim=16,
        pos_embed_max_size=64,
    )
    for weight in transformer.parameters():
        weight.data.normal_(std=0.2)  # or the prompt would do next to nothing
    return diffusers.AuraFlowPipeline(tokenizer(), t5(), kl_vae(), transformer, euler())


def chroma():
    transformer = diffusers.ChromaTransformer2DModel(
        **BLOCKS,
        in_channels=16,
        joint_attention_dim=8,
        axes_dims_rope=[4, 6, 6],
        approximator_hidden_dim=8,
        approximator_layers=1,
    )
    return diffusers.ChromaPipeline(euler(), kl_vae(), t5(), tokenizer(), transformer)


def cogview4():
    transformer = diffusers.CogView4Transformer2DModel(
        in_channels=4,
        out_channels=4,
        num_layers=1,
        attention_head_dim=8,
        num_attention_heads=2,
        text_embed_dim=8,
        time_embed_dim=8,
        condition_dim=4,
        sample_size=8,
    )
    text_encoder = transformers.Qwen3Model(qwen3(layers=2))
    words = tokenizer()  # like GLM's, it must give an empty prompt a token
    start = processors.TemplateProcessing("<|im_start|> $A", special_tokens=[("<|im_start|>", 2)])
    words.backend_tokenizer.post_processor = start
    return diffusers.CogView4Pipeline(words, text_encoder, kl_vae(), transformer, euler())


def ernie():
    transformer = diffusers.ErnieImageTransformer2DModel(
        hidden_size=32,
        num_attention_heads=2,
        num_layers=1,
        ffn_hidden_size=8,
        in_channels=4,
        out_channels=4,
        text_in_dim=8,
        rope_axes_dim=(4, 6, 6),
    )
    for weight in transformer.parameters():
        weight.data.normal_(std=0.2)  # some start as zeros, and the prompt would do nothing
    vae = diffusers.AutoencoderKLFlux2(**VAE, latent_channels=1)
    text_encoder = transformers.Qwen3Model(qwen3(layers=2))
    return diffusers.ErnieImagePipeline(transformer, vae, text_encoder, tokenizer(), euler())


def krea2():
    transformer = diffusers.Krea2Transformer2DModel(
        in_channels=16,
        num_layers=1,
        attention_head_dim=16,
        num_attention_heads=2,
        num_key_value_heads=1,
        intermediate_size=8,
        text_hidden_dim=8,
        num_text_layers=1,
        text_num_attention_heads=1,
        text_num_key_value_heads=1,
        text_intermediate_size=8,
        axes_dims_rope=(4, 6, 6),
    )
    parts = (euler(), qwen_vae(), qwen_vl(), tokenizer(), transformer)
    return diffusers.Krea2Pipeline(*parts, text_encoder_select_layers=[1])


def stable_audio():
    text = transformers.T5Config(vocab_size=len(WORDS), d_model=8, d_kv=4, d_ff=8, num_layers=1)
    return diffusers.StableAudioPipeline(
        diffusers.AutoencoderOobleck(
            encoder_hidden_size=6,
            downsampling_ratios=[4, 8],
            channel_multiples=[2, 4],
            decoder_channels=3,
            decoder_input_channels=3,
            sampling_rate=1000,
        ),
        transformers.T5EncoderModel(text),
        diffusers.StableAudioProjectionModel(8, 8, min_value=0, max_value=32),
        tokenizer(),
        diffusers.StableAudioDiTModel(
            sample_size=32,
            in_channels=3,
            out_channels=3,
            num_layers=2,
            attention_head_dim=8,
            num_attention_heads=2,
            num_key_value_attention_heads=2,
            cross_attention_dim=8,
            cross_attention_input_dim=8,
            global_states_input_dim=16,
            time_proj_dim=8,
        ),
        diffusers.EDMDPMSolverMultistepScheduler(),
    )


FLOW_BUILDERS = {
    "flux1": flux1,
    "schnell": lambda: flux1(guidance_embeds=False),
    "flux2": flux2,
    "klein": klein,
    "klein-distilled": lambda: klein(is_distilled=True),
    "sd3": sd3,
    "longcat": longcat,
    "qwen-image": qwen_image,
    "z-image": z_image,
    "sana": sana,
    "lumina2": lumina2,
}
# These are run only with guidance rules and the guidance interval.
GUIDED_BUILDERS = {
    "aura-flow": aura_flow,
    "chroma": chroma,
    "cogview4": cogview4,
    "ernie": ernie,
    "krea2": krea2,
}
BUILDERS = FLOW_BUILDERS | GUIDED_BUILDERS | {"kontext": kontext, "stable-audio": stable_audio}
WITH_TEACACHE = ["flux1", "klein", "sd3", "longcat", "qwen-image", "stable-audio"]


def each_flow_name():
    """As pytest's parameters. FLUX.2's are slow, since its pipelines read a deep text encoder."""
    slow = ("flux2", "klein", "klein-distilled")
    return [
        pytest.param(name, marks=[pytest.mark.slow] if name in slow else [])
        for name in FLOW_BUILDERS
    ]


def build(name, seed=0):
    torch.manual_seed(seed)
    pipe = BUILDERS[name]()
    pipe.set_progress_bar_config(disable=True)
    for part in pipe.components.values():
        if isinstance(part, torch.nn.Module):
            part.eval()
    return pipe
