"""One function per command."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from ._call import TEMPORARY, Call, Json, contents, path_argument
from ._errors import BadInputError
from ._flags import to_flags
from ._options import (
    BenchOptions,
    CheckOptions,
    DiffOptions,
    InspectOptions,
    Model,
    OptimizeOptions,
    PathLike,
    QuantizeOptions,
    RunOptions,
    VerifyOptions,
)
from ._results import (
    BenchResult,
    Change,
    CheckResult,
    Counts,
    DiffResult,
    InspectResult,
    OptimizeResult,
    Port,
    Problem,
    QuantizeResult,
    RunResult,
    Speedup,
    Timing,
    Verification,
    VerificationError,
    pick,
)

if TYPE_CHECKING:
    from typing_extensions import Unpack

R = TypeVar("R", bound=OptimizeResult)


def _rewrite(
    command: str, known: type, kind: type[R], model: Model, output: PathLike | None, options: Mapping[str, Any]
) -> R:
    with Call(options) as call:
        source = call.model(model, "model")
        memory = call.memory_file()
        target = f"fd:{memory.fileno()}" if output is None else path_argument(output)
        data = call.run(command, [*to_flags(options, known, call), f"--output={target}"], [source])
        if data["verification"]["status"] == "failed":
            raise VerificationError(Verification.from_json(data["verification"], call.summary))
        return kind(
            before=pick(Counts, data["before"]),
            after=pick(Counts, data["after"]),
            rewrites={each["name"]: each["rewrites"] for each in data["passes"] if each["rewrites"]},
            verification=Verification.from_json(data["verification"]),
            hints=data["hints"],
            files=[Path(file) for file in data["files"]],
            serialized=contents(memory) or None,
            data=data,
            _summary=call.summary,
        )


def optimize(model: Model, output: PathLike | None = None, **options: Unpack[OptimizeOptions]) -> OptimizeResult:
    """Rewrites a model and verifies the result, which is `.model` of what it returns.

    With `output` the result is written there, as one over 2 GiB must be.
    Raises VerificationError if the result differs. Where the model cannot be run, `.verification` says why.
    """
    return _rewrite("optimize", OptimizeOptions, OptimizeResult, model, output, options)


def quantize(model: Model, output: PathLike | None = None, **options: Unpack[QuantizeOptions]) -> QuantizeResult:
    """Optimizes a model, then lowers its precision as far as `min_cosine` allows on `samples`.

    Raises VerificationError if no result is within that budget, or if none is faster where the target is timed.
    """
    return _rewrite("quantize", QuantizeOptions, QuantizeResult, model, output, options)


def verify(first: Model, second: Model, **options: Unpack[VerifyOptions]) -> Verification:
    """Whether the second model computes what the first does."""
    with Call(options) as call:
        models = [call.model(first, "first"), call.model(second, "second")]
        return Verification.from_json(call.run("verify", to_flags(options, VerifyOptions, call), models), call.summary)


def bench(model: Model, other: Model | None = None, **options: Unpack[BenchOptions]) -> BenchResult:
    """The latency of one model, or of two whose runs are interleaved."""
    with Call(options) as call:
        models = [call.model(model, "model"), *([] if other is None else [call.model(other, "other")])]
        data = call.run("bench", to_flags(options, BenchOptions, call), models)
    return pick(
        BenchResult,
        data,
        models=[pick(Timing, each) for each in data["models"]],
        speedup=pick(Speedup, data["speedup"]) if "speedup" in data else None,
        passed=call.status == 0,
        data=data,
        _summary=call.summary,
    )


def check(*models: Model, **options: Unpack[CheckOptions]) -> CheckResult:
    """Validates models, or all in a folder, and holds them to the gates. With none, those that onnxfold.toml lists."""
    with Call(options) as call:
        names = [call.model(model, f"model {i}" if len(models) > 1 else "model") for i, model in enumerate(models)]
        data = call.run("check", to_flags(options, CheckOptions, call), names)
    problems = [
        pick(Problem, problem, model=model["path"], check=outcome["name"])
        for model in data["models"]
        for outcome in model["checks"]
        for problem in outcome["problems"]
    ]
    statuses = {model["path"]: model["status"] for model in data["models"]}
    return CheckResult(data["status"], statuses, problems, data, _summary=call.summary)


def _read_output(file: Path, declared_type: str) -> Any:
    if file.suffix == ".npy":
        import numpy

        return numpy.load(file)
    import onnx

    # The bytes do not say which message they are.
    if declared_type.startswith("seq"):
        return onnx.numpy_helper.to_list(onnx.SequenceProto.FromString(file.read_bytes()))
    if declared_type.startswith("optional"):
        return onnx.numpy_helper.to_optional(onnx.OptionalProto.FromString(file.read_bytes()))
    return onnx.numpy_helper.to_array(onnx.TensorProto.FromString(file.read_bytes()))


def run(model: Model, inputs: Mapping[str, Any] | None = None, /, **options: Unpack[RunOptions]) -> RunResult:
    """Runs a model on `inputs`, on each of `samples`, or else on a generated sample."""
    if inputs is not None:
        options["inputs"] = inputs
    with Call(options) as call:
        source = call.model(model, "model")
        folder = options.get("output_dir") or call.path("outputs")
        flags = to_flags({**options, "output_dir": folder}, RunOptions, call)
        interface = call.run("inspect", ["--quiet"], [source])
        _require_all_inputs(interface, options)
        data = call.run("run", flags, [source])
        types = {port["name"]: port["type"] for port in interface["outputs"]}
        scratch = "" if options.get("output_dir") else f"{call.path('')}/"
        samples = [
            {
                each["name"]: _read_output(Path(scratch + each["file"].removeprefix(TEMPORARY)), types[each["name"]])
                for each in sample["outputs"]
            }
            for sample in data["samples"]
        ]
    return pick(RunResult, data, samples=samples, data=data, _summary=call.summary)


def _require_all_inputs(interface: Json, options: RunOptions) -> None:
    """The command would generate the others, and the caller would take its outputs for real ones."""
    if options.get("inputs") is None or options.get("samples") is not None or options.get("test_data"):
        return
    named = {*options["inputs"], *(options.get("test_shapes") or ()), *(options.get("input_ranges") or ())}
    for port in interface["inputs"]:
        if port["name"] not in named and not port["has_default"]:
            raise BadInputError(f"the input {port['name']!r} is not given")


def inspect(model: Model, **options: Unpack[InspectOptions]) -> InspectResult:
    """A model's inputs, outputs, operators, parameters and FLOPs."""
    with Call(options) as call:
        data = call.run("inspect", to_flags(options, InspectOptions, call), [call.model(model, "model")])
    ports = {side: [pick(Port, port) for port in data[side]] for side in ("inputs", "outputs")}
    return pick(InspectResult, data, **ports, text=data.get("text"), data=data, _summary=call.summary)


def diff(first: Model, second: Model, **options: Unpack[DiffOptions]) -> DiffResult:
    """What changed from the first model to the second. Neither is run."""
    with Call(options) as call:
        models = [call.model(first, "first"), call.model(second, "second")]
        data = call.run("diff", to_flags(options, DiffOptions, call), models)
    counts = {side: pick(Counts, data[side]) for side in ("before", "after")}
    changes = {part: [pick(Change, change) for change in data[part]] for part in ("nodes", "weights")}
    return pick(DiffResult, data, **counts, **changes, data=data, _summary=call.summary)
