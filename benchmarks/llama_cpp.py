"""`python -m benchmarks.llama_cpp FOLDER`: our speech loop beside llama.cpp's Q8_0 and Q4_0.

FOLDER has llama.cpp's `llama-bench`. That times forward passes alone; ours include the prompt and
the sampler.
"""

import json
import subprocess
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import gguf
import torch
import typer
from gguf import GGMLQuantizationType

from benchmarks.decoders import SPEECH_PROMPT, SPEECH_ROPE, SpeechTokens
from benchmarks.timing import machine, medians
from pipelines.backend.device import HOST, Backend
from pipelines.speech.families.cosyvoice.speech_lm import SPEECH_VOCAB_SIZE

# Both sides have groups of 32 weights with a 16-bit scale.
PEER_FORMATS = {"int8": GGMLQuantizationType.Q8_0, "int4": GGMLQuantizationType.Q4_0}


def write_gguf(work: SpeechTokens, weight_format: GGMLQuantizationType, path: Path) -> None:
    """Save the benchmark's model for llama.cpp, with every matrix in this format."""
    shape = work.shape
    writer = gguf.GGUFWriter(path, "qwen2")
    writer.add_context_length(4096)
    writer.add_embedding_length(shape.width)
    writer.add_block_count(shape.layers)
    writer.add_feed_forward_length(shape.inner)
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(shape.kv_heads)
    writer.add_layer_norm_rms_eps(shape.eps)
    writer.add_rope_freq_base(SPEECH_ROPE)
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(SPEECH_VOCAB_SIZE)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.QWEN2, shape.layers)
    for key, tensor in work.model.state_dict().items():
        name = names.get_name(key, try_suffixes=(".weight", ".bias"))
        assert name, key
        if tensor.ndim == 2:
            rounded = gguf.quantize(tensor.numpy(), weight_format)
            writer.add_tensor(name, rounded, raw_dtype=weight_format)
        else:
            writer.add_tensor(name, tensor.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def peer_tokens_a_second(program: Path, model: Path, tokens: int) -> float:
    """Run `llama-bench` once, on as many threads as torch has."""
    options = f"-p 0 -n {tokens} -d {SPEECH_PROMPT} -t {torch.get_num_threads()} -r 1 -o json"
    command = [str(program), "-m", str(model), *options.split()]
    report = json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))
    return float(report[0]["avg_ts"])


def main(folder: Path, rounds: int = 5) -> None:
    program = folder / "llama-bench"
    if not program.is_file():
        raise typer.BadParameter(f"{folder} has no llama-bench.")
    print(machine(HOST))
    work = SpeechTokens(HOST)
    for precision, weight_format in PEER_FORMATS.items():
        run = work.ours(Backend(HOST.device, precision)).run
        ours = []
        theirs = []
        with TemporaryDirectory() as scratch:
            model = Path(scratch) / "model.gguf"
            write_gguf(work, weight_format, model)
            for _ in range(rounds):
                ours.append(work.tokens / medians({"ours": run}, 1, HOST)["ours"])
                theirs.append(peer_tokens_a_second(program, model, work.tokens))
        print(
            f"tokens a second: our {precision} {median(ours):.1f}, llama.cpp's "
            f"{weight_format.name} {median(theirs):.1f}, ratio {median(ours) / median(theirs):.2f}"
        )


if __name__ == "__main__":
    typer.run(main)
