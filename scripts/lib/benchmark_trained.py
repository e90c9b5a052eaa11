"""Times trained models under ONNX Runtime after each optimizer, and prints a Markdown table.

Each figure is the median ratio to the original's latency, over rounds in which all forms of a model take turns.
ONNX Runtime's own optimizations are on. A result whose outputs differ from the original's counts as a failure.
"""

import argparse
import os
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from compare_published import PEERS, TOLERANCE, CommandError, call, largest_error, print_row
from published_models import Feed, fetch

FLAGS = {
    "default": [],
    "onnxruntime": ["--target", "onnxruntime"],
    "measured": ["--target", "onnxruntime", "--measure"],
}
ROUNDS = 15


def inputs_for(model: Path, names: list[str]) -> Feed:
    numbers = np.random.default_rng(0)
    if "scales" in names:
        return {
            "input": numbers.integers(1, 100, (1, 32)),
            "input_lengths": np.array([32]),
            "scales": np.array([0, 1, 0], np.float32),
        }
    if "input_ids" in names:
        ids = numbers.integers(1000, 9000, (1, 128))
        tokens = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        return {name: tokens[name] for name in names}
    size = (320, 320) if "_det" in model.name else (48, 320) if "_rec" in model.name else (224, 224)
    return {names[0]: numbers.uniform(-1, 1, (1, 3, *size)).astype(np.float32)}


def session_for(model: Path, threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    # The threads of an idle session would take the cores from the next one.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def time_in_turns(runs: dict[str, Callable[[Feed], Any]], feed: Feed) -> tuple[float, dict[str, float]]:
    """The milliseconds of "original", and the ratio of each other one."""
    times: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(ROUNDS):
        for name in random.sample(list(runs), len(runs)):
            start = time.perf_counter()
            runs[name](feed)
            times[name].append(time.perf_counter() - start)
    original = times.pop("original")
    ratios = {name: statistics.median(a / b for a, b in zip(own, original, strict=True)) for name, own in times.items()}
    return 1000 * statistics.median(original), ratios


def compare(tool: Path, model: Path, threads: int, scratch: Path) -> tuple[float, dict[str, float]]:
    """The original's milliseconds, and the ratio of each result that is right."""
    sessions = {"original": session_for(model, threads)}
    feed = inputs_for(model, [value.name for value in sessions["original"].get_inputs()])
    expected = sessions["original"].run(None, feed)
    np.savez(scratch / "sample.npz", **feed)
    common = [tool, "optimize", model, "--no-verify", "--input", scratch / "sample.npz", "--threads", threads]
    commands = {peer: [sys.executable, "-m", peer, model] for peer in PEERS}
    for name, command in (commands | {name: [*common, *flags, "-o"] for name, flags in FLAGS.items()}).items():
        try:
            call(*command, scratch / f"{name}.onnx")
        except CommandError as error:
            print(f"{name} failed on {model}: {error}", file=sys.stderr)
            continue
        session = session_for(scratch / f"{name}.onnx", threads)
        if largest_error(expected, session.run(None, feed)) <= TOLERANCE:
            sessions[name] = session
    return time_in_turns({name: partial(session.run, None) for name, session in sessions.items()}, feed)


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/benchmark-trained", description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--tool", type=Path, required=True, help="the onnxfold binary")
    parser.add_argument("--models", type=Path, required=True, help="where downloads and exports are kept")
    args = parser.parse_args()
    os.environ["ONNXFOLD_ONNXRUNTIME"] = str(Path(onnxruntime.__file__).parent / "capi")
    models = {path.stem: path for path in sorted((args.models / "exported").glob("*.onnx"))}
    models |= {source: next(fetch(source, args.models)) for source in ("minilm", "piper")}
    models |= {path.stem: path for path in fetch("rapidocr", args.models) if "_cls" not in path.name}
    columns = [*PEERS, *FLAGS]
    print(f"ONNX Runtime {onnxruntime.__version__}", end="\n\n")
    print_row("model", "original, ms", *columns)
    print_row("---", *("---:" for _ in range(len(columns) + 1)))
    rows = []
    for name, model in models.items():
        with tempfile.TemporaryDirectory() as scratch:
            ms, ratios = compare(args.tool, model, args.threads, Path(scratch))
        print_row(name, f"{ms:.0f}", *(f"{ratios[each]:.2f}" if each in ratios else "fails" for each in columns))
        rows.append(ratios)
    means = (statistics.geometric_mean(row.get(each, 1) for row in rows) for each in columns)
    print_row("geometric mean", "", *(f"{mean:.2f}" for mean in means))
    return int(any(name not in row for row in rows for name in FLAGS))


if __name__ == "__main__":
    sys.exit(main())
