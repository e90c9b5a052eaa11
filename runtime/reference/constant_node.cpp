#include "runtime/reference/constant_node.h"

#include <algorithm>

#include "core/infer/infer.h"
#include "core/ops/op_info.h"
#include "core/ops/tensor_params.h"
#include "core/tensor/transform.h"
#include "runtime/reference/reference.h"

namespace onnxfold {
namespace {

constexpr size_t kWeightBytes = 16 << 10;
/// Each part may pass over the whole weight, so more than these are cut at once.
constexpr size_t kMaxLazyParts = 64;

/// Whether the node's result depends on nothing that could make it fail once its shapes are checked.
bool cannotFail(const Node& node, const Facts& result) {
  if (hasTrait(node, kDequantizes) || node.is(Op::Concat) || node.is(Op::Slice)) return true;
  return hasTrait(node, kElementwise) && isFloating(result.type);
}

/// The lazy tensor outlives the node, so it keeps a copy in a graph of its own.
Tensor evaluateLazily(const Node& node, std::span<const Datum> inputs, ElementType type, const Shape& shape) {
  auto graph = std::make_shared<Graph>();
  Operands placeholders;
  std::vector<Tensor> sources;
  for (const Datum& input : inputs) {
    placeholders.push_back(input.isNone() ? nullptr : &graph->addInput("", {}));
    sources.push_back(input.tensor);
  }
  Node& copy = graph->add(Node::create(node.op(), node.opset(), placeholders, node.attributes()));
  copy.name = node.label();
  return Tensor::lazy(type, shape, std::move(sources), [graph](std::span<const Tensor> in, std::span<std::byte> out) {
    std::vector<Datum> data;
    for (const Tensor& tensor : in) data.push_back(tensor ? Datum(tensor) : Datum());
    const Tensor result = evaluateNode(*graph->nodes()[0], data, nullptr)[0].tensor;
    if (result.byteSize() != out.size())
      unsupported("internal error: a folded constant has another size than inferred");
    std::copy(result.bytes().begin(), result.bytes().end(), out.begin());
  });
}

std::vector<Datum> lazyParts(const Tensor& whole, const SplitParams& params) {
  const auto sizes = toNumbers(params.sizes);
  if (!sizes || sizes->size() > kMaxLazyParts || bitWidth(whole.type()) < 8) return {};
  std::vector<Datum> parts;
  int64_t start = 0;
  for (const int64_t size : *sizes) {
    parts.emplace_back(sliced(whole, params.axis, start, size));
    start += size;
  }
  return parts;
}

Tensor asLazyTensor(const Node& node, std::span<const Datum> inputs, const OpView& view, const Facts& result) {
  const auto shape = result.staticShape();
  if (!shape || bitWidth(result.type) == 0) return {};
  if (hasTrait(node, kReshaping)) return inputs[0].tensor.reshaped(*shape);
  if (node.is(Op::Transpose) && bitWidth(result.type) >= 8)
    return transposed(inputs[0].tensor, read<TransposeParams>(view).perm);
  return cannotFail(node, result) ? evaluateLazily(node, inputs, result.type, *shape) : Tensor();
}

/// One for each output, or none.
std::vector<Datum> asLazyTensors(const Node& node, std::span<const Datum> inputs) {
  if (node.outputCount() != 1 && !node.is(Op::Split)) return {};
  std::vector<Facts> facts;
  for (const Datum& input : inputs) {
    if (input.isSequence() || (input.isTensor() && input.tensor.type() == ElementType::String)) return {};
    facts.push_back(input.isTensor() ? Facts::of(input.tensor) : Facts());
  }
  const OpView view(node, facts);
  const Facts first = inferNode(view, nullptr)[0];
  if (node.is(Op::Split)) return lazyParts(inputs[0].tensor, read<SplitParams>(view));
  if (Tensor result = asLazyTensor(node, inputs, view, first)) return {std::move(result)};
  return {};
}

}  // namespace

std::vector<Datum> computeConstantNode(const Node& node, std::span<const Datum> inputs) {
  const auto isWeight = [](const Datum& input) { return input.isTensor() && input.tensor.byteSize() > kWeightBytes; };
  if (std::any_of(inputs.begin(), inputs.end(), isWeight)) {
    if (std::vector<Datum> results = asLazyTensors(node, inputs); !results.empty()) return results;
  }
  std::vector<Datum> inMemory(inputs.begin(), inputs.end());
  for (Datum& input : inMemory) input.tensor = input.tensor.materialized();
  return evaluateNode(node, inMemory, nullptr);
}

}  // namespace onnxfold
