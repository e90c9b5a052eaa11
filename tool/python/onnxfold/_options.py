"""Keyword options. Each is named after a flag of the command."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, Protocol, TypedDict

PathLike = str | os.PathLike[str]
Shapes = Mapping[str, Sequence[int]]
Numbers = float | Sequence[float]
Size = int | str
"""Bytes, or a size such as "100MB"."""


class Serializable(Protocol):
    """An onnx.ModelProto."""

    def SerializeToString(self) -> bytes: ...


class ArrayLike(Protocol):
    def __array__(self) -> Any: ...


Model = PathLike | bytes | Serializable
Sample = Mapping[str, ArrayLike] | ArrayLike
"""Arrays by input name, or the array for a model's only input."""


class SampleReader(Protocol):
    """One of ONNX Runtime's CalibrationDataReaders."""

    def get_next(self) -> Mapping[str, ArrayLike] | None: ...


Samples = PathLike | Sample | Iterable[Sample] | SampleReader


class CommonOptions(TypedDict, total=False):
    """`progress` is called with a stage, the steps done, and all steps or 0. `flags` are passed as they are typed."""

    quiet: bool
    verbose: bool
    progress: Callable[[str, int, int], object]
    flags: Sequence[str]


class _Reports(TypedDict, total=False):
    report: PathLike | Sequence[PathLike]


class _Running(CommonOptions, total=False):
    test_shapes: Shapes
    inputs: Mapping[str, PathLike | ArrayLike]
    samples: Samples
    image_fit: Literal["stretch", "crop", "pad"]
    image_mean: Numbers
    image_std: Numbers
    image_white: float
    image_bgr: bool
    input_ranges: Mapping[str, tuple[float, float]]
    test_data: PathLike
    seed: int
    backend: Literal["cpu", "opencl", "reference", "onnxruntime"]
    device: int
    threads: int
    isa: str
    no_fallback: bool


class _Sized(_Running, total=False):
    dims: Mapping[str, int]


class _Timing(TypedDict, total=False):
    runs: int
    warmup: int
    max_time: float
    no_onnxruntime: bool


class _Tolerances(TypedDict, total=False):
    rtol: float | Mapping[str, float]
    atol: float | Mapping[str, float]


class _Limits(TypedDict, total=False):
    target: PathLike
    allow_ops: Sequence[str]
    deny_ops: Sequence[str]
    allow_domains: Sequence[str]
    max_rank: int
    static_shapes: bool


class _Rewriting(_Running, _Timing, _Limits, _Reports, total=False):
    config: PathLike
    no_config: bool
    ignore_key: Sequence[str]
    external_data: Literal["auto", "always", "never"]
    no_value_info: bool
    dry_run: bool
    skip: Sequence[str]
    enable: Sequence[str]
    keep: Sequence[str]
    max_growth: Size
    opset: int
    input_shapes: Shapes
    dims: Mapping[str, int | str]
    cut_inputs: Sequence[str]
    outputs: Sequence[str]
    freeze_initializers: bool
    last_token: bool
    freeze_inputs: Mapping[str, Numbers | PathLike | ArrayLike]
    rename: Mapping[str, str]
    input_type: str | Mapping[str, str]
    input_layout: str | Mapping[str, str]
    mean: Numbers | Mapping[str, Numbers]
    std: Numbers | Mapping[str, Numbers]
    float32: bool
    generate: int
    explain: bool
    bench: bool
    trace: PathLike


class OptimizeOptions(_Rewriting, _Tolerances, total=False):
    passes: Sequence[str]
    measure: bool
    save_choices: PathLike
    stop_after: int
    deny: Sequence[str]
    split_at: Sequence[str]
    float16: bool
    no_verify: bool
    require_verify: bool


class QuantizeOptions(_Rewriting, total=False):
    precision: Literal["int8", "int4", "float16"]
    min_cosine: float


class VerifyOptions(_Sized, _Tolerances, _Reports, total=False):
    strict_names: bool
    strict_interface: bool
    generate: int
    metrics: bool
    min_cosine: float


class BenchOptions(_Sized, _Timing, _Reports, total=False):
    trace: PathLike
    profile: bool
    generate: int
    tune: bool
    max_slowdown: float


class CheckOptions(_Running, _Timing, _Tolerances, _Limits, _Reports, total=False):
    config: PathLike
    no_config: bool
    ignore_key: Sequence[str]
    skip: Sequence[Literal["spec", "shapes", "weights", "operators", "run"]]
    min_opset: int
    max_opset: int
    max_size: Size
    max_nodes: int
    optimized: bool
    baseline: Model
    min_cosine: float
    strict_interface: bool
    max_slowdown: float


class RunOptions(_Sized, total=False):
    output_dir: PathLike
    output_format: Literal["npy", "pb"]


class InspectOptions(CommonOptions, _Reports, total=False):
    text: bool
    test_shapes: Shapes


class DiffOptions(CommonOptions, _Reports, total=False):
    pass


_OTHER_NAMES = {
    "samples": "input",
    "inputs": "input",
    "cut_inputs": "inputs",
    "test_shapes": "test_shape",
    "input_shapes": "input_shape",
    "input_ranges": "input_range",
    "freeze_inputs": "freeze_input",
    "dims": "dim",
}


def flag_of(keyword: str) -> str:
    return "--" + _OTHER_NAMES.get(keyword, keyword).replace("_", "-")


def with_keywords(message: str) -> str:
    """A message of the command, which also says what its flags are called here, where that is not plain."""
    notes = []
    for flag in dict.fromkeys(re.findall(r"--[a-z][a-z-]*", message)):
        if keywords := [f"`{keyword}`" for keyword in _OTHER_NAMES if flag_of(keyword) == flag]:
            notes.append(f"{flag} is {' or '.join(keywords)}")
    return f"{message} (in Python, {', '.join(notes)})" if notes else message
