#include "passes/lower/lower.h"

#include <algorithm>
#include <map>

#include "core/ir/versions.h"
#include "passes/engine/pins.h"
#include "passes/lower/legalizer.h"
#include "passes/lower/respell.h"
#include "passes/simplify/control/splice.h"

namespace onnxfold::lower {
namespace {

constexpr std::string_view kConvert = "convert-opset", kLower = "lower";

bool isOfOtherOpset(const Node& node, const Model& model) {
  return isStandardDomain(node.domain()) && node.opset() != model.opset() && model.findFunction(node) == nullptr;
}

/// A function has an opset of its own, and hides its nodes from the rules.
Outcome inlineCall(const Node& node, Patch& patch) {
  if (patch.model().findFunction(node) == nullptr) return noMatch();
  Splicer splicer(patch, true);
  const Operands outputs = splicer.expand(node, node.inputs());
  for (size_t i = 0; i < node.outputCount(); ++i) patch.rewire(node.output(i), *outputs[i]);
  return patch.done();
}

Outcome legalize(const Limits& limits, const Node& node, Patch& patch) {
  if (patch.model().findFunction(node) != nullptr) return inlineCall(node, patch);
  Legalizer legalizer(patch, limits);
  if (legalizer.refusalOf(node).empty()) return noMatch();
  // Such a node has come out of a function.
  if (isOfOtherOpset(node, patch.model()) && readsTheSame(node, patch.opset(), *patch.options().schemas)) {
    const_cast<Node&>(node).setOpset(patch.opset());
    return legalize(limits, node, patch);
  }
  const Operands outputs = legalizer.replacementFor(node, !isNamedIn(patch.options().keep, node));
  for (size_t i = 0; i < node.outputCount(); ++i) {
    if (i < outputs.size() && outputs[i] != nullptr) {
      patch.rewire(node.output(i), *outputs[i]);
    } else if (node.usesOutput(i)) {
      return miss(node, cat("nothing can stand in for its output ", i));
    }
  }
  return patch.done();
}

int64_t irVersionFor(const Facts& facts) {
  using enum ElementType;
  constexpr std::pair<ElementType, int64_t> kFirstTypes[] = {
      {Float6E2M3, 14}, {UInt2, 13}, {Float8E8M0, 12}, {Float4E2M1, 11}, {UInt4, 10}, {Float8E4M3FN, 9}, {BFloat16, 4}};
  const auto* newest = std::ranges::find_if(kFirstTypes, [&](const auto& entry) { return facts.type >= entry.first; });
  const int64_t ofKind = facts.isTensor()                    ? 3
                         : facts.kind == ValueKind::Sequence ? 6
                         : facts.kind == ValueKind::Other    ? 3
                                                             : 8;
  return std::max(ofKind, newest != std::end(kFirstTypes) ? newest->second : 3);
}

}  // namespace

void adoptOpset(Model& model, const RewriteOptions& options) {
  const int from = model.opset(), to = options.target.accepts.nearestOpset(from);
  if (to < kOldestWrittenOpset || std::max(from, to) > kNewestOpset)
    unsupported("cannot convert from opset ", from, " to ", to, ": onnxfold writes opsets ", kOldestWrittenOpset,
                " to ", kNewestOpset);
  for (OpsetImport& entry : model.opsets) entry.version = isStandardDomain(entry.domain) ? to : entry.version;
  for (Node* node : allNodes(*model.graph)) {
    if (isOfOtherOpset(*node, model) && readsTheSame(*node, to, *options.schemas)) node->setOpset(to);
  }
}

void settleIrVersion(Model& model) {
  // Below IR 4 the initializers would become inputs.
  int64_t version = model.irVersion < 4 && model.opset() < 9 ? model.irVersion : onnxfold::irVersionFor(model.opset());
  if (!model.functions.empty()) version = std::max(version, model.irVersion);
  for (const Graph* graph : allGraphs(*model.graph)) {
    for (const std::vector<Value*>& values : {graph->inputs(), graph->outputs(), graph->initializers()}) {
      for (const Value* value : values) version = std::max(version, irVersionFor(value->facts()));
    }
  }
  model.irVersion = version;
}

Pass convertOpsetPass() {
  return {.name = kConvert,
          .description =
              "Rewrites each node for the opset that --opset or the target asks for, and decomposes what that lacks.",
          .phase = Phase::Convert,
          .rules = {{kConvert, {}, std::bind_front(legalize, Limits()), true}}};
}

Pass lowerPass() {
  const auto rule = [](const Node& node, Patch& patch) { return legalize(patch.target().accepts, node, patch); };
  return {.name = kLower,
          .description = "Decomposes nodes whose operator, type or rank the target refuses.",
          .phase = Phase::Lower,
          .rules = {{kLower, {}, rule, true}}};
}

std::vector<Limits::Violation> findMisfits(const Model& model, const Limits& limits, const Journal& journal) {
  std::vector<Limits::Violation> found = limits.violations(model);
  for (const Node* node : allNodes(*model.graph)) {
    const bool wasConverted = std::ranges::count(journal.passes, kConvert, &PassCount::name) > 0;
    if (wasConverted && isOfOtherOpset(*node, model))
      found.push_back({Limits::Kind::Opset, node, cat("it cannot be converted to opset ", model.opset())});
  }
  std::map<std::string_view, std::string_view> reasons;
  for (const NearMiss& miss : journal.nearMisses) {
    if (miss.pass == kConvert || miss.pass == kLower) reasons[miss.node] = miss.reason;
  }
  for (Limits::Violation& each : found) {
    if (each.node != nullptr && reasons.contains(each.node->label())) each.message = reasons[each.node->label()];
  }
  return found;
}

}  // namespace onnxfold::lower
