#include <algorithm>

#include "core/sym/analysis.h"
#include "passes/match/reshaping.h"
#include "passes/simplify/simplify.h"

namespace onnxfold {
namespace algebra {
namespace {

using namespace match;

template <class Params>
const Value* withOtherKeepDims(const Node& reduction, Patch& patch) {
  auto params = tryRead<Params>(reduction);
  if (!params) return nullptr;
  params->keepDims = !params->keepDims;
  return &patch.add(reduction.op(), {&reduction.input(0)}, *params);
}

Outcome reshapeIntoKeepDims(const Node& reduction, Patch& patch) {
  const Node* reshaping = reduction.output().soleUser();
  if (!shapes::isReshaping(reshaping) || &reshaping->input(0) != &reduction.output()) return noMatch();
  const bool finds = reduction.is(Op::ArgMax) || reduction.is(Op::ArgMin);
  const Value* other =
      finds ? withOtherKeepDims<ArgParams>(reduction, patch) : withOtherKeepDims<ReduceParams>(reduction, patch);
  return other != nullptr && sameShape(other->facts(), reshaping->output().facts()) ? patch.replace(*reshaping, *other)
                                                                                    : noMatch();
}

Outcome mergeReductions(const Node& outer, Patch& patch) {
  const Node* inner = soleProducer(outer.input(0), outer.op());
  if (inner == nullptr) return noMatch();
  auto both = tryRead<ReduceParams>(*inner);
  const auto second = tryRead<ReduceParams>(outer);
  if (!both || !second) return noMatch();
  // An axis that only the first one keeps must be one that the second one drops.
  if (both->keepDims != second->keepDims && (!both->keepDims || !std::ranges::includes(second->axes, both->axes)))
    return noMatch();
  if (both->axes.empty() || second->axes.empty()) return noMatch();
  if ((outer.is(Op::ReduceMean) || outer.is(Op::ReduceL2)) && !isFloating(outer.output().type()))
    return miss(outer, "each mean or length of integers is cut to a whole number");
  if (!hasTrait(outer, kExact)) patch.changesRounding();
  const Ints first = both->axes;
  for (int64_t axis : second->axes) {
    for (const int64_t gone : first) axis += !both->keepDims && gone <= axis ? 1 : 0;
    if (std::find(first.begin(), first.end(), axis) == first.end()) both->axes.push_back(axis);
  }
  std::sort(both->axes.begin(), both->axes.end());
  both->keepDims = second->keepDims;
  return patch.replace(outer, *both, {&inner->input(0)});
}

/// Whether the value is a layer's result with its bias. Exp makes equal what lies within 1e-7, which is no more than
/// the rounding of such scores, but all that there is of numbers near 0.
bool holdsScores(const Value* value) {
  constexpr int kMaxMoves = 4;
  for (int step = 0; step < kMaxMoves && value->producer() != nullptr; ++step) {
    const Node& node = *value->producer();
    if (node.is(Op::Gemm) || node.is(Op::Conv) || node.is(Op::ConvTranspose)) return node.hasInput(2);
    if (node.is(Op::Add)) return node.input(0).producerIf(Op::MatMul) || node.input(1).producerIf(Op::MatMul);
    if (!hasTrait(node, kMovesData) && !node.is(Op::Resize)) break;
    value = &node.input(0);
  }
  return false;
}

/// Why a rising function could still change which element is found; empty if it cannot. Nothing for other nodes.
std::optional<std::string_view> reasonToKeep(const Node& function, const Node& search, int64_t axis) {
  constexpr double kLargestExponent = 80;
  const Range& range = function.input(0).facts().range;
  switch (function.op()) {
    case Op::Softmax:
    case Op::LogSoftmax: {
      const auto params = tryRead<SoftmaxParams>(function);
      if (!params || params->axis != axis) return "it normalizes along another axis";
      return function.is(Op::Softmax) && search.is(Op::ArgMin) ? "the smallest values may all become 0" : "";
    }
    case Op::Log:
    case Op::Sqrt: return range.low >= 0 ? "" : "its input may be negative";
    case Op::Exp:
      return range.low >= -kLargestExponent && range.high <= kLargestExponent
                 ? ""
                 : "it may overflow, and then makes different values equal";
    case Op::Sigmoid:
    case Op::Tanh: return "it saturates, and then makes different values equal";
    default: return std::nullopt;
  }
}

Outcome skipRisingFunction(const Node& search, Patch& patch) {
  const Node* function = search.input(0).producer();
  const auto params = tryRead<ArgParams>(search);
  if (function == nullptr || !params || function->inputCount() != 1 || search.input(0).soleUser() == nullptr)
    return noMatch();
  const auto reason = reasonToKeep(*function, search, params->axis);
  if (!reason) return noMatch();
  if (!reason->empty()) return miss(*function, std::string(*reason));
  if (!function->is(Op::Log) && !function->is(Op::Sqrt) && !holdsScores(&function->input(0)))
    return miss(*function, "it makes numbers near 0 equal");
  if (bitWidth(search.input(0).type()) < 32)
    return miss(*function, "in its narrow type it makes different values equal");
  return patch.replace(search, patch.addLike(search, {&function->input(0)}));
}

}  // namespace
}  // namespace algebra

Pass mergeReductionsPass() {
  using enum Op;
  std::vector<Op> reducing = opsWith(kReduction);
  reducing.insert(reducing.end(), {ArgMax, ArgMin});
  return {.name = "merge-reductions",
          .description =
              "Merges reductions with each other and with Squeeze or Unsqueeze, and skips the Softmax between a layer "
              "and ArgMax.",
          .rules = {{"reshape-into-keepdims", reducing, algebra::reshapeIntoKeepDims},
                    {"reduction-chain",
                     {ReduceSum, ReduceMean, ReduceMax, ReduceMin, ReduceProd, ReduceL1, ReduceL2},
                     algebra::mergeReductions},
                    {"rising-before-search", {ArgMax, ArgMin}, algebra::skipRisingFunction}}};
}

}  // namespace onnxfold
