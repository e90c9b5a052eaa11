"""The forms in which onnxfold and its peers write a model."""

import contextlib
import logging
import shutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
from benchmark import call
from onnxruntime import quantization


@dataclass
class Source:
    tool: Path
    model: Path
    inputs: Path


def as_given(source: Source, result: Path) -> None:
    onnx.save(onnx.load(source.model), result)


def optimized(target: str, source: Source, result: Path) -> None:
    call(source.tool, "optimize", source.model, "-o", result, "--no-verify", "--target", target)


def quantized(target: str, precision: str, source: Source, result: Path) -> None:
    """With a budget that lets it lower every layer."""
    with tempfile.TemporaryDirectory() as samples:
        for name in ("calibrate.npz", "judge.npz"):
            shutil.copyfile(source.inputs, Path(samples, name))
        flags = ("--target", target, "--precision", precision, "--input", samples, "--min-cosine", 0.001)
        call(source.tool, "quantize", source.model, "-o", result, *flags)


def by_module(name: str, source: Source, result: Path) -> None:
    call(sys.executable, "-m", name, source.model, result)


def by_onnxruntime(source: Source, result: Path) -> None:
    """The highest level whose result does not depend on the CPU."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(result)
    onnxruntime.InferenceSession(source.model, options, providers=["CPUExecutionProvider"])


def by_quantizer(form: str, source: Source, result: Path) -> None:
    logging.disable(logging.WARNING)
    optimized("conservative", source, result)
    with contextlib.redirect_stdout(sys.stderr):
        if form == "dynamic":
            quantization.quantize_dynamic(result, result)
            return
        reader = SimpleNamespace(get_next=partial(next, iter([dict(np.load(source.inputs))]), None))
        layout = quantization.QuantFormat.from_string(form)
        quantization.quantize_static(result, result, reader, layout, activation_type=quantization.QuantType.QUInt8)


FORMS: dict[str, Callable[[Source, Path], None]] = {
    "original": as_given,
    "optimize": partial(optimized, "standard"),
    "optimize-onnxruntime": partial(optimized, "onnxruntime"),
    "optimize-openvino": partial(optimized, "openvino"),
    "int8": partial(quantized, "standard", "int8"),
    "int8-onnxruntime": partial(quantized, "onnxruntime", "int8"),
    "int8-openvino": partial(quantized, "openvino", "int8"),
    "int4-onnxruntime": partial(quantized, "onnxruntime", "int4"),
    "onnxsim": partial(by_module, "onnxsim"),
    "onnxslim": partial(by_module, "onnxslim"),
    "ort": by_onnxruntime,
    "ort-qdq": partial(by_quantizer, "QDQ"),
    "ort-qoperator": partial(by_quantizer, "QOperator"),
    "ort-dynamic": partial(by_quantizer, "dynamic"),
}
