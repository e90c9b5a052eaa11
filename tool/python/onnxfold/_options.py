"""Keyword options, and the flags that they stand for."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Protocol, TypedDict

PathLike = str | os.PathLike[str]
Shapes = Mapping[str, Sequence[int]]
Numbers = float | Sequence[float]


class Serializable(Protocol):
    """An onnx.ModelProto."""

    def SerializeToString(self) -> bytes: ...


class ArrayLike(Protocol):
    def __array__(self) -> Any: ...


Model = PathLike | bytes | Serializable


class RunOptions(TypedDict, total=False):
    """How models are run. `flags` passes any other flag of the command as it is typed."""

    test_shapes: Shapes
    inputs: Mapping[str, PathLike | ArrayLike]
    input_ranges: Mapping[str, tuple[float, float]]
    seed: int
    backend: Literal["cpu", "opencl", "reference", "onnxruntime"]
    device: int
    threads: int
    report: PathLike
    flags: Sequence[str]


class CompareOptions(RunOptions, total=False):
    rtol: float
    atol: float
    generate: int


class VerifyOptions(CompareOptions, total=False):
    strict_interface: bool


class BenchOptions(RunOptions, total=False):
    runs: int
    warmup: int


class OptimizeOptions(CompareOptions, total=False):
    target: PathLike
    opset: int
    allow_ops: Sequence[str]
    deny_ops: Sequence[str]
    max_rank: int
    static_shapes: bool
    outputs: Sequence[str]
    split_at: Sequence[str]
    input_shapes: Shapes
    freeze_inputs: Mapping[str, Numbers | PathLike | ArrayLike]
    rename: Mapping[str, str]
    input_type: str | Mapping[str, str]
    input_layout: str | Mapping[str, str]
    mean: Numbers | Mapping[str, Numbers]
    std: Numbers | Mapping[str, Numbers]
    float32: bool
    no_value_info: bool
    freeze_initializers: bool
    last_token: bool
    measure: bool
    save_choices: PathLike
    passes: Sequence[str]
    skip: Sequence[str]
    keep: Sequence[str]
    external_data: Literal["auto", "always", "never"]
    no_verify: bool
    require_verify: bool
    explain: bool


def model_file(model: Model, scratch: Path) -> str:
    """The model's own path, or else `scratch`, to which it is written."""
    if isinstance(model, str | os.PathLike):
        return os.fspath(model)
    if not isinstance(model, bytes) and not hasattr(model, "SerializeToString"):
        raise TypeError(f"a model is a path, bytes or an onnx.ModelProto, not {type(model).__name__}")
    scratch.write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
    return str(scratch)


def _input_file(value: PathLike | ArrayLike, scratch: Path) -> str:
    if isinstance(value, str | os.PathLike):
        return os.fspath(value)
    import numpy

    numpy.save(scratch, numpy.asarray(value), allow_pickle=False)
    return str(scratch)


def _text(value: Any) -> str:
    """A word, a number, or a list of numbers."""
    if isinstance(value, str) or not getattr(value, "ndim", isinstance(value, Sequence)):
        return str(value)
    return f"[{','.join(str(item) for item in value)}]"


def _constant(value: Any, scratch: Path) -> str:
    is_plain = isinstance(value, int | float) or (
        isinstance(value, list | tuple) and all(type(item) in (int, float) for item in value)
    )
    return _text(value) if is_plain else _input_file(value, scratch)


def _flags_for(name: str, value: Any, folder: Path) -> list[str]:
    flag = "--" + name.replace("_", "-")
    if name in ("test_shapes", "input_shapes"):
        return [f"{flag[:-1]}={key}:{[int(size) for size in shape]}" for key, shape in value.items()]
    if name == "input_ranges":
        return [f"--input-range={key}:{low}..{high}" for key, (low, high) in value.items()]
    if name == "inputs":
        return [f"--input={key}={_input_file(value[key], folder / f'{i}.npy')}" for i, key in enumerate(value)]
    if name == "freeze_inputs":
        return [f"{flag[:-1]}={key}={_constant(value[key], folder / f'frozen{i}.npy')}" for i, key in enumerate(value)]
    if name in ("rename", "input_type", "input_layout", "mean", "std"):
        if isinstance(value, Mapping):
            return [f"{flag}={key}={_text(item)}" for key, item in value.items()]
        return [f"{flag}={_text(value)}"]
    if name in ("passes", "skip", "keep", "flags", "allow_ops", "deny_ops", "outputs", "split_at"):
        items = [value] if isinstance(value, str) else list(value)
        return items if name == "flags" else [f"{flag}={item}" for item in items]
    if isinstance(value, bool):
        return [flag] if value else []
    return [f"{flag}={os.fspath(value) if isinstance(value, os.PathLike) else value}"]


def to_flags(options: Mapping[str, Any], known: type, folder: Path) -> list[str]:
    """`folder` takes the arrays among the inputs."""
    if unknown := sorted(options.keys() - known.__annotations__.keys()):
        raise TypeError(f"unexpected option {unknown[0]!r}; the options are {', '.join(known.__annotations__)}")
    return [word for name, value in options.items() if value is not None for word in _flags_for(name, value, folder)]
