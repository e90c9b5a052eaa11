"""Quantizes trained models to int8 with each tool, and prints a Markdown table for each runtime.

A cell has the cosine with the float model on other photos and text than were given, the ratio to the float model's
latency on one thread, and the CPU seconds that quantizing took. The peers are set as their manuals advise: scales by
channel, static for convolutional models, and dynamic or NNCF's transformer mode for the others.
"""

import argparse
import contextlib
import logging
import os
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import nncf
import numpy as np
import onnx
import onnxruntime
import onnxsim
import openvino
from benchmark_trained import session_for, time_in_turns
from compare_published import call, print_row
from onnxruntime import quantization
from published_models import Feed, fetch
from real_samples import samples_for

CALIBRATION, EVALUATION = 64, 32
Run = Callable[[Feed], Any]


@dataclass
class Job:
    tool: Path
    model: Path
    is_transformer: bool
    samples: list[Feed]
    folder: Path

    def with_channel_scales(self) -> Any:
        """The peers need opset 13 for them."""
        model = onnx.load(self.model)
        opset = max(each.version for each in model.opset_import if not each.domain)
        return model if opset >= 13 else onnx.version_converter.convert_version(model, 13)


def by_onnxfold(target: str, job: Job, result: Path) -> None:
    call(job.tool, "quantize", job.model, "-o", result, "--input", job.folder, "--target", target)


def by_onnxruntime(job: Job, result: Path) -> None:
    onnx.save(job.with_channel_scales(), result)
    quantization.quant_pre_process(result, result, skip_symbolic_shape=True)
    if job.is_transformer:
        quantization.quantize_dynamic(result, result, ["MatMul", "Gemm", "Gather"], per_channel=True)
        return
    reader = SimpleNamespace(get_next=partial(next, iter(job.samples), None))
    quantization.quantize_static(
        result, result, reader, per_channel=True, activation_type=quantization.QuantType.QUInt8
    )


def by_onnxsim(job: Job, result: Path) -> None:
    model = onnxsim.simplify(job.with_channel_scales())[0]
    if job.is_transformer:
        onnx.save(onnxsim.quantize_dynamic(model), result)
    else:
        onnx.save(onnxsim.quantize_static(model, job.samples, full_graph=True), result)


def by_nncf(job: Job, result: Path) -> None:
    kind = nncf.ModelType.TRANSFORMER if job.is_transformer else None
    samples = nncf.Dataset(job.samples)
    onnx.save(nncf.quantize(job.with_channel_scales(), samples, subset_size=CALIBRATION, model_type=kind), result)


def on_onnxruntime(model: Path) -> Run:
    session = session_for(model, 1)
    return lambda feed: session.run(None, feed)[0]


def on_openvino(model: Path) -> Run:
    settings = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32"}
    compiled = openvino.Core().compile_model(model, "CPU", settings)
    return lambda feed: compiled(feed)[0]


Quantizer = Callable[[Job, Path], None]
RUNTIMES: dict[str, tuple[Callable[[Path], Run], dict[str, Quantizer]]] = {
    "ONNX Runtime": (
        on_onnxruntime,
        {"onnxfold": partial(by_onnxfold, "onnxruntime"), "ONNX Runtime": by_onnxruntime, "onnxsim": by_onnxsim},
    ),
    "OpenVINO": (on_openvino, {"onnxfold": partial(by_onnxfold, "openvino"), "NNCF": by_nncf}),
}


def cpu_seconds() -> float:
    """Of this process and of those that it has run."""
    return sum(os.times()[:4])


def compare(job: Job, unseen: list[Feed], runtime: str, result: Path) -> list[str]:
    load, quantizers = RUNTIMES[runtime]
    runs, seconds = {"original": load(job.model)}, {}
    for name, quantize in quantizers.items():
        start = cpu_seconds()
        try:
            with contextlib.redirect_stdout(sys.stderr):
                quantize(job, result)
            seconds[name] = cpu_seconds() - start
            runs[name] = load(result.rename(result.with_stem(name)))
        except Exception as error:  # The tools share no error type.
            print(f"{name} failed on {job.model}: {error}", file=sys.stderr)
    outputs = {name: np.concatenate([run(feed).ravel() for feed in unseen], dtype=float) for name, run in runs.items()}
    units = {name: values / np.linalg.norm(values) for name, values in outputs.items()}
    ratios = time_in_turns(runs, unseen[0])[1]
    return [
        f"{units[name] @ units['original']:.4f}; {ratios[name]:.2f}; {seconds[name]:.0f} s" if name in runs else "fails"
        for name in quantizers
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark-quantize", description=__doc__)
    parser.add_argument("--tool", type=Path, required=True, help="the onnxfold binary")
    parser.add_argument("--models", type=Path, required=True, help="where downloads and exports are kept")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    os.environ["ONNXFOLD_ONNXRUNTIME"] = str(Path(onnxruntime.__file__).parent / "capi")
    convolutional = {path.stem: path for path in fetch("rapidocr", args.models) if "_rec" in path.name}
    convolutional["trained-resnet18"] = args.models / "exported/trained-resnet18.onnx"
    transformers = {name: args.models / f"exported/{name}.onnx" for name in ("dinov2-small", "distilbert-sst2")}
    transformers["minilm"] = next(fetch("minilm", args.models))
    print(", ".join(f"{each.__name__} {each.__version__}" for each in (onnxruntime, onnxsim, openvino, nncf)))
    for runtime, (_, quantizers) in RUNTIMES.items():
        print()
        print_row(f"on {runtime}", *quantizers)
        print_row("---", *("---:" for _ in quantizers))
        for name, model in (convolutional | transformers).items():
            inputs = [value.name for value in session_for(model, 1).get_inputs()]
            with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as results:
                job = Job(
                    args.tool, model, name in transformers, samples_for(name, inputs, 0, CALIBRATION), Path(folder)
                )
                for number, feed in enumerate(job.samples):
                    np.savez(job.folder / f"{number:03}.npz", **feed)
                unseen = samples_for(name, inputs, 1, EVALUATION)
                print_row(name, *compare(job, unseen, runtime, Path(results, "result.onnx")))


if __name__ == "__main__":
    main()
