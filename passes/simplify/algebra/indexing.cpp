// General indexing that turns out to be something plainer.
#include <algorithm>

#include "core/ops/index_params.h"
#include "core/ops/math_params.h"
#include "core/sym/analysis.h"
#include "passes/match/reshaping.h"
#include "passes/simplify/algebra/ramp.h"
#include "passes/simplify/simplify.h"

namespace onnxfold {
namespace algebra {
namespace {

using namespace match;

/// A node that picks every element of its first input once, in order, only reshapes it.
Outcome replaceByReshape(const Node& node, Patch& patch) {
  const Value& data = node.input(0);
  const Dims& shape = *node.output().shape();
  const Value* result = shapes::reshapeTo(patch, data, shape);
  if (result == nullptr && shapes::isReshaping(data.producer()))
    result = shapes::reshapeTo(patch, data.producer()->input(0), shape);
  return result != nullptr ? patch.replace(node, *result) : noMatch();
}

Outcome countingGather(const Node& gather, Patch& patch) {
  if (gather.constantInput(1) != nullptr || !gather.output().shape()) return noMatch();
  const auto ramp = Ramp::of(gather.input(1));
  const auto size = gather.input(0).facts().dim(read<AxisParams>(gather).axis);
  return ramp && size && ramp->counts() && provablyEqual(product(ramp->shape), *size) ? replaceByReshape(gather, patch)
                                                                                      : noMatch();
}

/// The offsets that the indices of a GatherND or ScatterND name among the axes that they index, as one ramp.
std::optional<Ramp> flatIndices(const Value& indices, const Dims& indexed) {
  const Node* stack = indices.producerIf(Op::Concat);
  if (stack != nullptr && read<AxisParams>(*stack).axis != *indices.rank() - 1) return std::nullopt;
  const Operands columns = stack != nullptr ? stack->inputs() : Operands{&indices};
  if (columns.size() != indexed.size()) return std::nullopt;
  Ramp flat{*indices.shape(), Dims(*indices.rank()), 0};
  flat.shape.back() = 1;
  for (size_t i = 0; i < columns.size(); ++i) {
    const auto column = Ramp::of(*columns[i]);
    // A negative index would count from the end.
    if (!column || column->offset != 0 || !provablyEqual(column->shape, flat.shape)) return std::nullopt;
    if (!std::all_of(column->strides.begin(), column->strides.end(), provablyNonNegative)) return std::nullopt;
    for (size_t axis = 0; axis < flat.shape.size(); ++axis)
      flat.strides[axis] = flat.strides[axis] * indexed[i] + column->strides[axis];
  }
  return flat;
}

bool constantIndicesCount(const Tensor& indices, const Dims& indexed) {
  const auto sizes = toNumbers(indexed);
  if (!sizes) return false;
  const Ints values = indices.toInts();
  for (int64_t at = 0; at < std::ssize(values);) {
    int64_t offset = 0;
    for (const int64_t size : *sizes) {
      if (values[at] < 0 || values[at] >= size) return false;
      offset = offset * size + values[at++];
    }
    if (offset + 1 != at / std::ssize(*sizes)) return false;
  }
  return true;
}

/// Whether input 1 names each place of input 0 once, in row-major order.
bool indexesEverything(const Node& node) {
  const Value &data = node.input(0), &indices = node.input(1);
  const int64_t depth = lastSize(indices).value_or(0);
  if (depth == 0 || depth > data.rank().value_or(0)) return false;
  const Dims indexed(data.shape()->begin(), data.shape()->begin() + depth);
  if (!provablyEqual(product(Dims(indices.shape()->begin(), indices.shape()->end() - 1)), product(indexed)))
    return false;
  if (indices.constant() != nullptr) return constantIndicesCount(*indices.constant(), indexed);
  const auto ramp = flatIndices(indices, indexed);
  return ramp && ramp->counts();
}

Outcome countingGatherND(const Node& gather, Patch& patch) {
  const bool plain = read<GatherNdParams>(gather).batchDims == 0 && gather.output().shape();
  return plain && indexesEverything(gather) ? replaceByReshape(gather, patch) : noMatch();
}

/// Constant indices of one entry each pick along the first axis.
Outcome gatherNdIntoGather(const Node& gather, Patch& patch) {
  if (!mayRewriteConstant(gather.input(1)) || lastSize(gather.input(1)) != 1 ||
      read<GatherNdParams>(gather).batchDims != 0)
    return noMatch();
  const Tensor& indices = *gather.constantInput(1);
  const Shape shape(indices.shape().begin(), indices.shape().end() - 1);
  return patch.replace(gather, patch.add(Op::Gather, {&gather.input(0), &patch.constant(indices.reshaped(shape))}));
}

Outcome overwritingScatter(const Node& scatter, Patch& patch) {
  if (!indexesEverything(scatter)) return noMatch();
  if (read<ScatterParams>(scatter).reduction != Op::Identity)
    return miss(scatter, "it covers every element, but keeps what was there");
  const Value* result = shapes::reshapeTo(patch, scatter.input(2), *scatter.input(0).shape());
  return result != nullptr ? patch.replace(scatter, *result) : noMatch();
}

/// The Unsqueeze for the Slice's end usually cancels against the node that made the scalar.
Outcome rangeIntoSlice(const Node& gather, Patch& patch) {
  const Node* range = soleProducer(gather.input(1), Op::Range);
  if (range == nullptr || range->output().type() != ElementType::Int64 || range->input(1).rank() != 0) return noMatch();
  const auto start = range->input(0).facts().ints(), delta = range->input(2).facts().ints();
  const auto axis = tryRead<AxisParams>(gather);
  if (!start || !delta || !axis || start->at(0) < 0 || delta->at(0) < 1 || range->input(1).facts().range.low < 0)
    return noMatch();
  const Value& end = patch.add(Op::Unsqueeze, {&range->input(1)}, AxesParams{{0}});
  return patch.replace(gather, patch.add(Op::Slice, {&gather.input(0), &patch.list(*start), &end,
                                                     &patch.list({axis->axis}), &patch.list(*delta)}));
}

bool allDiffer(Ints labels) {
  std::sort(labels.begin(), labels.end());
  return std::adjacent_find(labels.begin(), labels.end()) == labels.end();
}

bool endsWith(const Ints& labels, const Ints& tail) {
  return tail.size() <= labels.size() && std::equal(tail.rbegin(), tail.rend(), labels.rbegin());
}

/// "…ij,…jk->…ik", where one operand may lack leading batch axes.
bool isMatrixProduct(const Ints& a, const Ints& b, const Ints& output) {
  if (a.size() < 2 || b.size() < 2 || output.size() != std::max(a.size(), b.size())) return false;
  const int64_t inner = a.back();
  Ints all = output;
  all.push_back(inner);
  Ints left = output, right = output;
  left.back() = right[right.size() - 2] = inner;
  return allDiffer(all) && endsWith(left, a) && endsWith(right, b);
}

Outcome lowerEinsum(const Node& einsum, Patch& patch) {
  const auto params = einsum.inputCount() <= 2 ? tryRead<EinsumParams>(einsum) : std::nullopt;
  if (!params) return noMatch();
  const Ints& first = params->inputs[0];
  if (einsum.inputCount() == 1) {
    if (!allDiffer(first) ||
        !std::is_permutation(first.begin(), first.end(), params->output.begin(), params->output.end()))
      return noMatch();
    TransposeParams transpose;
    for (const int64_t label : params->output)
      transpose.perm.push_back(std::find(first.begin(), first.end(), label) - first.begin());
    return patch.replace(einsum, patch.add(Op::Transpose, einsum.inputs(), transpose));
  }
  for (const size_t side : {0, 1}) {
    const Value &a = einsum.input(side), &b = einsum.input(1 - side);
    if (!isMatrixProduct(params->inputs[side], params->inputs[1 - side], params->output)) continue;
    const Dim columns = *a.facts().dim(-1), rows = *b.facts().dim(-2);
    if (!provablyEqual(columns, rows) && !(provablyDifferent(columns, 1) && provablyDifferent(rows, 1))) {
      return miss(einsum, "it may broadcast the summed axis, which a MatMul cannot");
    }
    return patch.replace(einsum, patch.add(Op::MatMul, {&a, &b}));
  }
  return noMatch();
}

}  // namespace
}  // namespace algebra

Pass simplifyIndexingPass() {
  return {
      .name = "simplify-indexing",
      .description = "Turns Gathers and Scatters whose indices only count, and plain Einsums, into simpler operators.",
      .rules = {{"counting-gather", {Op::Gather}, algebra::countingGather},
                {"counting-gather-nd", {Op::GatherND}, algebra::countingGatherND},
                {"gather-nd-into-gather", {Op::GatherND}, algebra::gatherNdIntoGather},
                {"overwriting-scatter", {Op::ScatterND}, algebra::overwritingScatter},
                {"range-into-slice", {Op::Gather}, algebra::rangeIntoSlice},
                {"lower-einsum", {Op::Einsum}, algebra::lowerEinsum}}};
}

}  // namespace onnxfold
