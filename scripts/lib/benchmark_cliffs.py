"""Finds steps on which the CPU runtime takes over twice ONNX Runtime's time, and those on reference kernels.

Each model is profiled on both, with one thread, in each form that onnxfold and its peers write. A step is compared with
the node of its name and operator. Since the two fuse differently, the sums over each family of operators are compared
too. The exit status is 1 if there is a cliff, or if onnxfold cannot run a form.
"""

import argparse
import json
import re
import statistics
import sys
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime
from benchmark import CommandError, call, print_row
from model_forms import FORMS, Source
from time_peer import write_inputs

# The first match decides. Fused attention counts as products, and so must the Softmax that it holds.
# ONNX Runtime runs a BatchNormalization as a convolution.
FAMILIES = {
    "products": r"Conv|Gemm|MatMul|Attention|Softmax|Einsum|BatchNormalization",
    "recurrent layers": r"LSTM|GRU|RNN",
    "pools, reductions and norms": r"Pool|Reduce|Arg|Normalization",
    "resizing": r"Resize|Upsample",
    "elementwise and copies": r"",
}
PROFILED_RUNS = 5


@dataclass
class Step:
    node: str
    ops: str
    ms: float
    kernel: str = ""

    def family(self) -> str:
        return next(name for name, pattern in FAMILIES.items() if re.search(pattern, self.ops))


@dataclass
class Comparison:
    what: str
    ours: float
    theirs: float


def profile_onnxfold(source: Source, model: Path) -> list[Step]:
    flags = ("--input", source.inputs, "--threads", 1, "--runs", 3, "--warmup", 1, "--profile", "--json")
    profile = json.loads(call(source.tool, "bench", model, *flags))["models"][0]["profile"]
    return [Step(step["node"], step["ops"], step["ms"], step["kernel"]) for step in profile]


def profile_onnxruntime(source: Source, model: Path) -> list[Step]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.enable_profiling = 1, True
    options.profile_file_prefix = str(model.with_suffix(""))
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    feed = dict(np.load(source.inputs))
    for _ in range(PROFILED_RUNS):
        session.run(None, feed)
    times: dict[tuple[str, str], list[float]] = defaultdict(list)
    for event in json.loads(Path(session.end_profiling()).read_text()):
        if event["cat"] == "Node" and event["name"].endswith("_kernel_time"):
            times[event["name"].removesuffix("_kernel_time"), event["args"]["op_name"]].append(event["dur"] / 1000)
    # A node inside a loop runs several times in each run.
    return [Step(node, op, statistics.median(ms) * len(ms) / PROFILED_RUNS) for (node, op), ms in times.items()]


def compare(ours: list[Step], theirs: list[Step]) -> list[Comparison]:
    """Steps of one operator and kernel are taken together, so that many small ones count too."""
    nodes = {(step.node, step.ops): step.ms for step in theirs}
    sums = {name: Comparison(name, 0, 0) for name in FAMILIES}
    alone = []
    for step in theirs:
        sums[step.family()].theirs += step.ms
    for step in ours:
        sums[step.family()].ours += step.ms
        # Written-out attention bears the name of its last MatMul.
        if (step.node, step.ops) in nodes and (step.ops, step.kernel) != ("MatMul", "fused attention"):
            kind = f"{step.ops} ({step.kernel})"
            alone.append(Comparison(f"{kind} {step.node}", step.ms, nodes[step.node, step.ops]))
            total = sums.setdefault(kind, Comparison(f"each {kind}", 0, 0))
            total.ours += step.ms
            total.theirs += nodes[step.node, step.ops]
    return [*sums.values(), *alone]


def examine(name: str, form: str, source: Source, args: argparse.Namespace, model: Path) -> bool:
    """Prints a row, and says whether all is well."""
    try:
        FORMS[form](source, model)
        theirs = profile_onnxruntime(source, model)
    except Exception as error:  # The peers' errors have no common base.
        print(f"{name}, {form}: left out: {' '.join(str(error).split())[-200:]}", file=sys.stderr)
        return True
    try:
        ours = profile_onnxfold(source, model)
    except CommandError as error:
        print_row([name, form, "failed", "", "", " ".join(str(error).split()), ""])
        return False
    total, peer = sum(step.ms for step in ours), sum(step.ms for step in theirs)
    cliffs = [
        f"{each.what}: {each.ours:.3f} to {each.theirs:.3f} ms"
        for each in compare(ours, theirs)
        if each.ours > args.factor * each.theirs and each.ours - each.theirs > args.share * min(total, peer)
    ]
    plain: dict[str, list[float]] = defaultdict(list)
    for step in ours:
        if step.kernel == "reference":
            plain[step.ops].append(step.ms)
    listed = ", ".join(f"{len(ms)} {op} {sum(ms):.3f} ms" for op, ms in plain.items())
    print_row([name, form, f"{total:.2f}", f"{peer:.2f}", f"{total / max(peer, 1e-3):.2f}", "; ".join(cliffs), listed])
    sys.stdout.flush()
    return not cliffs


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/benchmark-cliffs", description=__doc__)
    parser.add_argument(
        "models",
        nargs="+",
        metavar="MODEL[,DIMENSION=SIZE...|,INPUTS.npz]",
        help="without a file, inputs are random and other dimensions are 1",
    )
    parser.add_argument("--forms", nargs="+", choices=list(FORMS), default=list(FORMS), metavar="FORM")
    parser.add_argument("--factor", type=float, default=2, help="a cliff takes so many times ONNX Runtime's time")
    parser.add_argument("--share", type=float, default=0.02, help="and loses more than this share of the faster run")
    parser.add_argument("--tool", type=Path, help="an onnxfold that is built already")
    parser.epilog = f"The forms are {', '.join(FORMS)}."
    args = parser.parse_args()
    onnxruntime.set_default_logger_severity(3)
    print(f"ONNX Runtime {onnxruntime.__version__}\n")
    print_row(["model", "form", "onnxfold, ms", "ONNX Runtime, ms", "ratio", "cliffs", "on reference kernels"])
    print_row(["---", "---", "---:", "---:", "---:", "---", "---"])
    passed = True
    for specification in args.models:
        model, *rest = specification.split(",")
        with tempfile.TemporaryDirectory() as folder:
            source = Source(args.tool, Path(model), Path(folder, "inputs.npz"))
            if rest and rest[0].endswith(".npz"):
                source.inputs = Path(rest[0])
            else:
                write_inputs(model, str(source.inputs), dict(size.split("=") for size in rest))
            for form in args.forms:
                passed &= examine(source.model.stem, form, source, args, Path(folder, "model.onnx"))
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
