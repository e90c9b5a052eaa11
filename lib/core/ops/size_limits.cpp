#include "core/ops/size_limits.h"

#include <algorithm>

#include "core/sym/analysis.h"

namespace onnxfold {
namespace {

constexpr int64_t kLongestSide = (int64_t{1} << 21) - 1, kLongestAxis = (int64_t{1} << 31) - 1;

/// A value that a rewrite is about to add has no graph yet, but those that it is computed from do.
const Graph* mainGraphOf(const Value* value) {
  while (value->graph() == nullptr && value->producer() != nullptr) {
    const Operands inputs = value->producer()->inputs();
    const auto computed =
        std::ranges::find_if(inputs, [](const Value* input) { return input != nullptr && !input->constant(); });
    if (computed == inputs.end()) return nullptr;
    value = *computed;
  }
  const Graph* graph = value->graph();
  while (graph != nullptr && graph->owner() != nullptr) graph = graph->owner()->graph();
  return graph;
}

/// A signal that is laid out as [N, 1, 1, length] is no image.
bool isImageSide(const Dim& symbol, const Graph& graph) {
  return std::ranges::any_of(graph.inputs(), [&](const Value* input) {
    if (input->rank() < 4) return false;
    const Dims& shape = *input->shape();
    return std::count(shape.begin() + 1, shape.end(), Dim(1)) + 2 < std::ssize(shape) &&
           std::count(shape.begin(), shape.end(), symbol) > 0;
  });
}

}  // namespace

double largestMagnitude(const Dim& size, const Value& near) {
  const Graph* graph = size.isConstant() ? nullptr : mainGraphOf(&near);
  Dim bounded = size;
  for (const Dim& symbol : symbolsIn(size)) {
    const bool isSide = graph != nullptr && isImageSide(symbol, *graph);
    bounded = substitute(bounded, symbol, min(symbol, isSide ? kLongestSide : kLongestAxis));
  }
  const Bounds bounds = boundsOf(bounded);
  return std::max(-bounds.low, bounds.high);
}

bool scalesExactly(const Dim& size, int64_t factor, const Value& near) {
  // A power of two costs no digits.
  while (factor != 0 && factor % 2 == 0) factor /= 2;
  return largestMagnitude(size * factor, near) <= 0x1p24;
}

}  // namespace onnxfold
