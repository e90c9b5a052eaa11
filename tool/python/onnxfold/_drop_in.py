"""What `simplify` and `slim` share."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, cast

from ._call import serialized
from ._errors import BadInputError, UnsupportedError
from ._flags import require_known
from ._functions import inspect, optimize
from ._options import Model, OptimizeOptions, PathLike
from ._results import OptimizeResult, Verification, VerificationError

if TYPE_CHECKING:
    import onnx

# What is left where neither tool may fuse.
CLEAN_UP = ["remove-dead", "fold-constants", "fold-shapes", "inline-functions", "merge-weights"]

# The passes that can make each rewrite of the other tools. Some do more, which is then left out too.
AFFINE = ["fold-affine", "merge-scales"]
GEMM = ["form-gemm", *AFFINE]
RESHAPES = ["merge-reshapes", "remove-no-ops", "merge-transposes"]
SHAPES = ["fold-shapes", "share-sizes", "rebuild-sizes"]
SLICES = ["merge-slices", "remove-no-ops"]
TRANSPOSES = ["merge-transposes", "push-transposes", *RESHAPES]


def cannot_honour(argument: str, value: Any, reason: str) -> UnsupportedError:
    return UnsupportedError(f"{argument}={value!r} cannot be honoured: {reason}")


def passes_for(argument: str, names: Iterable[str] | None, table: Mapping[str, Sequence[str]]) -> list[str]:
    passes: list[str] = []
    for name in [names] if isinstance(names, str) else names or ():
        if name not in table:
            raise cannot_honour(argument, [name], "no pass of onnxfold stands for it; `skip` takes their names")
        passes += table[name]
    return passes


def require_compared(verification: Verification, argument: str, value: Any) -> None:
    """The other tools' checks run both models whole, and ask no more than that the outputs match."""
    if verification.status == "failed":
        raise VerificationError(verification)
    if operators := ", ".join(verification.data["bypassed_operators"]):
        raise cannot_honour(argument, value, f"the runtime has no operator {operators}")
    if not verification.data["samples"] or not verification.outputs:
        raise cannot_honour(argument, value, verification.reason or "verification is off")


def editable(model: Model) -> onnx.ModelProto:
    """A copy: the caller's model stays as it is."""
    import onnx

    if isinstance(model, str | os.PathLike):
        return onnx.load(model)
    return onnx.load_from_string(model) if isinstance(model, bytes) else cast(onnx.ModelProto, copy.deepcopy(model))


def _with_output_sizes(result: OptimizeResult, options: Mapping[str, Any]) -> OptimizeResult:
    """Loads the result's model. Exporters make up names for sizes of outputs, where both tools write the number."""
    outputs = result.model.graph.output
    if options.get("no_value_info"):
        return result
    for output, port in zip(outputs, inspect(result.serialized or result.files[0], quiet=True).outputs, strict=True):
        dims = output.type.tensor_type.shape.dim
        if port.shape is not None and len(port.shape) == len(dims):
            for dim, size in zip(dims, port.shape, strict=True):
                if size is not None:
                    dim.dim_value = size
    return result


def rewrite(model: Model, options: Mapping[str, Any], own: Mapping[str, Any], inline: bool = False) -> OptimizeResult:
    """Optimizes as the other tools would. `own` are the caller's options for `optimize`, which come last."""
    require_known(own, OptimizeOptions)
    for name in ("external_data", "dry_run", "split_at"):
        if own.get(name):
            raise cannot_honour(name, own[name], "a drop-in gives one model in memory; call `optimize`")
    # They add no fused operator, which the compilers that their users feed may lack.
    merged: Any = {"target": "conservative", "freeze_initializers": True, **options, **own}
    # An exporter gives the same model in every folder.
    merged.setdefault("no_config", "config" not in own)
    source = model if isinstance(model, str | os.PathLike) else serialized(model)
    if source is None:
        has_functions, is_large = bool(cast("onnx.ModelProto", model).functions), True
    else:
        model, summary = source, inspect(source, quiet=True)
        # Folding may make it grow past protobuf's limit.
        has_functions, is_large = summary.functions > 0, summary.bytes > 1 << 30
    skipped = own.get("skip") or []
    merged["skip"] = [*options.get("skip", []), *([skipped] if isinstance(skipped, str) else skipped)]
    if has_functions and not inline:
        merged["skip"].append("inline-functions")
    if not is_large:
        return _with_output_sizes(optimize(model, **merged), merged)
    with TemporaryDirectory(prefix="onnxfold-") as folder:
        return _with_output_sizes(optimize(model, Path(folder, "model.onnx"), **merged), merged)


def _data_locations(message: Any) -> Iterator[str]:
    if message.DESCRIPTOR.name == "TensorProto":
        yield from (entry.value for entry in message.external_data if entry.key == "location")
        return
    for field, value in message.ListFields():
        if field.message_type:
            for each in [value] if hasattr(value, "ListFields") else value:
                yield from _data_locations(each)


def save(model: onnx.ModelProto, path: PathLike, external_data: bool, source: Model) -> list[Path]:
    """Unlike onnx.save, this is atomic and overwrites no other model's weights."""
    import onnx

    # The command guards the models beside the output, but does not know where this one came from.
    if isinstance(source, str | os.PathLike) and Path(source).resolve().parent != Path(path).resolve().parent:
        targets = {Path(path).resolve(), Path(f"{os.fspath(path)}.data").resolve()}
        for location in _data_locations(onnx.load(source, load_external_data=False)):
            if (Path(source).parent / location).resolve() in targets:
                raise BadInputError(f"writing {os.fspath(path)!r} would replace the weights of {os.fspath(source)!r}")
    unchanged: Any = {"stop_after": 0, "no_verify": True, "no_value_info": True, "no_config": True}
    return optimize(model, path, external_data="always" if external_data else "auto", **unchanged).files
