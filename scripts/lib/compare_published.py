"""Optimizes published models with onnxfold, onnxsim and onnxslim, and prints a Markdown table.

A model passes if onnxfold verifies its result, ONNX Runtime gives the same outputs for it as for the original,
onnxfold's runtime gives ONNX Runtime's outputs, and no peer leaves fewer nodes. Constant nodes are not counted.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from published_models import SOURCES, Feed, candidate_inputs, fetch

PEERS = ("onnxsim", "onnxslim")
COLUMNS = (
    "model",
    "nodes",
    *PEERS,
    "onnxfold",
    "verification",
    "error of the result",
    "error of the runtime",
    "faults",
)
# As a share of an output's largest value.
TOLERANCE = 1e-3


class CommandError(Exception):
    pass


def call(*command: object) -> str:
    done = subprocess.run([str(part) for part in command], capture_output=True, text=True, check=False)
    if done.returncode:
        raise CommandError(" ".join(done.stderr.split())[-300:] or f"status {done.returncode}")
    return done.stdout


def count_nodes(graph: onnx.GraphProto) -> int:
    inner = (count_nodes(a.g) for node in graph.node for a in node.attribute if a.HasField("g"))
    return int(sum(node.op_type != "Constant" for node in graph.node) + sum(inner))


def nodes_in(model: Path) -> int:
    return count_nodes(onnx.load(model, load_external_data=False).graph)


def run_onnxruntime(model: Path, feeds: list[Feed]) -> list[Any]:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    return [output for feed in feeds for output in session.run(None, feed)]


def run_onnxfold(tool: Path, model: Path, samples: Path) -> list[Any]:
    outputs = []
    for sample in sorted(samples.iterdir()):
        with tempfile.TemporaryDirectory() as folder:
            call(tool, "run", model, "--input", sample, "--output-dir", folder)
            outputs += [np.load(f"{folder}/output_{i}.npy") for i in range(len(list(Path(folder).iterdir())))]
    return outputs


def largest_error(expected: list[Any], actual: list[Any]) -> float:
    if [output.shape for output in expected] != [output.shape for output in actual]:
        return float("inf")
    errors = [np.abs(a - b).max() / max(np.abs(a).max(), 1e-30) for a, b in zip(expected, actual, strict=True)]
    return float(np.nan_to_num(np.max(errors), nan=np.inf))


def peer_nodes(peer: str, model: Path, scratch: Path) -> int | None:
    result = scratch / f"{peer}.onnx"
    try:
        call(sys.executable, "-m", peer, model, result)
    except CommandError:
        return None
    return nodes_in(result) if result.exists() else None


def write_samples(source: str, model: Path, folder: Path) -> list[Feed]:
    names = {value.name for value in onnx.load(model, load_external_data=False).graph.input}
    feeds = [
        {k: v for k, v in candidate_inputs(source, model, longer).items() if k in names} for longer in (False, True)
    ]
    folder.mkdir()
    for index, feed in enumerate(feeds):
        np.savez(folder / f"{index}.npz", **feed)
    return feeds


def compare(tool: Path, source: str, model: Path, scratch: Path) -> tuple[list[object], list[str]]:
    """The cells of the model's row, and its faults."""
    samples, result = scratch / "samples", scratch / "onnxfold.onnx"
    feeds = write_samples(source, model, samples)
    status = json.loads(call(tool, "optimize", model, "-o", result, "--json"))["verification"]["status"]
    expected = run_onnxruntime(model, feeds)
    result_error = largest_error(expected, run_onnxruntime(result, feeds))
    runtime_error = largest_error(expected, run_onnxfold(tool, model, samples))
    nodes, peers = nodes_in(result), [peer_nodes(peer, model, scratch) for peer in PEERS]
    faults = {
        "not verified": status != "passed",
        "the result differs": result_error > TOLERANCE,
        "the runtime differs": runtime_error > TOLERANCE,
        "a peer leaves fewer nodes": any(count is not None and count < nodes for count in peers),
    }
    counts = [nodes_in(model), *("fails" if count is None else count for count in peers), nodes]
    return [*counts, status, f"{result_error:.0e}", f"{runtime_error:.0e}"], [
        name for name, found in faults.items() if found
    ]


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/compare-published", description=__doc__)
    parser.add_argument("sources", nargs="*", metavar="NAME", help=f"only these of: {', '.join(SOURCES)}")
    parser.add_argument("--tool", type=Path, required=True, help="the onnxfold binary")
    parser.add_argument("--models", type=Path, required=True, help="where downloads are kept")
    args = parser.parse_args()
    if unknown := sorted(set(args.sources) - set(SOURCES)):
        parser.error(f"no such source: {', '.join(unknown)}")
    print_row(*COLUMNS)
    print_row(*("---" for _ in COLUMNS))
    failed = False
    for source in args.sources or SOURCES:
        for model in fetch(source, args.models):
            with tempfile.TemporaryDirectory() as scratch:
                try:
                    cells, faults = compare(args.tool, source, model, Path(scratch))
                except CommandError as error:
                    cells, faults = [""] * (len(COLUMNS) - 2), [str(error)]
            print_row(f"{source}/{model.stem}", *cells, "; ".join(faults))
            failed = failed or bool(faults)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
