"""Optimizes each model, times it on onnxfold, ONNX Runtime and OpenVINO in turns, and prints Markdown tables.

Each keeps its fastest run. The peers get both the original and the optimized model, and keep the better figure.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

PEERS = {"onnxruntime": "ONNX Runtime", "openvino": "OpenVINO"}
TIME_PEER = (sys.executable, Path(__file__).with_name("time_peer.py"))
TURN_MS = 400

# The lowest of each figure, by runtime, name of the figure and number of threads.
Figures = dict[tuple[str, str, int], float]


class CommandError(Exception):
    pass


def call(*command: object) -> str:
    done = subprocess.run([str(part) for part in command], capture_output=True, text=True, check=False)
    if done.returncode:
        raise CommandError(done.stderr.strip()[-400:] or f"status {done.returncode}")
    return done.stdout


def time_process(*command: object) -> dict[str, float]:
    start = time.perf_counter()
    process = subprocess.Popen([str(part) for part in command], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise CommandError(f"status {process.returncode}")
    return {"first_ms": 1000 * (time.perf_counter() - start), "peak_mib": usage.ru_maxrss / 1024}


def measure(specification: str, args: argparse.Namespace, folder: Path, versions: dict[str, str]) -> Figures:
    original, *sizes = specification.split(",")
    optimized, inputs = folder / "model.onnx", folder / "inputs.npz"
    call(args.tool, "optimize", original, "-o", optimized, "--no-verify")
    call(*TIME_PEER, "inputs", original, inputs, *sizes)
    samples: dict[tuple[str, str, int], list[float]] = defaultdict(list)
    for threads in args.threads:
        own, runs = (optimized, "--input", inputs, "--threads", threads, *(["--isa", args.isa] if args.isa else [])), 3
        for model in [original, optimized] * args.rounds:
            turn = {"onnxfold": time_process(args.tool, "run", *own)}
            report = json.loads(call(args.tool, "bench", *own, "--json", "--runs", runs, "--warmup", 2))
            turn["onnxfold"]["ms"] = report["models"][0]["min_ms"]
            for peer in args.peers:
                try:
                    turn[peer] = json.loads(call(*TIME_PEER, peer, model, threads, runs, inputs))
                    versions[peer] = str(turn[peer].pop("version"))
                except CommandError as error:
                    print(f"{PEERS[peer]} failed on {model}: {error}", file=sys.stderr)
            runs = max(3, min(1000, int(TURN_MS / turn["onnxfold"]["ms"])))
            for runtime, figures in turn.items():
                for name, value in figures.items():
                    samples[runtime, name, threads].append(value)
    return {key: min(values) for key, values in samples.items()}


def print_row(cells: list[str]) -> None:
    print(f"| {' | '.join(cells)} |")


def print_table(title: str, results: dict[str, Figures], figure: str, threads: list[int], peers: list[str]) -> None:
    print(f"\n{title}\n")
    header = ["model", "threads", "onnxfold", *(text for peer in peers for text in (PEERS[peer], "ratio"))]
    print_row(header)
    print_row(["---"] + ["---:"] * (len(header) - 1))
    ratios: dict[str, list[float]] = defaultdict(list)
    digits = 2 if figure == "ms" else 0
    for name, figures in results.items():
        for count in threads:
            ours = figures["onnxfold", figure, count]
            cells = [name, str(count), f"{ours:.{digits}f}"]
            for peer in peers:
                theirs = figures.get((peer, figure, count))
                ratios[peer] += [ours / theirs] if theirs else []
                cells += [f"{theirs:.{digits}f}", f"{ours / theirs:.2f}"] if theirs else ["failed", ""]
            print_row(cells)
    means = [f"{statistics.geometric_mean(ratios[peer]):.2f}" if ratios[peer] else "" for peer in peers]
    print_row(["geometric mean", "", "", *(text for mean in means for text in ("", mean))])


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    parser.add_argument("models", nargs="+", metavar="MODEL[,DIMENSION=SIZE...]", help="other dimensions are 1")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=2, help="each gives every runtime two turns")
    parser.add_argument("--peers", nargs="*", choices=list(PEERS), default=list(PEERS))
    parser.add_argument("--isa", help="for onnxfold alone")
    parser.add_argument("--tool", help="an onnxfold that is built already")
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    results: dict[str, Figures] = {}
    versions: dict[str, str] = {}
    failed = False
    for specification in args.models:
        name = re.sub(r"[^\w.+-]", "_", Path(specification.split(",")[0]).stem)
        print(f"timing {name}", file=sys.stderr)
        with tempfile.TemporaryDirectory() as folder:
            try:
                results[name + "'" * (name in results)] = measure(specification, args, Path(folder), versions)
            except CommandError as error:
                print(f"{name} failed: {error}", file=sys.stderr)
                failed = True
    cpu = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[:1]
    print(", ".join(cpu + [f"{PEERS[peer]} {version}" for peer, version in versions.items()]))
    print_table("Latency in ms:", results, "ms", args.threads, args.peers)
    print_table("From loading to the first result, in ms:", results, "first_ms", args.threads[-1:], args.peers)
    print_table("Peak memory until then, in MiB:", results, "peak_mib", args.threads[-1:], args.peers)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
