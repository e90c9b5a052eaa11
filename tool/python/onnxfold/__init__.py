"""Optimize, verify and time ONNX models. A model is a path, bytes or an onnx.ModelProto.

>>> result = onnxfold.optimize("model.onnx", "small.onnx")
>>> result.after.nodes, result.verification.status
"""

from ._command import BadInputError, Error, UnsupportedError
from ._functions import bench, optimize, verify
from ._options import BenchOptions, Model, OptimizeOptions, VerifyOptions
from ._results import (
    BenchResult,
    Counts,
    Divergence,
    OptimizeResult,
    OutputDifference,
    Speedup,
    Timing,
    Verification,
    VerificationError,
)

__all__ = [
    "BadInputError",
    "BenchOptions",
    "BenchResult",
    "Counts",
    "Divergence",
    "Error",
    "Model",
    "OptimizeOptions",
    "OptimizeResult",
    "OutputDifference",
    "Speedup",
    "Timing",
    "UnsupportedError",
    "Verification",
    "VerificationError",
    "VerifyOptions",
    "bench",
    "optimize",
    "verify",
]
