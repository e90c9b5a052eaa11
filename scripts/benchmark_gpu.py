#!/usr/bin/env python3
"""Times the OpenCL backend beside PyTorch with cuDNN on one NVIDIA GPU, and prints a Markdown table.

It needs torch, torchvision and onnx. Both sides get the same float32 weights with BatchNorm folded, and their outputs
are compared before anything is timed. PyTorch runs with TF32 off, as a CUDA graph, in its faster memory format.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torchvision
from torch.fx.experimental.optimization import fuse

GEMM_SIZE = 4096
TOLERANCE = 1e-4


def network(name: str) -> Any:
    """Seeded weights, and BatchNorm statistics from one batch, so that activations keep their size."""
    torch.manual_seed(0)
    model = torchvision.models.get_model(name).cuda()
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    model(torch.randn(8, 3, 224, 224).cuda())
    return fuse(model.eval())


def median_ms(run: Callable[[], object], runs: int) -> float:
    times = []
    for _ in range(runs + 10):
        start = time.perf_counter()
        run()
        torch.cuda.synchronize()
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times[10:])


def cuda_graph_ms(model: Any, x: Any, runs: int) -> tuple[float, float]:
    """With input and output on the GPU, then from and to the host's memory."""
    graph, on_host = torch.cuda.CUDAGraph(), x.cpu()
    for _ in range(3):
        model(x)
    with torch.cuda.graph(graph):
        y = model(x)

    def host_to_host() -> None:
        x.copy_(on_host)
        graph.replay()
        y.cpu()

    return median_ms(graph.replay, runs), median_ms(host_to_host, runs)


def pytorch_ms(model: Any, x: Any, runs: int) -> tuple[float, float]:
    layouts = [torch.contiguous_format, torch.channels_last][: 2 if x.dim() == 4 else 1]
    return min(cuda_graph_ms(model.to(memory_format=m), x.contiguous(memory_format=m), runs) for m in layouts)


def onnxfold_timing(model: Any, x: Any, stem: Path, args: argparse.Namespace) -> dict[str, Any]:
    path, inputs = stem.with_suffix(".onnx"), stem.with_suffix(".npy")
    torch.onnx.export(model, (x,), path, input_names=["x"], opset_version=17, dynamo=False)
    np.save(inputs, x.cpu().numpy())

    def call(command: str, *flags: object) -> Any:
        words = [args.tool, command, path, "--backend", "opencl", "--no-fallback", "--input", f"x={inputs}", "--json"]
        return json.loads(subprocess.run(list(map(str, [*words, *flags])), stdout=subprocess.PIPE, check=True).stdout)

    report = call(
        "bench",
        "--no-onnxruntime",
        "--profile",
        "--warmup",
        10,
        "--runs",
        args.runs,
        *(["--tune"] if args.tune else []),
    )
    stem.with_suffix(".json").write_text(json.dumps(report))
    call("run", "--output-dir", stem)
    expected = model(x).cpu().numpy()
    error = np.abs(np.load(stem / "output_0.npy") - expected).max() / np.abs(expected).max()
    if not error < TOLERANCE:
        raise SystemExit(f"{stem.name}: the outputs differ by {error:.1e} of the largest")
    timing: dict[str, Any] = report["models"][0]
    kernel_ms = sum(step["ms"] for step in timing["profile"] if step["backend"] == "opencl")
    return {**timing, "kernel_ms": kernel_ms, "peak": report["peak_gflops"]}


def compare(folder: Path, args: argparse.Namespace) -> None:
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}; milliseconds, median of {args.runs} runs\n")
    print("| model | batch | onnxfold | its kernels | PyTorch | PyTorch with transfers | onnxfold / PyTorch |")
    print("| --- | --- | --- | --- | --- | --- | --- |")
    for name in args.models:
        model = network(name)
        for batch in args.batches:
            x = torch.randn(batch, 3, 224, 224).cuda()
            ours = onnxfold_timing(model, x, folder / f"{name}-{batch}", args)
            resident, with_transfers = pytorch_ms(model, x, args.runs)
            cells = [ours["median_ms"], ours["kernel_ms"], resident, with_transfers, ours["median_ms"] / resident]
            print(f"| {name} | {batch} | {' | '.join(f'{cell:.2f}' for cell in cells)} |", flush=True)

    layer, x = torch.nn.Linear(GEMM_SIZE, GEMM_SIZE, bias=False).cuda(), torch.randn(GEMM_SIZE, GEMM_SIZE).cuda()
    ours, gigaflop = onnxfold_timing(layer, x, folder / "gemm", args), 2e-9 * GEMM_SIZE**3
    rate, theirs, peak = gigaflop / ours["kernel_ms"], gigaflop / pytorch_ms(layer, x, 20)[0], ours["peak"] / 1000
    print(
        f"\nGEMM, {GEMM_SIZE} cubed: {rate:.1f} TFLOP/s, {rate / peak:.0%} of the peak {peak:.1f}; cuBLAS {theirs:.1f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tool", type=Path, default=Path(__file__).parent.parent / "build/bin/onnxfold")
    parser.add_argument("--models", nargs="*", default=["resnet50", "mobilenet_v2"], help="torchvision's names")
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 32])
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--tune", action="store_true", help="tune onnxfold's kernels first")
    parser.add_argument("--keep", type=Path, help="leave the models and their profiles in this folder")
    args = parser.parse_args()
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    with tempfile.TemporaryDirectory() as temporary, torch.no_grad():
        folder = args.keep or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        compare(folder, args)


if __name__ == "__main__":
    main()
