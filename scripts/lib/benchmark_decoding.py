"""Times a language model on onnxfold, ONNX Runtime and llama.cpp, and prints tokens per second as a Markdown table.

The two ONNX runtimes run the same files: what `optimize` and `quantize` write for ONNX Runtime.
The runtimes take turns, and each keeps its best round.
conda-forge builds llama.cpp without AVX, so give --llama a build for your CPU to see its real speed.
"""

import argparse
import json
import os
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from compare_published import call, print_row
from published_models import Feed

SAMPLES, SAMPLE_TOKENS = 8, 128
# The ONNX model and the GGUF type of each row.
FORMS = {"float": ("float", "F32"), "4 bits": ("int4", "Q4_0")}


def prompt_for(model: onnx.ModelProto, ids: np.typing.NDArray[np.int64]) -> Feed:
    feed: Feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "position_ids": np.arange(ids.size)[None]}
    for value in model.graph.input:
        sizes = [size.dim_value for size in value.type.tensor_type.shape.dim]
        feed.setdefault(value.name, np.zeros([1, *sizes[1:]], np.float32))
    return feed


def prepare(args: argparse.Namespace) -> None:
    """Writes the prompt, and each form of the model that is missing or older than the tool."""
    folder, source = args.model, args.model / "model.onnx"
    model, tokens = onnx.load(source), np.load(folder / "tokens.npy")
    np.savez(folder / "prompt.npz", **prompt_for(model, tokens[None, : args.prompt]))
    (folder / "samples").mkdir(exist_ok=True)
    for index, ids in enumerate(tokens[-SAMPLES * SAMPLE_TOKENS :].reshape(SAMPLES, 1, -1)):
        np.savez(folder / "samples" / f"{index}.npz", **prompt_for(model, ids))
    commands = {"float": ["optimize"], "int4": ["quantize", "--precision", "int4", "--input", folder / "samples"]}
    for name, command in commands.items():
        path = folder / f"{name}.onnx"
        if not path.exists() or path.stat().st_mtime < args.tool.stat().st_mtime:
            call(args.tool, *command, source, "--target", "onnxruntime", "-o", path)
    for _, kind in FORMS.values():
        if not (folder / f"{kind}.gguf").exists():
            call(args.llama / "llama-quantize", "--pure", folder / "model.gguf", folder / f"{kind}.gguf", kind)


def time_onnx(args: argparse.Namespace, name: str, backend: str) -> float:
    command = [args.tool, "bench", args.model / f"{name}.onnx", "--input", args.model / "prompt.npz", "--json"]
    command += ["--generate", args.tokens, "--threads", args.threads, "--backend", backend]
    report = json.loads(call(*command, "--runs", 1, "--warmup", 0, "--no-onnxruntime"))
    return 1000 / float(report["models"][0]["token_ms"])


def time_llama(args: argparse.Namespace, kind: str) -> float:
    command = [args.llama / "llama-bench", "-m", args.model / f"{kind}.gguf", "-o", "json", "-r", 1, "-t", args.threads]
    report = json.loads(call(*command, "-p", 0, "-d", args.prompt, "-n", args.tokens, "-ngl", 0))[0]
    return float(report["avg_ts"])


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/benchmark-decoding", description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--prompt", type=int, default=512, help="the tokens before those that are timed")
    parser.add_argument("--tokens", type=int, default=32, help="the tokens that are timed")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--tool", type=Path, required=True, help="the onnxfold binary")
    parser.add_argument("--model", type=Path, required=True, help="the folder that export_decoder.py has filled")
    parser.add_argument("--llama", type=Path, required=True, help="the folder of llama.cpp's programs")
    args = parser.parse_args()
    os.environ["ONNXFOLD_ONNXRUNTIME"] = str(Path(onnxruntime.__file__).parent / "capi")
    prepare(args)
    best = {form: np.zeros(3) for form in FORMS}
    for _ in range(args.rounds):
        for form, (name, kind) in FORMS.items():
            rates = [time_onnx(args, name, "cpu"), time_onnx(args, name, "onnxruntime"), time_llama(args, kind)]
            best[form] = np.maximum(best[form], rates)
    package = next(args.llama.parent.glob("conda-meta/llama.cpp-*.json"), None)
    print(f"ONNX Runtime {onnxruntime.__version__}, {package.stem if package else args.llama}", end="\n\n")
    print_row("tokens per second", "onnxfold", "ONNX Runtime", "llama.cpp")
    print_row("---", "---:", "---:", "---:")
    for form, row in best.items():
        print_row(form, *(f"{rate:.0f}" for rate in row))
    return 0


if __name__ == "__main__":
    sys.exit(main())
