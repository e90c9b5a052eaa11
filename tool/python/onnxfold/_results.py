"""Typed views of the command's JSON. Each result's `data` is the whole document."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from ._command import Error

if TYPE_CHECKING:
    import onnx

Json = dict[str, Any]
T = TypeVar("T")


def _pick(kind: type[T], data: Json, null: float | None = None) -> T:
    """A dataclass from the keys of the same names."""
    names = [each.name for each in fields(kind)]  # type: ignore[arg-type]
    return kind(*(null if data[name] is None else data[name] for name in names))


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
class Verification:
    """True as a bool only if it passed."""

    status: Literal["passed", "failed", "skipped", "unsupported"]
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

    @staticmethod
    def from_json(data: Json) -> Verification:
        outputs = [_pick(OutputDifference, output, math.inf) for output in data["outputs"]]
        first = _pick(Divergence, data["first_divergence"]) if data["first_divergence"] else None
        return Verification(data["status"], data["reason"], outputs, first, data)


class VerificationError(Error):
    """The optimized model does not compute what the original does, so it was not written."""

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


@dataclass(frozen=True)
class OptimizeResult:
    """`files` holds the model and its data file if there was an output path, and `serialized` the model if not."""

    before: Counts
    after: Counts
    rewrites: dict[str, int]
    verification: Verification
    hints: list[str]
    files: list[Path]
    serialized: bytes | None = field(repr=False)
    data: Json = field(repr=False)

    @cached_property
    def model(self) -> onnx.ModelProto:
        """The optimized model. Only this needs the onnx package."""
        import onnx

        return onnx.load(self.files[0]) if self.serialized is None else onnx.load_from_string(self.serialized)

    @staticmethod
    def from_json(data: Json, serialized: bytes | None) -> OptimizeResult:
        return OptimizeResult(
            before=_pick(Counts, data["before"]),
            after=_pick(Counts, data["after"]),
            rewrites={each["name"]: each["rewrites"] for each in data["passes"] if each["rewrites"]},
            verification=Verification.from_json(data["verification"]),
            hints=data["hints"],
            files=[Path(file) for file in data["files"]] if serialized is None else [],
            serialized=serialized,
            data=data,
        )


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
class BenchResult:
    backend: str
    threads: int
    models: list[Timing]
    speedup: Speedup | None
    data: Json = field(repr=False)

    @staticmethod
    def from_json(data: Json) -> BenchResult:
        speedup = _pick(Speedup, data["speedup"]) if "speedup" in data else None
        return BenchResult(data["backend"], data["threads"], [_pick(Timing, m) for m in data["models"]], speedup, data)
