#include <algorithm>

#include "core/ops/control_params.h"
#include "core/ops/tensor_params.h"
#include "passes/simplify/control/splice.h"
#include "passes/simplify/simplify.h"

namespace onnxfold {
namespace {

constexpr int64_t kMaxTrips = 16, kMaxNodes = 128;

bool isKnownTrue(const Value& condition) { return knownScalar(condition).value_or(0) != 0; }

/// How often the body runs, if that is known.
std::optional<int64_t> tripCount(const Node& loop, const Graph& body) {
  const std::optional<int64_t> limit = loop.hasInput(0) ? knownScalar(loop.input(0)) : std::nullopt;
  const std::optional<int64_t> starts = loop.hasInput(1) ? knownScalar(loop.input(1)) : 1;
  if (starts == 0 || (limit && *limit <= 0)) return 0;
  if (!starts || !limit) return std::nullopt;
  const Value& again = throughIdentities(*body.outputs()[0]);
  return *limit == 1 || &again == body.inputs()[1] || isKnownTrue(again) ? limit : std::nullopt;
}

Outcome skipLoop(const Node& loop, size_t carried, Patch& patch) {
  for (size_t i = 0; i < loop.outputCount(); ++i) {
    if (i < carried) {
      patch.rewire(loop.output(i), loop.input(i + 2));
    } else if (loop.usesOutput(i)) {
      return miss(loop, "it never runs, which leaves the shape of its stacked output open");
    }
  }
  return patch.done();
}

const Value& stackSlices(Operands slices, Patch& patch) {
  for (const Value*& slice : slices) slice = &patch.add(Op::Unsqueeze, {slice}, AxesParams{{0}});
  return slices.size() == 1 ? *slices[0] : patch.add(Op::Concat, slices, AxisParams{0});
}

/// Each copy of an inner Loop or call would have a budget of its own, so it must go first and show the body's true
/// size. The exception is an innermost Loop that counts to the outer one's trip number, and so cannot go first.
bool couldMultiply(const Node& inner, const Graph& body, const Model& model) {
  const auto expands = [&](const Node* node) { return node->is(Op::Loop) || model.findFunction(*node) != nullptr; };
  if (!inner.is(Op::Loop) || !inner.hasInput(0) || &throughIdentities(inner.input(0)) != body.inputs()[0])
    return expands(&inner);
  return std::ranges::any_of(inner.subgraphs(),
                             [&](const Graph* own) { return std::ranges::any_of(allNodes(*own), expands); });
}

Outcome unrollLoop(const Node& loop, Patch& patch) {
  const auto params = read<LoopParams>(loop);
  const std::optional<int64_t> trips = tripCount(loop, *params.body);
  if (!trips) return noMatch();
  if (*trips == 0) return skipLoop(loop, params.carried, patch);
  const std::vector<Node*> inner = allNodes(*params.body);
  if (*trips > kMaxTrips || (*trips - 1) * std::ssize(inner) > kMaxNodes) {
    return miss(loop, cat(*trips, " copies of its body would be too many nodes"));
  }
  const auto mustGoFirst = [&](const Node* node) { return couldMultiply(*node, *params.body, patch.model()); };
  if (*trips > 1 && std::ranges::any_of(inner, mustGoFirst))
    return miss(loop, "its body holds another Loop, or a call");
  const std::unique_ptr<Graph> body = sortedCopy(*params.body);
  Splicer splicer(patch);
  ValueMap map;
  Operands state = loop.inputs();
  state.resize(params.carried + 2);
  state[1] = &patch.constant(params.counterInput(1, ElementType::Bool, 1));
  std::vector<Operands> stacked(loop.outputCount() - params.carried);
  for (int64_t trip = 0; trip < *trips; ++trip) {
    state[0] = &patch.constant(params.counterInput(0, ElementType::Int64, trip));
    const Operands results = splicer.splice(*body, state, map);
    std::copy_n(results.begin() + 1, params.carried, state.begin() + 2);
    for (size_t i = 0; i < stacked.size(); ++i) stacked[i].push_back(results[params.carried + 1 + i]);
  }
  state.erase(state.begin(), state.begin() + 2);
  for (const Operands& slices : stacked) state.push_back(&stackSlices(slices, patch));
  return splicer.replace(loop, state);
}

}  // namespace

Pass unrollLoopsPass() {
  return {.name = "unroll-loops",
          .description = "Replaces a short Loop with a known number of trips by copies of its body.",
          .rules = {{"short-loop", {Op::Loop}, unrollLoop}}};
}

}  // namespace onnxfold
