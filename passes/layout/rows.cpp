#include <algorithm>

#include "core/base/checked.h"
#include "core/tensor/transform.h"
#include "passes/layout/layout.h"
#include "passes/match/permutation.h"

/// Shifted windows roll an image with Gathers and cut it up with Reshapes and a Transpose. None of them looks
/// inside the last axis, so all together only pick rows.
namespace onnxfold {
namespace layout {
namespace {

using namespace match;

/// The shape without its last axis.
Shape rowsOf(const Value& value) {
  Shape shape = *value.facts().staticShape();
  shape.pop_back();
  return shape;
}

bool movesWholeRows(const Node& node, const Patch& patch) {
  constexpr int64_t kShortestRow = 8;
  if (!node.is(Op::Gather) && !node.is(Op::Transpose) && !hasTrait(node, kReshaping)) return false;
  const Value& input = node.input(0);
  for (const Value* value : {&input, &node.output()}) {
    if (!value->facts().staticShape() || lastSize(*value) < kShortestRow) return false;
    const int64_t rows = elementCount(rowsOf(*value));
    if (rows == 0 || storageBytes(ElementType::Int64, rows) > patch.options().maxGrowthBytes) return false;
  }
  if (node.is(Op::Gather)) return node.constantInput(1) != nullptr && read<AxisParams>(node).axis < *input.rank() - 1;
  return node.is(Op::Transpose) ? permOf(&node)->back() == *input.rank() - 1
                                : lastSize(input) == lastSize(node.output());
}

/// The node's work on a tensor that has one number in the place of each row.
Tensor moveRowNumbers(const Node& node, const Tensor& numbers) {
  if (std::optional<Ints> perm = permOf(&node)) {
    perm->pop_back();
    return transposed(numbers, *perm);
  }
  if (!node.is(Op::Gather)) return numbers.reshaped(rowsOf(node.output()));
  const int64_t axis = read<AxisParams>(node).axis, size = numbers.dim(axis),
                inner = denseStrides(numbers.shape())[axis];
  const Ints source = numbers.toInts(), picks = node.constantInput(1)->toInts();
  Ints result;
  for (auto block = source.begin(); block != source.end(); block += size * inner) {
    for (const int64_t pick : picks) {
      require(pick >= -size && pick < size, "the index ", pick, " is out of range");
      const auto first = block + (pick < 0 ? pick + size : pick) * inner;
      result.insert(result.end(), first, first + inner);
    }
  }
  return Tensor::of(rowsOf(node.output()), result);
}

Outcome mergeRowMoves(const Node& root, Patch& patch) {
  constexpr size_t kLongestChain = 8;
  std::vector<const Node*> chain;
  for (const Node* node = &root; node != nullptr && chain.size() < kLongestChain && movesWholeRows(*node, patch);) {
    chain.insert(chain.begin(), node);
    node = node->input(0).soleUser() != nullptr ? node->input(0).producer() : nullptr;
  }
  // Without a Gather, runtimes can do it all with strides.
  const auto isGather = [](const Node* node) { return node->is(Op::Gather); };
  if (chain.size() < 3 || std::none_of(chain.begin(), chain.end(), isGather) ||
      !opsetHas(patch, Op::Reshape, Feature::ComputedParams))
    return noMatch();
  const Value& source = chain.front()->input(0);
  const int64_t rows = elementCount(rowsOf(source));
  Tensor numbers = Tensor::of(rowsOf(source), identityPerm(rows));
  for (const Node* node : chain) numbers = moveRowNumbers(*node, numbers);
  const Value& table = addReshape(patch, source, {rows, *lastSize(source)});
  return patch.replace(root, patch.add(Op::Gather, {&table, &patch.constant(numbers)}, AxisParams{0}));
}

}  // namespace
}  // namespace layout

Pass mergeRowMovesPass() {
  return {.name = "merge-row-moves",
          .description = "Makes one Gather of Gathers, Reshapes and Transposes that keep the last axis whole.",
          .phase = Phase::Target,
          .rules = {{"row-moves", {Op::Gather, Op::Transpose, Op::Reshape}, layout::mergeRowMoves}}};
}

}  // namespace onnxfold
