"""A drop-in for onnxsim.simplify."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from ._call import logger
from ._drop_in import (
    AFFINE,
    CLEAN_UP,
    GEMM,
    RESHAPES,
    SHAPES,
    SLICES,
    TRANSPOSES,
    cannot_honour,
    editable,
    passes_for,
    require_compared,
    rewrite,
    save,
)
from ._errors import BadInputError
from ._functions import verify
from ._options import ArrayLike, Model, PathLike, VerifyOptions
from ._results import VerificationError

if TYPE_CHECKING:
    import onnx

InputShapes = Mapping[str, Sequence[int]] | Mapping[None, Sequence[int]]
"""The name None stands for the only input."""

_OPTIMIZERS = {
    "nop": [],
    "eliminate_common_subexpression": ["merge-duplicates", "merge-siblings"],
    "eliminate_consecutive_idempotent_ops": ["merge-clamps", "simplify-arithmetic", *RESHAPES],
    "eliminate_deadend": ["remove-dead"],
    "eliminate_duplicate_initializer": ["merge-weights"],
    "eliminate_identity": ["remove-identities"],
    "eliminate_if_with_const_cond": ["simplify-control-flow"],
    "eliminate_nop_cast": ["remove-no-ops", "merge-casts"],
    "eliminate_nop_concat": SLICES,
    "eliminate_nop_dropout": ["remove-identities"],
    "eliminate_nop_expand": ["remove-no-ops", "drop-broadcasts"],
    "eliminate_nop_flatten": RESHAPES,
    "eliminate_nop_monotone_argmax": ["merge-reductions"],
    "eliminate_nop_pad": ["remove-no-ops", "fold-pad"],
    "eliminate_nop_reshape": RESHAPES,
    "eliminate_nop_split": SLICES,
    "eliminate_nop_transpose": TRANSPOSES,
    "eliminate_nop_with_unit": ["simplify-arithmetic", *AFFINE],
    "eliminate_shape_gather": SHAPES,
    "eliminate_shape_op": SHAPES,
    "eliminate_slice_after_shape": SHAPES,
    "extract_constant_to_initializer": ["merge-weights"],
    "fuse_add_bias_into_conv": AFFINE,
    "fuse_bn_into_conv": AFFINE,
    "fuse_concat_into_reshape": SHAPES,
    "fuse_consecutive_concats": SLICES,
    "fuse_consecutive_log_softmax": ["fuse-reductions"],
    "fuse_consecutive_reduce_unsqueeze": ["merge-reductions"],
    "fuse_consecutive_slices": SLICES,
    "fuse_consecutive_squeeze_unsqueeze": RESHAPES,
    "fuse_consecutive_squeezes": RESHAPES,
    "fuse_consecutive_transposes": TRANSPOSES,
    "fuse_consecutive_unsqueezes": RESHAPES,
    "fuse_matmul_add_bias_into_gemm": GEMM,
    "fuse_pad_into_conv": ["fold-pad"],
    "fuse_pad_into_pool": ["fold-pad"],
    "fuse_qkv": ["merge-siblings"],
    "fuse_transpose_into_gemm": [*GEMM, *TRANSPOSES],
    "rewrite_where": ["simplify-arithmetic"],
}

# Arguments for what onnxfold lacks: the values that ask for nothing, and why no other will do.
_ONLY_AS_DEFAULT: dict[str, tuple[tuple[Any, ...], str]] = {
    "initializers_as_constants": ((True,), "only initializers that are also inputs can stay variable"),
    "extra_optimizers": ((None, []), "`enable` takes onnxfold's own passes"),
    "custom_rewriter": ((None,), "run it before or after, or write a pass in C++"),
    "function_rewrite_rules": ((None, []), "write a pass in C++"),
    "input_fill": (("random",), "give `input_data` or `input_ranges`"),
    "providers": ((None, ["CPUExecutionProvider"]), "constants are folded on onnxfold's own runtime"),
    "gemm_fusion_backend": (("ort_cpu",), "`target` says where the model is to run"),
    "profile": ((None,), "the result of `optimize` has the time of each pass"),
    "ort_profile": ((None,), "constants are folded on onnxfold's own runtime"),
    "merge_ort_profile": ((False,), "constants are folded on onnxfold's own runtime"),
    "certify": ((None, False), "onnxfold verifies on samples, and makes no proof"),
    "range_opt": ((False,), "onnxfold reads no range annotations"),
    "check_hazards": ((False,), "`check` finds NaN and infinity in weights and outputs"),
    "check_gradients": ((False,), "onnxfold has no such check"),
    "gradient_precision": (("fp32",), "onnxfold has no check of gradients"),
}


def _bytes(argument: str, size: str) -> int:
    """onnxsim's KB is 1024 bytes."""
    match = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*([KMGT]?)B\s*", str(size).upper())
    if not match:
        raise BadInputError(f"{argument}={size!r} is not a size such as '1KB' or '1.5GB'")
    return int(float(match[1]) * 1024 ** ["", "K", "M", "G", "T"].index(match[2]))


def _by_name(shapes: InputShapes | None) -> dict[str, Sequence[int]]:
    return {name or "": shape for name, shape in (shapes or {}).items()}


