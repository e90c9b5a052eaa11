#!/usr/bin/env python3
"""Times the OpenCL backend beside PyTorch with cuDNN on one NVIDIA GPU, and prints a Markdown table.

It needs torch, torchvision and onnx. Both sides get the same weights with BatchNorm folded, and their outputs are
compared before anything is timed. onnxfold runs what `optimize` makes of the export. PyTorch runs with TF32 off, as a
CUDA graph, in its faster memory format.
"""

import argparse
import copy
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torchvision
from torch.fx.experimental.optimization import fuse

MODELS = ["resnet50", "convnext_tiny", "vit_b_16", "mobilenet_v2"]
GEMM_SIZE = 4096
TOLERANCE = 1e-4
TYPES = {"float32": torch.float32, "float16": torch.float16}


@dataclass
class Case:
    name: str
    precision: str
    model: Any
    x: Any
    exact: Any
    stem: Path


def network(name: str) -> Any:
    """Seeded weights with which every layer counts, and BatchNorm statistics from one batch."""
    torch.manual_seed(0)
    model = torchvision.models.get_model(name).cuda()
    for parameter in model.parameters():
        if parameter.abs().max() < 1e-5:
            parameter.normal_(std=0.1)
    norms = [module for module in model.modules() if isinstance(module, torch.nn.BatchNorm2d)]
    for norm in norms:
        norm.momentum = 1.0
    model(torch.randn(8, 3, 224, 224).cuda())
    return fuse(model.eval()) if norms else model.eval()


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


def exported(name: str, precision: str, model: Any, shape: tuple[int, ...], folder: Path) -> Case:
    x = torch.randn(shape).to(TYPES[precision]).cuda()
    typed, stem = copy.deepcopy(model).to(x.dtype), folder / f"{name}-{precision}-{shape[0]}"
    # Without gradients, attention takes a path that cannot be exported.
    with torch.enable_grad():
        torch.onnx.export(typed, (x,), f"{stem}.export.onnx", input_names=["x"], opset_version=17, dynamo=False)
    np.save(f"{stem}.npy", x.cpu().numpy())
    return Case(name, precision, typed, x, model(x.float()).cpu().numpy(), stem)


def on_device(tool: Path, command: str, case: Case, *flags: object) -> Any:
    words = [tool, command, f"{case.stem}.onnx", "--backend", "opencl", "--no-fallback", "--json", "--quiet"]
    words += ["--input", f"x={case.stem}.npy", *map(str, flags)]
    return json.loads(subprocess.run(list(map(str, words)), stdout=subprocess.PIPE, check=True).stdout)


def prepare(tool: Path, case: Case) -> None:
    optimize = [tool, "optimize", f"{case.stem}.export.onnx", "-o", f"{case.stem}.onnx", "--no-verify"]
    subprocess.run(list(map(str, optimize)), capture_output=True, check=True)
    on_device(tool, "run", case, "--output-dir", case.stem)


def errors_of(case: Case) -> tuple[float, float]:
    """onnxfold's and PyTorch's, against PyTorch in float32 and as a share of the largest output."""
    ours, theirs = (
        float(np.abs(y - case.exact).max() / np.abs(case.exact).max())
        for y in (np.load(case.stem / "output_0.npy"), case.model(case.x).float().cpu().numpy())
    )
    if not ours < max(TOLERANCE, 2 * theirs):
        raise SystemExit(f"{case.stem.name}: the outputs differ by {ours:.1e}, and PyTorch's by {theirs:.1e}")
    return ours, theirs


def onnxfold_timing(case: Case, args: argparse.Namespace) -> tuple[float, float]:
    """That of a whole run, and the sum of its kernels'."""
    flags = ["--no-onnxruntime", "--profile", "--warmup", 10, "--runs", args.runs, *(["--tune"] if args.tune else [])]
    report = on_device(args.tool, "bench", case, *flags)
    case.stem.with_suffix(".json").write_text(json.dumps(report))
    timing = report["models"][0]
    return timing["median_ms"], sum(step["ms"] for step in timing["profile"] if step["backend"] == "opencl")


def compare(folder: Path, args: argparse.Namespace) -> None:
    layer = torch.nn.Linear(GEMM_SIZE, GEMM_SIZE, bias=False).cuda()
    problems: list[tuple[str, Any, list[tuple[int, ...]]]] = [("gemm", layer, [(GEMM_SIZE, GEMM_SIZE)])]
    problems += [(name, network(name), [(batch, 3, 224, 224) for batch in args.batches]) for name in args.models]
    with ThreadPoolExecutor() as pool:
        cases, jobs = [], []
        for precision in TYPES:
            for name, model, shapes in problems:
                for shape in shapes:
                    cases.append(exported(name, precision, model, shape, folder))
                    jobs.append(pool.submit(prepare, args.tool, cases[-1]))
        for job in jobs:
            job.result()

    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}; milliseconds, median of {args.runs} runs\n")
    print(
        "| model | type | batch | onnxfold | its kernels | PyTorch | with transfers | ratio | with transfers | errors |"
    )
    print("| --- | --- |" + " ---: |" * 8)
    for case in cases:
        errors = ", ".join(f"{error:.0e}" for error in errors_of(case))
        ours, kernels = onnxfold_timing(case, args)
        resident, moved = pytorch_ms(case.model, case.x, args.runs)
        cells = " | ".join(f"{cell:.2f}" for cell in (ours, kernels, resident, moved, ours / resident, ours / moved))
        print(f"| {case.name} | {case.precision} | {len(case.x)} | {cells} | {errors} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tool", type=Path, default=Path(__file__).parent.parent / "build/bin/onnxfold")
    parser.add_argument("--models", nargs="*", default=MODELS, help="torchvision's names")
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 32])
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--tune", action="store_true", help="tune onnxfold's kernels first")
    parser.add_argument("--keep", type=Path, help="leave the models and their profiles in this folder")
    args = parser.parse_args()
    args.tool = args.tool.resolve()
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    with tempfile.TemporaryDirectory() as temporary, torch.no_grad():
        folder = args.keep or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        compare(folder, args)


if __name__ == "__main__":
    main()
