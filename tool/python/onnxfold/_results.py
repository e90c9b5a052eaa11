"""Typed views of the command's JSON. Each result's `data` is the whole document."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from ._call import Json
from ._display import Displayed
from ._errors import BadInputError, Error

if TYPE_CHECKING:
    import onnx

T = TypeVar("T")
Status = Literal["passed", "failed", "skipped", "unsupported"]


def pick(kind: type[T], json: Json, null: float | None = None, /, **others: Any) -> T:
    """A dataclass from the keys of the same names, but for those that `others` gives."""
    names = [each.name for each in fields(kind) if each.name not in (*others, "_summary")]  # type: ignore[arg-type]
    return kind(**{name: null if json[name] is None else json[name] for name in names}, **others)


@dataclass(frozen=True)
class OutputDifference:
    """The errors are infinite where shapes or NaNs differ."""

    name: str
    matches: bool
    max_abs_error: float
    max_rel_error: float


@dataclass(frozen=True)
class Divergence:
    tensor: str
    node: str


@dataclass(frozen=True)
class Verification(Displayed):
    """True as a bool only if it passed."""

    status: Status
    reason: str
    outputs: list[OutputDifference]
    first_divergence: Divergence | None
    data: Json = field(repr=False)

    def __bool__(self) -> bool:
        return self.status == "passed"

    @property
    def caveats(self) -> list[str]:
        """Where it passed: what was not shown, such as a branch that no sample took."""
        return list(self.data["caveats"])

    @property
    def cosine(self) -> float | None:
        """The lowest of the outputs' cosines, where a budget or `metrics` had them measured."""
        return self.data["accuracy"]["cosine"] if "accuracy" in self.data else None

    @staticmethod
    def from_json(data: Json, summary: Json | None = None) -> Verification:
        outputs = [pick(OutputDifference, output, math.inf) for output in data["outputs"]]
        first = pick(Divergence, data["first_divergence"]) if data["first_divergence"] else None
        return pick(Verification, data, outputs=outputs, first_divergence=first, data=data, _summary=summary)


class VerificationError(Error):
    """The new model does not compute what the original does, or misses its budget, so it was not written."""

    def __init__(self, verification: Verification) -> None:
        super().__init__(verification)
        self.verification = verification

    def __str__(self) -> str:
        return self.verification.reason


@dataclass(frozen=True)
class Counts:
    nodes: int
    bytes: int
    ops: dict[str, int]


def _stamp_of(path: Path) -> tuple[int, int, int]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


@dataclass(frozen=True)
class OptimizeResult(Displayed):
    """`files` holds the model and its data file if there was an output path, and `serialized` the model if not."""

    before: Counts
    after: Counts
    rewrites: dict[str, int]
    verification: Verification
    hints: list[str]
    files: list[Path]
    serialized: bytes | None = field(repr=False)
    data: Json = field(repr=False)

    def __post_init__(self) -> None:
        # The model is read later, when the folder or the file may be another.
        written = (self.files[0].absolute(), _stamp_of(self.files[0])) if self.files else None
        object.__setattr__(self, "_written", written)

    @cached_property
    def model(self) -> onnx.ModelProto:
        """The new model. This needs the onnx package."""
        import onnx

        if self.serialized is not None:
            return onnx.load_from_string(self.serialized)
        if not self.files:
            raise BadInputError("a dry run leaves no model")
        path, stamp = self.__dict__["_written"]
        if not path.exists() or _stamp_of(path) != stamp:
            raise BadInputError(f"{str(path)!r} has changed since it was written")
        return onnx.load(path)


@dataclass(frozen=True)
class Layer:
    """`precision` is "float", "float16", "static int8", "dynamic int8", "8-bit weights" or "4-bit weights"."""

    node: str
    op: str
    precision: str
    weights: int


@dataclass(frozen=True)
class QuantizeResult(OptimizeResult):
    @property
    def cosine(self) -> float:
        """The lowest of the outputs' cosines with the original's, on samples that calibration did not see."""
        return float(self.verification.data["accuracy"]["cosine"])

    @property
    def layers(self) -> list[Layer]:
        """Those that could be lowered."""
        return [pick(Layer, layer) for layer in self.data["quantization"]["layers"]]


@dataclass(frozen=True)
class Timing:
    median_ms: float
    p90_ms: float
    min_ms: float
    prepare_ms: float
    peak_bytes: int


@dataclass(frozen=True)
class Speedup:
    """Of the second model over the first. `low` and `high` bound its confidence interval."""

    ratio: float
    low: float | None
    high: float | None
    verdict: Literal["faster", "slower", "no measurable change", "too few runs"]


@dataclass(frozen=True)
class BenchResult(Displayed):
    """False as a bool if `max_slowdown` is passed, or if the timed kernels gave wrong outputs."""

    backend: str
    threads: int
    models: list[Timing]
    speedup: Speedup | None
    passed: bool
    data: Json = field(repr=False)

    def __bool__(self) -> bool:
        return self.passed


@dataclass(frozen=True)
class Problem:
    """`model` is its path, and `check` the name of the check or gate that found it."""

    model: str
    check: str
    node: str
    message: str
    remedy: str


@dataclass(frozen=True)
class CheckResult(Displayed):
    """True as a bool only if no check failed, and all could be done. `models` has the status of each, by its path."""

    status: Status
    models: dict[str, Status]
    problems: list[Problem]
    data: Json = field(repr=False)

    def __bool__(self) -> bool:
        return self.status not in ("failed", "unsupported")


@dataclass(frozen=True, eq=False)
class RunResult(Displayed):
    """`samples` has the outputs for each sample, by name: an array, a list for a sequence, or None."""

    backend: str
    threads: int
    samples: list[dict[str, Any]]
    data: Json = field(repr=False)

    @property
    def outputs(self) -> dict[str, Any]:
        """Those for the only sample."""
        if len(self.samples) > 1:
            raise BadInputError(f"the inputs hold {len(self.samples)} samples, whose outputs are in `samples`")
        return self.samples[0]


@dataclass(frozen=True)
class Port:
    """An input or an output. `type` is as declared, such as "float[batch,3,224,224]".

    `shape` is inferred, with None for a dynamic size. It is None itself if the rank is not known.
    """

    name: str
    type: str
    shape: list[int | None] | None
    has_default: bool


@dataclass(frozen=True)
class InspectResult(Displayed):
    """`text` is the graph in ONNX's text syntax, if that was asked for."""

    ir_version: int
    opsets: dict[str, int]
    inputs: list[Port]
    outputs: list[Port]
    nodes: int
    ops: dict[str, int]
    functions: int
    bytes: int
    parameters: int
    flops: float | None
    metadata: dict[str, str]
    text: str | None = field(repr=False)
    data: Json = field(repr=False)


@dataclass(frozen=True)
class Change:
    change: Literal["removed", "added", "changed"]
    name: str
    type: str
    detail: str


@dataclass(frozen=True)
class DiffResult(Displayed):
    same: bool
    before: Counts
    after: Counts
    interface: list[str]
    nodes: list[Change]
    weights: list[Change]
    data: Json = field(repr=False)