def _without_outputs(model: Model, names: Sequence[str]) -> onnx.ModelProto:
    """Unlike a cut, this keeps the inputs that only those outputs need."""
    model = editable(model)
    outputs = {output.name: output for output in model.graph.output}
    for name in dict.fromkeys(names):
        if name not in outputs:
            raise BadInputError(f"unused_output: the model has no output {name!r}")
        model.graph.output.remove(outputs[name])
    return model


def _partly_pinned(model: Model, shapes: Mapping[str, Sequence[int]]) -> onnx.ModelProto:
    """A size of 0 or less stays as the model has it."""
    model = editable(model)
    weights = {weight.name for weight in model.graph.initializer}
    inputs = {each.name: each.type.tensor_type.shape.dim for each in model.graph.input if each.name not in weights}
    for name, shape in shapes.items():
        dims = next(iter(inputs.values())) if not name and len(inputs) == 1 else inputs.get(name)
        if dims is None or len(dims) != len(shape):
            raise BadInputError(f"overwrite_input_shapes: the model has no input {name!r} of rank {len(shape)}")
        for dim, size in zip(dims, shape, strict=True):
            if size > 0:
                dim.dim_value = size
    return model


def simplify(
    model: Model,
    check_n: int = 0,
    perform_optimization: bool = True,
    skip_fuse_bn: bool = False,
    overwrite_input_shapes: InputShapes | None = None,
    test_input_shapes: InputShapes | None = None,
    skipped_optimizers: Sequence[str] | None = None,
    skip_constant_folding: bool = False,
    skip_shape_inference: bool = False,
    input_data: Mapping[str, ArrayLike] | None = None,
    dynamic_input_shape: bool = False,
    custom_lib: str | None = None,
    include_subgraph: bool = False,
    unused_output: Sequence[str] | None = None,
    tensor_size_threshold: str = "1.5GB",
    mutable_initializer: bool = False,
    *,
    inline_functions: bool = False,
    import_custom_schemas: bool = True,
    input_shapes: InputShapes | None = None,
    target_opset_version: int | Literal["latest"] | None = None,
    check_rtol: float | None = None,
    check_atol: float | None = None,
    output_path: PathLike | None = None,
    external_data_threshold: str = "100MB",
    **options: Any,
) -> tuple[onnx.ModelProto, bool]:
    """Takes the arguments of onnxsim.simplify, and the options of `optimize`. Gives the model and True.

    The result is always verified where it can be run, and with `check_n` on at least so many samples. If it differs,
    this gives the original and False. An argument that cannot be honoured raises UnsupportedError.

    `dynamic_input_shape`, `include_subgraph` and `import_custom_schemas` ask for what onnxfold does anyway.
    """
    import onnx

    for name, (defaults, reason) in _ONLY_AS_DEFAULT.items():
        if (value := options.pop(name, defaults[0])) not in defaults:
            raise cannot_honour(name, value, reason)
    if custom_lib and check_n > 0:
        raise cannot_honour("custom_lib", custom_lib, "without check_n, the graph is verified around custom operators")
    threshold = _bytes("external_data_threshold", external_data_threshold)

    source = _without_outputs(model, unused_output) if unused_output else model
    shapes = _by_name(input_shapes or overwrite_input_shapes)
    if partial := {name: shapes.pop(name) for name, shape in list(shapes.items()) if min(shape, default=1) <= 0}:
        source = _partly_pinned(source, partial)
    checking: Any = {"test_shapes": _by_name(test_input_shapes), "inputs": input_data}
    if check_n > 0 and (check_rtol, check_atol) != (None, None):
        checking["rtol"] = 1e-4 if check_rtol is None else check_rtol
        checking["atol"] = 1e-5 if check_atol is None else check_atol
    skip = passes_for("skipped_optimizers", skipped_optimizers, _OPTIMIZERS)
    translated = {
        "passes": None if perform_optimization else CLEAN_UP,
        "skip": skip
        + (AFFINE if skip_fuse_bn else [])
        + (["fold-constants", *SHAPES] if skip_constant_folding else []),
        "input_shapes": shapes,
        "no_value_info": skip_shape_inference,
        "max_growth": _bytes("tensor_size_threshold", tensor_size_threshold),
        "freeze_initializers": not mutable_initializer,
        "opset": onnx.defs.onnx_opset_version() if target_opset_version == "latest" else target_opset_version,
    }
    try:
        result = rewrite(source, {**translated, **checking}, options, inline_functions)
        if check_n > 0:
            require_compared(result.verification, "check_n", check_n)
        checked = len(result.verification.data["samples"])
        checking |= {name: options[name] for name in (options.keys() - {"report"}) & set(VerifyOptions.__annotations__)}
        while checked < check_n and input_data is None:
            again = verify(source, result.model, **{**checking, "seed": (options.get("seed") or 0) + checked})
            require_compared(again, "check_n", check_n)
            checked += max(1, len(again.data["samples"]))
    except VerificationError as error:
        logger.warning("the simplified model differs, so the original is returned: %s", error)
        return editable(model), False
    if output_path is not None:
        save(result.model, output_path, result.after.bytes > threshold, model)
    return result.model, True
