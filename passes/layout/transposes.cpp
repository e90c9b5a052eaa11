#include "passes/layout/transposes.h"

#include <algorithm>

#include "core/sym/analysis.h"
#include "core/tensor/transform.h"
#include "passes/layout/layout.h"
#include "passes/match/rearrangement.h"

namespace onnxfold {
namespace layout {

using namespace match;

namespace {

/// Transposes move to the side of lower rank, where those of a 1-D layer that was run as a 2-D one can meet.
Outcome sinkBelowSqueeze(const Node& squeeze, Patch& patch) {
  const Node* transpose = soleProducer(squeeze.input(0), Op::Transpose);
  const std::optional<Ints> perm = permOf(transpose);
  const std::optional<AxesParams> params = perm ? tryRead<AxesParams>(squeeze) : std::nullopt;
  if (!params || params->axes.empty()) return noMatch();
  Ints axes = permuted(*perm, params->axes);
  std::sort(axes.begin(), axes.end());
  const Value& squeezed = patch.add(Op::Squeeze, {&transpose->input(0)}, AxesParams{axes});
  return patch.replace(squeeze, addTranspose(patch, squeezed, withoutAxes(*perm, axes)));
}

Outcome hoistAboveUnsqueeze(const Node& transpose, Patch& patch) {
  const Node* unsqueeze = soleProducer(transpose.input(0), Op::Unsqueeze);
  const std::optional<Ints> perm = permOf(&transpose);
  const auto params = unsqueeze != nullptr && perm ? tryRead<AxesParams>(*unsqueeze) : std::nullopt;
  if (!params || params->axes.empty()) return noMatch();
  // Where the input's rank is not known, nothing has checked the axes against it.
  if (std::ranges::max(params->axes) >= std::ssize(*perm)) return noMatch();
  Ints axes = permuted(inverse(*perm), params->axes);
  std::sort(axes.begin(), axes.end());
  const Value& moved = addTranspose(patch, unsqueeze->input(0), withoutAxes(*perm, params->axes));
  return patch.replace(transpose, patch.add(Op::Unsqueeze, {&moved}, AxesParams{axes}));
}

/// A Transpose that is only measured need not move any data.
Outcome shapeOfTranspose(const Node& shape, Patch& patch) {
  const Node* transpose = soleProducer(shape.input(0), Op::Transpose);
  const std::optional<Ints> perm = permOf(transpose);
  const std::optional<ShapeParams> params = perm ? tryRead<ShapeParams>(shape) : std::nullopt;
  if (!params || params->start >= params->end) return noMatch();
  const Ints axes(perm->begin() + params->start, perm->begin() + params->end);
  const Value& sizes = patch.add(Op::Shape, {&transpose->input(0)});
  return patch.replace(shape, patch.add(Op::Gather, {&sizes, &patch.list(axes)}, AxisParams{0}));
}

/// Transposes with Reshapes between them that together leave the elements in their order.
Outcome cancelAcrossReshapes(const Node& last, Patch& patch) {
  const std::vector<const Node*> chain = movesEndingAt(last.output());
  for (size_t first = 0; first + 2 < chain.size(); ++first) {
    const Value& source = chain[first]->input(0);
    const std::optional<Rearrangement> moves = Rearrangement::of(std::span(chain).subspan(first));
    if (!moves || *moves != Rearrangement(*source.shape())) continue;
    const std::optional<Ints> target = reshapeTarget(*last.output().shape(), *source.shape());
    if (target && opsetHas(patch, Op::Reshape, Feature::ComputedParams))
      return patch.replace(last, addReshape(patch, source, *target));
  }
  return noMatch();
}

/// PyTorch's dynamo flattens the batch axes to transpose the keys of attention. A size of 0 in such a target copies
/// another one, which is harmless only for the first axis, and an error for the last.
Outcome transposeBetweenReshapes(const Node& last, Patch& patch) {
  const Node* transpose = soleProducer(last.input(0), Op::Transpose);
  const Node* first = permOf(transpose) == matrixPerm(3) ? soleProducer(transpose->input(0), Op::Reshape) : nullptr;
  if (first == nullptr || first->input(0).rank() < 4 || !first->hasInput(1) || !last.hasInput(1)) return noMatch();
  const Dims& shape = *first->input(0).shape();
  const Ints perm = matrixPerm(std::ssize(shape));
  const Dims swapped = permuted(shape, perm);
  const auto gives = [](const Node& reshape, const Dims& wanted, bool isFlat) {
    Dims target = reshape.input(1).facts().elements.value_or(Dims());
    if (isFlat && !target.empty() && target[0] == -1) target[0] = wanted[0];
    return target == wanted || reshape.output().shape() == wanted;
  };
  const bool fits =
      gives(*first, {product(Dims(shape.begin(), shape.end() - 2)), shape.end()[-2], shape.back()}, true) &&
      gives(last, swapped, false) && std::all_of(swapped.begin() + 1, swapped.end() - 1, provablyPositive);
  return fits ? patch.replace(last, addTranspose(patch, first->input(0), perm)) : noMatch();
}

}  // namespace

Outcome mergeTransposes(const Node& transpose, Patch& patch) {
  const std::optional<Ints> perm = permOf(&transpose);
  if (!perm) return noMatch();
  if (isIdentity(*perm)) return patch.replace(transpose, transpose.input(0));
  const std::optional<Ints> first = permOf(transpose.input(0).producer());
  if (!first || first->size() != perm->size()) return noMatch();
  return patch.replace(transpose, addMergedTranspose(patch, transpose.input(0), *perm));
}

const Node* denseLayerAfter(const Value& value, const Ints& perm) {
  const Node* flatten = value.soleUser();
  if (flatten == nullptr || !hasTrait(*flatten, kReshaping) || !value.shape() || perm.size() < 2 || perm[0] != 0) {
    return nullptr;
  }
  const Value& rows = flatten->output();
  const Node* dense = rows.soleUser();
  const std::optional<int64_t> width = product(Dims(value.shape()->begin() + 1, value.shape()->end())).constant();
  if (dense == nullptr || rows.rank() != 2 || !width || *width == 0 || lastSize(rows) != width) return nullptr;
  if ((!dense->is(Op::Gemm) && !dense->is(Op::MatMul)) || &dense->input(0) != &rows) return nullptr;
  const Value& weight = dense->input(1);
  return mayRewriteConstant(weight) && weight.rank() == 2 && !read<GemmParams>(*dense).transA ? dense : nullptr;
}

Outcome transposeIntoWeight(const Node& transpose, Patch& patch) {
  const std::optional<Ints> perm = permOf(&transpose);
  const Node* dense = perm ? denseLayerAfter(transpose.output(), *perm) : nullptr;
  std::optional<Shape> shape;
  if (dense != nullptr) {
    Dims dims = *transpose.output().shape();
    dims[0] = dense->input(1).constant()->dim(read<GemmParams>(*dense).transB ? 0 : 1);
    shape = toNumbers(dims);
  }
  if (!shape) return noMatch();
  // With the output channels in the place of the batch, the weight has the layout of the data.
  const Tensor& weight = *dense->input(1).constant();
  Ints back = inverse(*perm);
  if (!read<GemmParams>(*dense).transB) {
    std::rotate(shape->begin(), shape->begin() + 1, shape->end());
    std::rotate(back.begin(), back.begin() + 1, back.end());
    for (int64_t& axis : back) axis = (axis == 0 ? std::ssize(back) : axis) - 1;
  }
  Operands inputs = dense->inputs();
  inputs[0] = &patch.add(Op::Flatten, {&transpose.input(0)}, AxisParams{1});
  inputs[1] = &patch.constant(transposed(weight.reshaped(*shape), back).reshaped(weight.shape()));
  return patch.replace(*dense, patch.addLike(*dense, inputs));
}

std::optional<Ints> asReshape(const Value& value, const Ints& perm) {
  if (value.rank() != std::ssize(perm)) return std::nullopt;
  const Dims& shape = *value.shape();
  Ints moved = perm;
  std::erase_if(moved, [&](int64_t axis) { return shape[axis] == 1; });
  if (!std::is_sorted(moved.begin(), moved.end())) return std::nullopt;
  return reshapeTarget(permuted(shape, perm), shape);
}

}  // namespace layout

Pass mergeTransposesPass() {
  return {.name = "merge-transposes",
          .description = "Merges Transposes in a row, also across Reshapes, and moves them into dense layers' weights.",
          .rules = {{"transpose-chain", {Op::Transpose}, layout::mergeTransposes},
                    {"transposes-across-reshape", {Op::Transpose}, layout::cancelAcrossReshapes},
                    {"transpose-between-reshapes", {Op::Reshape}, layout::transposeBetweenReshapes},
                    {"transpose-into-weight", {Op::Transpose}, layout::transposeIntoWeight},
                    {"transpose-above-unsqueeze", {Op::Transpose}, layout::hoistAboveUnsqueeze},
                    {"transpose-below-squeeze", {Op::Squeeze}, layout::sinkBelowSqueeze},
                    {"shape-of-transpose", {Op::Shape}, layout::shapeOfTranspose}}};
}

}  // namespace onnxfold
