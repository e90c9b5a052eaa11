"""Optimizes each model with onnxfold, onnxsim and onnxslim, and prints a Markdown table of nodes and seconds.

Each tool runs with its defaults, as a process of its own, and keeps its fastest round. Constant nodes are not counted.
"""

import argparse
import statistics
import sys
import tempfile
import time
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from compare_published import PEERS, CommandError, call, nodes_in, print_row

COLUMNS = ("model", "nodes", "onnxfold", "best peer", "onnxfold, s", "with verification, s", "faster peer, s")


@dataclass
class Result:
    nodes: int
    seconds: float


def optimize(*command: object, rounds: int) -> Result:
    """`command` takes the path of its result as one more argument."""
    times = []
    with tempfile.TemporaryDirectory() as folder:
        for index in range(rounds):
            result = Path(folder, f"{index}.onnx")
            start = time.perf_counter()
            call(*command, result)
            times.append(time.perf_counter() - start)
        if not result.exists():
            raise CommandError("no model was written")
        return Result(nodes_in(result), min(times))


def best_of_peers(model: Path, rounds: int) -> Result:
    """The fewest nodes and the shortest time, which may be those of different peers."""
    results = []
    for peer in PEERS:
        try:
            results.append(optimize(sys.executable, "-m", peer, model, rounds=rounds))
        except CommandError as error:
            print(f"{peer} failed on {model}: {error}", file=sys.stderr)
    if not results:
        raise CommandError("no peer has a result")
    return Result(min(each.nodes for each in results), min(each.seconds for each in results))


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/benchmark-optimizer", description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, metavar="MODEL")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each tool on each model")
    parser.add_argument("--tool", type=Path, required=True, help="the onnxfold binary")
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    print(", ".join(f"{peer} {version(peer)}" for peer in PEERS), end="\n\n")
    print_row(*COLUMNS)
    print_row("---", *("---:" for _ in COLUMNS[1:]))
    ratios = []
    for model in args.models:
        try:
            own = optimize(args.tool, "optimize", model, "--no-verify", "-o", rounds=args.rounds)
            verified = optimize(args.tool, "optimize", model, "--require-verify", "-o", rounds=args.rounds)
            peer = best_of_peers(model, args.rounds)
        except CommandError as error:
            print(f"{model} failed: {error}", file=sys.stderr)
            continue
        seconds = (f"{each.seconds:.2f}" for each in (own, verified, peer))
        print_row(model.stem, nodes_in(model), own.nodes, peer.nodes, *seconds)
        ratios.append((own.nodes / peer.nodes, own.seconds / peer.seconds, verified.seconds / peer.seconds))
    if ratios:
        nodes, *times = (f"{statistics.geometric_mean(column):.2f}" for column in zip(*ratios, strict=True))
        print_row("ratio to the peer, geometric mean", "", nodes, "", *times, "")
    return int(len(ratios) < len(args.models))


if __name__ == "__main__":
    sys.exit(main())
