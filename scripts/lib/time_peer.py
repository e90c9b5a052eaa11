"""Times one model on ONNX Runtime or OpenVINO, in a process of its own, and prints JSON.

usage: time_peer.py onnxruntime|openvino MODEL THREADS RUNS INPUTS.npz
       time_peer.py inputs MODEL INPUTS.npz [DIMENSION=SIZE...]
"""

import importlib
import json
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Feed = dict[str, Any]
Run = Callable[[Feed], object]


def open_onnxruntime(library: Any, model: str, threads: int) -> Run:
    options = library.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = library.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return lambda feed: session.run(None, feed)


def open_openvino(library: Any, model: str, threads: int, feed: Feed) -> Run:
    core = library.Core()
    network = core.read_model(model)
    network.reshape({name: list(value.shape) for name, value in feed.items()})
    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY"}
    request = core.compile_model(network, "CPU", settings).create_infer_request()
    return lambda feed: request.infer(feed, share_inputs=True, share_outputs=True)


def memory_mib(field: str) -> float:
    return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def milliseconds(run: Run, feed: Feed) -> float:
    start = time.perf_counter()
    run(feed)
    return 1000 * (time.perf_counter() - start)


def measure(peer: str, model: str, threads: int, runs: int, inputs: str) -> dict[str, object]:
    """Python and NumPy do not count. The peer's own library counts for memory, but not for time."""
    feed, resident = dict(np.load(inputs)), memory_mib("VmRSS")
    library = importlib.import_module(peer)
    start = time.perf_counter()
    if peer == "onnxruntime":
        run = open_onnxruntime(library, model, threads)
    else:
        run = open_openvino(library, model, threads, feed)
    run(feed)
    first_ms, peak_mib = 1000 * (time.perf_counter() - start), memory_mib("VmHWM") - resident
    run(feed)
    return {
        "version": library.__version__.split("-")[0],
        "ms": min(milliseconds(run, feed) for _ in range(runs)),
        "first_ms": first_ms,
        "peak_mib": peak_mib,
    }


def write_inputs(model: str, path: str, sizes: dict[str, str]) -> None:
    """Random floats, and ones for integers: those are valid both as indices and as masks."""
    library, random = importlib.import_module("onnxruntime"), np.random.default_rng(0)
    feed: Feed = {}
    options = library.SessionOptions()
    options.graph_optimization_level = library.GraphOptimizationLevel.ORT_DISABLE_ALL
    for each in library.InferenceSession(model, options, providers=["CPUExecutionProvider"]).get_inputs():
        shape = [size if isinstance(size, int) else int(sizes.get(size, 1)) for size in each.shape]
        name = each.type.removeprefix("tensor(").removesuffix(")")
        kind = np.dtype("float32" if name == "float" else name)
        feed[each.name] = (random.uniform(-1, 1, shape) if kind.kind == "f" else np.ones(shape)).astype(kind)
    np.savez(path, **feed)


if __name__ == "__main__":
    if sys.argv[1] == "inputs":
        write_inputs(sys.argv[2], sys.argv[3], dict(size.split("=") for size in sys.argv[4:]))
    else:
        print(json.dumps(measure(sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4]), sys.argv[5])))
