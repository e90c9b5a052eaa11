"""A drop-in for onnxslim.slim."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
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
    passes_for,
    require_compared,
    rewrite,
    save,
)
from ._errors import BadInputError
from ._functions import inspect as describe
from ._options import Model, PathLike, Shapes
from ._results import VerificationError

if TYPE_CHECKING:
    import onnx

# onnxslim folds constants of any size. This is near the most that protobuf holds.
_MAX_FOLDED_BYTES = 3 << 29

_NO_OPS = ["remove-identities", "remove-no-ops", "simplify-arithmetic", "merge-casts"]

_OPTIMIZATIONS = {
    "constant_folding": ["fold-constants", *SHAPES],
    "graph_fusion": [],
    "dead_node_elimination": _NO_OPS,
    "subexpression_elimination": ["merge-duplicates", "merge-siblings"],
    "weight_tying": ["merge-weights"],
}

_PATTERNS = {
    "EliminationConcat": SLICES,
    "EliminationReshape": RESHAPES,
    "EliminationReshapeAs": SHAPES,
    "EliminationSlice": SLICES,
    "EliminationTranspose": TRANSPOSES,
    "EliminationTransposeAsReshape": TRANSPOSES,
    "EliminationTransposeViewTranspose": TRANSPOSES,
    "EliminationUnsqueeze": RESHAPES,
    "FusionConcatReshape": SHAPES,
    "FusionConvAdd": AFFINE,
    "FusionConvBN": AFFINE,
    "FusionConvMul": AFFINE,
    "FusionConvTransposeAdd": AFFINE,
    "FusionConvTransposeBN": AFFINE,
    "FusionConvTransposeMul": AFFINE,
    "FusionGemm": GEMM,
    "FusionGemmAdd": GEMM,
    "FusionGemmMul": GEMM,
    "FusionPadConv": ["fold-pad"],
    "FusionReduce": ["merge-reductions"],
}

# As TensorProto.DataType counts them.
_TYPES = {"fp32": 1, "int32": 6, "bool": 9, "fp16": 10}


def _words(given: Sequence[str] | None) -> Sequence[str]:
    return [given] if isinstance(given, str) else given or []


def _shapes(argument: str, words: Sequence[str]) -> dict[str, list[int]]:
    shapes = {}
    for word in words:
        name, _, sizes = word.rpartition(":")
        try:
            shapes[name] = [int(size) for size in sizes.split(",")]
        except ValueError:
            raise BadInputError(f"{argument}: {word!r} is not of the form 'x:1,3,224,224'") from None
        if min(shapes[name]) < 0:
            raise cannot_honour(argument, [word], "a size cannot be negative; `dims` pins single dimensions")
    return shapes


def _typed_names(words: Sequence[str] | None) -> dict[str, str | None]:
    """From NAME or NAME:TYPE."""
    parts = [(word, *word.rpartition(":")[::2]) for word in _words(words)]
    return dict((name, kind) if name and kind in _TYPES else (word, None) for word, name, kind in parts)


def _require_types(argument: str, types: Mapping[str, str | None], values: Sequence[onnx.ValueInfoProto]) -> None:
    for value in values:
        if (kind := types.get(value.name)) and _TYPES[kind] != value.type.tensor_type.elem_type:
            raise cannot_honour(argument, [f"{value.name}:{kind}"], "the tensor has another type")


def _names_read(graph: onnx.GraphProto) -> Iterator[str]:
    yield from (output.name for output in graph.output)
    for node in graph.node:
        yield from node.input
        for attribute in node.attribute:
            for subgraph in (attribute.g, *attribute.graphs):
                yield from _names_read(subgraph)


def _drop_unused_inputs(graph: onnx.GraphProto) -> None:
    needed = {*_names_read(graph), *(weight.name for weight in graph.initializer)}
    for unused in [each for each in graph.input if each.name not in needed]:
        graph.input.remove(unused)


def _with_float16_interface(model: onnx.ModelProto) -> onnx.ModelProto:
    import onnx

    graph, names = model.graph, {}
    inputs = {each.name for each in graph.input}
    for output in graph.output:
        if output.type.tensor_type.elem_type == _TYPES["fp32"] and output.name not in inputs:
            half = f"{output.name}/as_float16"
            graph.node.append(onnx.helper.make_node("Cast", [output.name], [half], to=_TYPES["fp16"]))
            names[half] = output.name
            output.name, output.type.tensor_type.elem_type = half, _TYPES["fp16"]
    types = {each.name: "float16" for each in graph.input if each.type.tensor_type.elem_type == _TYPES["fp32"]}
    # Only Casts to float and back go, which loses nothing.
    passes = ["merge-casts", "remove-no-ops", "remove-identities", "remove-dead"]
    return rewrite(model, {"input_type": types, "rename": names, "passes": passes, "no_verify": True}, {}).model


def slim(
    model: Model | list[Model],
    output_model: PathLike | None = None,
    *,
    model_check: bool = False,
    input_shapes: Sequence[str] | Shapes | None = None,
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    no_shape_infer: bool = False,
    skip_optimizations: Sequence[str] | None = None,
    dtype: Literal["fp16", "fp32", "float16", "float32"] | None = None,
    skip_fusion_patterns: Sequence[str] | None = None,
    size_threshold: int | None = None,
    inspect: bool = False,
    dump_to_disk: bool = False,
    save_as_external_data: bool = False,
    model_check_inputs: Sequence[str] | None = None,
    verbose: bool = False,
    **options: Any,
) -> onnx.ModelProto | None:
    """Takes the arguments of onnxslim.slim, and the options of `optimize`. Gives the model.

    With `output_model` it writes the model, prints a summary and gives None. A list of models is only described, which
    needs no `inspect`. The result is always verified where it can be run. If it differs, this raises
    VerificationError, or with `model_check` gives None. An argument that cannot be honoured raises UnsupportedError.
    """
    if dump_to_disk:
        raise cannot_honour("dump_to_disk", dump_to_disk, "the result of `inspect` has the figures")
    if dtype not in (None, "fp16", "fp32", "float16", "float32"):
        raise cannot_honour("dtype", dtype, "`quantize` makes integer models")
    if isinstance(model, list):
        print(*map(describe, model), sep="\n\n")
        return None

    if isinstance(inputs, Mapping):
        raise cannot_honour("inputs", list(inputs), "it names the tensors to cut at; `samples` takes arrays")
    cut_inputs, cut_outputs = _typed_names(inputs), _typed_names(outputs)
    files = [word for word in _words(model_check_inputs) if word.endswith(".npy")]
    test_shapes = [word for word in _words(model_check_inputs) if word not in files]
    fuses = "graph_fusion" not in _words(skip_optimizations)
    translated = {
        "passes": None if fuses else [*CLEAN_UP, *_NO_OPS, "merge-duplicates"],
        "skip": passes_for("skip_optimizations", skip_optimizations, _OPTIMIZATIONS)
        + passes_for("skip_fusion_patterns", skip_fusion_patterns, _PATTERNS),
        "input_shapes": (
            input_shapes if isinstance(input_shapes, Mapping) else _shapes("input_shapes", _words(input_shapes))
        ),
        "cut_inputs": list(cut_inputs),
        "outputs": list(cut_outputs),
        "no_value_info": no_shape_infer,
        "float16": dtype in ("fp16", "float16"),
        "float32": dtype in ("fp32", "float32"),
        "max_growth": int(size_threshold or _MAX_FOLDED_BYTES),
        "inputs": dict(word.rpartition(":")[::2] for word in files),
        "test_shapes": _shapes("model_check_inputs", test_shapes),
        "verbose": verbose,
    }
    try:
        result = rewrite(model, translated, options)
    except VerificationError as error:
        if not model_check:
            raise
        logger.warning("the slimmed model differs, so there is no result: %s", error)
        return None
    if model_check:
        require_compared(result.verification, "model_check", model_check)
    slimmed = result.model
    if not dtype:
        _require_types("inputs", cut_inputs, slimmed.graph.input)
        _require_types("outputs", cut_outputs, slimmed.graph.output)
    _drop_unused_inputs(slimmed.graph)
    if translated["float16"]:
        slimmed = _with_float16_interface(slimmed)
    if not output_model:
        return slimmed
    files_written = save(slimmed, output_model, save_as_external_data, model)
    if not options.get("quiet"):
        print(result)
        print(f"Wrote {' and '.join(map(str, files_written))}.")
    return None
