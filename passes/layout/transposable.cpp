#include "passes/layout/transposable.h"

#include "core/tensor/transform.h"

namespace onnxfold::layout {
namespace {

using namespace match;

/// A constant, or one that is stored quantized with one scale.
bool isWeight(const Value& value) {
  if (!isDequantize(value.producer())) return mayRewriteConstant(value) && bitWidth(value.type()) >= 8;
  const Node& dequantize = *value.producer();
  const auto params = tryRead<QuantizeParams>(dequantize);
  return value.soleUser() != nullptr && params && !params->axis && dequantize.constantInput(0) != nullptr &&
         isWeight(dequantize.input(0));
}

const Value& transposeWeight(Patch& patch, const Value& weight, const Ints& perm) {
  if (const Node* dequantize = weight.constant() == nullptr ? weight.producer() : nullptr) {
    return patch.addLike(*dequantize, dequantize->inputsWith(0, transposeWeight(patch, dequantize->input(0), perm)))
        .output();
  }
  Shape shape = weight.constant()->shape();
  shape.insert(shape.begin(), perm.size() - shape.size(), 1);
  return patch.constant(transposed(weight.constant()->reshaped(shape), perm));
}

}  // namespace

std::optional<Transposable> Transposable::of(const Node& node) {
  if (!node.hasInput(0) || node.outputCount() == 0 || !node.input(0).rank() || !node.output().rank()) return {};
  std::optional<AxisUse> axes = AxisUse::of(node);
  if (!axes) return {};
  Transposable result{&node, *node.output().rank() + std::ssize(axes->dropped), *std::move(axes)};
  if (result.rank < 2) return {};
  for (const size_t index : result.axes.inputs) {
    const Value& input = node.input(index);
    if (isWeight(input) && input.rank() <= result.rank) {
      result.weightInputs.push_back(index);
    } else if (input.constant() == nullptr && input.rank() == result.rank) {
      result.dataInputs.push_back(index);
    } else {
      return {};
    }
  }
  return result;
}

const Node& Transposable::addTransposed(Patch& patch, Operands inputs, const Ints& perm) const {
  for (const size_t index : weightInputs) inputs[index] = &transposeWeight(patch, node->input(index), perm);
  // Kernels add in another order along another axis.
  if (hasTrait(*node, kReduction) && !hasTrait(*node, kExact)) patch.changesRoundingOf(node->output());
  NodeDraft draft{node->op(), node->opset(), std::move(inputs), node->attributes(), {}, node->outputCount()};
  const auto reorder = [&](const Value& list, const Ints& order) -> const Value& {
    return patch.add(Op::Gather, {&list, &patch.list(order)}, AxisParams{0});
  };
  if (axes.permute) axes.permute(draft, perm, reorder);
  return patch.addNode(std::move(draft));
}

}  // namespace onnxfold::layout
