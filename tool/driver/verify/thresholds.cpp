#include "tool/driver/verify/thresholds.h"

#include <algorithm>
#include <cmath>

#include "core/ops/nn_params.h"
#include "core/ops/params_support.h"
#include "core/tensor/convert.h"
#include "tool/driver/run/input_domain.h"

namespace onnxfold {
namespace {

constexpr size_t kMaxValuesFollowed = 256;
/// Far enough from a threshold that no rounding crosses it.
constexpr double kBeside = 1.0 / 256;

/// A value, and how to get from one of its numbers back to the graph input's.
struct Trail {
  const Value* value;
  std::function<double(double)> toInput;
  bool isExact;
};

/// From a number of the node's output to that of its input `index`. Null if the node is no simple step.
std::function<double(double)> inverseOf(const Node& node, size_t index) {
  if (node.is(Op::Neg)) return std::negate();
  if (node.is(Op::Sigmoid)) return [](double y) { return std::log(y / (1 - y)); };
  if (node.is(Op::Tanh)) return [](double y) { return std::atanh(y); };
  if (node.is(Op::Exp)) return [](double y) { return std::log(y); };
  const std::optional<double> other = node.inputCount() == 2 ? constantAt(node, 1 - index) : std::nullopt;
  if (!other) return nullptr;
  const double c = *other;
  switch (node.op()) {
    case Op::Add: return [c](double y) { return y - c; };
    case Op::Sub: return [c, index](double y) { return index == 0 ? y + c : c - y; };
    case Op::Mul: return [c](double y) { return y / c; };
    case Op::Div: return [c, index](double y) { return index == 0 ? y * c : c / y; };
    default: return nullptr;
  }
}

bool keepsSomeValues(const Node& node, size_t index) {
  const bool picks = node.is(Op::Abs) || node.is(Op::Relu) || node.is(Op::Clip) || node.is(Op::ReduceMax) ||
                     node.is(Op::ReduceMin) || node.is(Op::MaxPool) || node.is(Op::GlobalMaxPool);
  return passesValuesOn(node, index) || (picks && index == 0);
}

void addBoundaryValues(const Trail& trail, const Node& node, double threshold, bool isWhole,
                       std::vector<double>& boundaryValues) {
  const double at = trail.toInput(threshold);
  if (isWhole)
    return void(boundaryValues.insert(boundaryValues.end(), {std::round(at), std::round(at) + 1, std::round(at) - 1}));
  // Ordinary samples lie on both sides of a kink near 0.
  if (!isComparison(node) && std::abs(at) < 0.5) return;
  const double step = at != 0 ? std::abs(at) * kBeside : kBeside;
  boundaryValues.insert(boundaryValues.end(), {at + step, at - step});
  if (isComparison(node) && trail.isExact) boundaryValues.push_back(at);
  // Just beyond a kink, its two sides differ only slightly.
  if (!isComparison(node)) boundaryValues.push_back(2 * at);
}

}  // namespace

bool isComparison(const Node& node) { return hasTrait(node, kComparison); }

bool selects(const Node& node) {
  return node.is(Op::NonMaxSuppression) || node.is(Op::NonZero) || node.is(Op::Compress);
}

std::optional<double> constantAt(const Node& node, size_t index) {
  if (!node.hasInput(index)) return std::nullopt;
  const Value& input = node.input(index);
  const Node* cast = input.producerIf(Op::Cast) != nullptr ? input.producer() : input.producerIf(Op::CastLike);
  const std::optional<double> number = (cast != nullptr ? cast->input(0) : input).facts().scalar();
  if (cast == nullptr || !number) return number;
  return isFloating(input.type()) || isInteger(input.type()) ? std::optional(roundTo(input.type(), *number))
                                                             : std::nullopt;
}

Thresholds thresholdsOf(const Node& node) {
  Thresholds thresholds{node.op(), 0};
  if (node.graph()->hasRefusedNode || !node.hasInput(0)) return {};
  if ((isComparison(node) || node.is(Op::Min) || node.is(Op::Max)) && node.inputCount() == 2) {
    thresholds.input = constantAt(node, 0) ? 1 : 0;
    if (const auto other = constantAt(node, 1 - *thresholds.input)) thresholds.values = {*other};
  } else if (node.is(Op::NonMaxSuppression)) {
    if (const auto score = constantAt(node, 4)) thresholds = {node.op(), 1, {*score}};
  } else if (node.is(Op::PRelu)) {
    thresholds.values = {0};
  } else if (node.is(Op::Clip) && node.inputCount() > 1) {
    thresholds.values = {constantAt(node, 1).value_or(INFINITY), constantAt(node, 2).value_or(INFINITY)};
  } else if (const auto fused =
                 node.is(Op::FusedConv) || node.is(Op::FusedGemm) ? readFusedActivation(node) : std::nullopt) {
    thresholds = {fused->op, std::nullopt, kinksOf(*fused)};
  } else if (const auto activation = node.is(Op::Unknown) ? std::nullopt : tryRead<ActivationParams>(node)) {
    thresholds.values = kinksOf(*activation);
  }
  // A bound near the type's end stands for none.
  std::erase_if(thresholds.values, [&](double value) {
    const ElementType type = node.input(thresholds.input.value_or(0)).type();
    return !(std::abs(value) < 1e15) || (isFloating(type) && std::abs(value) > highestValue(type) / 2);
  });
  return thresholds;
}

std::vector<double> boundaryValuesOf(const Value& input) {
  const ElementType type = input.type();
  const InputDomain domain = findInputDomain(input);
  if (!input.facts().isTensor() || !(isFloating(type) || isInteger(type)) || domain.isMask || domain.isLength ||
      domain.isPosition)
    return {};
  std::vector<double> boundaryValues;
  std::vector<Trail> trails = {{&input, [](double x) { return x; }, true}};
  for (size_t next = 0; next < std::min(trails.size(), kMaxValuesFollowed); ++next) {
    const Trail trail = trails[next];
    for (const Use& use : trail.value->uses()) {
      if (use.node == nullptr || use.node->outputCount() == 0) continue;
      const Node& node = *use.node;
      if (const Thresholds thresholds = thresholdsOf(node); thresholds.input == use.index) {
        for (const double value : thresholds.values)
          addBoundaryValues(trail, node, value, isInteger(type), boundaryValues);
      }
      if (keepsSomeValues(node, use.index)) {
        trails.push_back({&node.output(), trail.toInput, trail.isExact});
      } else if (auto inverse = inverseOf(node, use.index)) {
        trails.push_back(
            {&node.output(), [inverse, back = trail.toInput](double y) { return back(inverse(y)); }, false});
      }
    }
  }
  const double low = domain.tableSize ? 0 : lowestValue(type);
  const double high = domain.tableSize ? static_cast<double>(*domain.tableSize - 1) : highestValue(type);
  std::erase_if(boundaryValues, [&](double value) { return !(value >= low && value <= high); });
  return boundaryValues;
}

}  // namespace onnxfold
