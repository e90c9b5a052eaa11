"""One function per command."""

from __future__ import annotations

import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from ._command import BadInputError, run
from ._options import BenchOptions, Model, OptimizeOptions, PathLike, VerifyOptions, model_file, to_flags
from ._results import BenchResult, OptimizeResult, Verification, VerificationError

if TYPE_CHECKING:
    from typing_extensions import Unpack


def optimize(model: Model, output: PathLike | None = None, **options: Unpack[OptimizeOptions]) -> OptimizeResult:
    """Rewrites a model and verifies the result, which is `.model` of what it returns.

    With `output` the result is also written there; a model over 2 GiB must go from path to path.
    Raises VerificationError if the result differs. Where the model cannot be run, `.verification` says why.
    """
    if output is None and options.get("split_at"):
        raise BadInputError("a model that is split needs an output path")
    with TemporaryDirectory(prefix="onnxfold-") as name:
        folder = Path(name)
        target = folder / "optimized.onnx" if output is None else output
        flags = [*to_flags(options, OptimizeOptions, folder), f"--output={os.fspath(target)}"]
        if output is None:
            flags.append("--external-data=never")
        data = run("optimize", flags, [model_file(model, folder / "model.onnx")], folder)
        if data["verification"]["status"] == "failed":
            raise VerificationError(Verification.from_json(data["verification"]))
        in_memory = output is None and data["files"]
        return OptimizeResult.from_json(data, Path(target).read_bytes() if in_memory else None)


def verify(first: Model, second: Model, **options: Unpack[VerifyOptions]) -> Verification:
    """Whether the second model computes what the first does."""
    with TemporaryDirectory(prefix="onnxfold-") as name:
        folder = Path(name)
        files = [model_file(first, folder / "first.onnx"), model_file(second, folder / "second.onnx")]
        return Verification.from_json(run("verify", to_flags(options, VerifyOptions, folder), files, folder))


def bench(model: Model, other: Model | None = None, **options: Unpack[BenchOptions]) -> BenchResult:
    """The latency of one model, or of two whose runs are interleaved."""
    with TemporaryDirectory(prefix="onnxfold-") as name:
        folder = Path(name)
        files = [model_file(model, folder / "model.onnx")]
        if other is not None:
            files.append(model_file(other, folder / "other.onnx"))
        return BenchResult.from_json(run("bench", to_flags(options, BenchOptions, folder), files, folder))
