"""Optimize, quantize, verify and run ONNX models. A model is a path, bytes or an onnx.ModelProto.

>>> result = onnxfold.optimize("model.onnx", "small.onnx")
>>> result.after.nodes, result.verification.status
"""

from . import _program
from ._errors import BadInputError, Error, UnsupportedError
from ._functions import bench, check, diff, inspect, optimize, quantize, run, verify
from ._options import (
    BenchOptions,
    CheckOptions,
    DiffOptions,
    InspectOptions,
    Model,
    OptimizeOptions,
    QuantizeOptions,
    RunOptions,
    Samples,
    VerifyOptions,
)
from ._results import (
    BenchResult,
    Change,
    CheckResult,
    Counts,
    DiffResult,
    Divergence,
    InspectResult,
    Layer,
    OptimizeResult,
    OutputDifference,
    Port,
    Problem,
    QuantizeResult,
    RunResult,
    Speedup,
    Timing,
    Verification,
    VerificationError,
)
from ._simplify import simplify
from ._slim import slim

__all__ = [
    "BadInputError",
    "BenchOptions",
    "BenchResult",
    "Change",
    "CheckOptions",
    "CheckResult",
    "Counts",
    "DiffOptions",
    "DiffResult",
    "Divergence",
    "Error",
    "InspectOptions",
    "InspectResult",
    "Layer",
    "Model",
    "OptimizeOptions",
    "OptimizeResult",
    "OutputDifference",
    "Port",
    "Problem",
    "QuantizeOptions",
    "QuantizeResult",
    "RunOptions",
    "RunResult",
    "Samples",
    "Speedup",
    "Timing",
    "UnsupportedError",
    "Verification",
    "VerificationError",
    "VerifyOptions",
    "bench",
    "check",
    "diff",
    "inspect",
    "optimize",
    "quantize",
    "run",
    "simplify",
    "slim",
    "verify",
]

__version__: str


def __getattr__(name: str) -> str:
    """The version is the command's, which is asked only when it is wanted."""
    if name != "__version__":
        raise AttributeError(f"module 'onnxfold' has no attribute {name!r}")
    return _program.version()
