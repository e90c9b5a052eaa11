#include "passes/targets/limits.h"

#include <algorithm>
#include <unordered_set>

#include "core/base/text.h"

namespace onnxfold {
namespace {

bool lists(const Strings& list, std::string_view item) { return std::ranges::find(list, item) != list.end(); }

void checkValue(const Limits& limits, const Value& value, const Node* node, std::vector<Limits::Violation>& found) {
  const std::string place = node == nullptr ? cat(" at the input ", quote(value.name())) : "";
  if (!limits.types.empty() && value.type() != ElementType::Undefined && !lists(limits.types, typeName(value.type())))
    found.push_back({Limits::Kind::Types, node, cat(typeName(value.type()), " is not allowed", place)});
  if (limits.maxRank && value.rank() > *limits.maxRank)
    found.push_back({Limits::Kind::Rank, node, cat("rank ", *value.rank(), " is above ", *limits.maxRank, place)});
}

/// Finds the nodes at which the contents of an input start to decide a size.
void checkInnerSizes(const Graph& graph, std::unordered_set<const Value*>& data,
                     std::vector<Limits::Violation>& found) {
  data.insert(graph.inputs().begin(), graph.inputs().end());
  const auto isData = [&](const Value* value) { return data.contains(value); };
  const auto isStatic = [](const Value* value) { return value->facts().staticShape().has_value(); };
  for (const Node* node : graph.nodes()) {
    for (const Graph* subgraph : node->subgraphs()) checkInnerSizes(*subgraph, data, found);
    const Operands inputs = node->allInputs();
    if (node->is(Op::Shape) || node->is(Op::Size) || std::ranges::none_of(inputs, isData)) continue;
    const bool selects = node->is(Op::NonZero) || node->is(Op::NonMaxSuppression) || node->is(Op::Unique);
    // The first of several inputs gives only its shape, as that of a Reshape or a Slice does.
    const bool firstDecides = inputs.size() == 1 || node->is(Op::Range) || node->hasSubgraphs();
    const bool decides = firstDecides || std::any_of(inputs.begin() + 1, inputs.end(), isData);
    bool isFound = false;
    for (size_t i = 0; i < node->outputCount(); ++i) {
      const Value& output = node->output(i);
      data.insert(&output);
      isFound = isFound || (output.isUsed() && output.facts().isTensor() && output.rank() && !isStatic(&output));
    }
    if (isFound && (selects || (decides && std::ranges::all_of(inputs, isStatic))))
      found.push_back({Limits::Kind::StaticShapes, node, "the size of its result depends on the data"});
  }
}

}  // namespace

bool Limits::has(Kind kind) const {
  switch (kind) {
    case Kind::Ops: return !ops.empty() || !deniedOps.empty();
    case Kind::Domains: return !domains.empty();
    case Kind::Types: return !types.empty();
    case Kind::Rank: return maxRank.has_value();
    case Kind::Opset: return minOpset || maxOpset;
    default: return staticShapes;
  }
}

Limits Limits::overriddenBy(const Limits& flags) const {
  Limits all = *this;
  if (!flags.ops.empty()) all.ops = flags.ops;
  if (!flags.deniedOps.empty()) all.deniedOps = flags.deniedOps;
  if (!flags.domains.empty()) all.domains = flags.domains;
  if (flags.minOpset) all.minOpset = flags.minOpset;
  if (flags.maxOpset) all.maxOpset = flags.maxOpset;
  if (flags.maxRank) all.maxRank = flags.maxRank;
  all.staticShapes = all.staticShapes || flags.staticShapes;
  return all;
}

int Limits::nearestOpset(int opset) const {
  return std::min(std::max(opset, minOpset.value_or(0)), maxOpset.value_or(INT32_MAX));
}

std::vector<Limits::Violation> Limits::violations(const Node& node) const {
  std::vector<Violation> found;
  const std::string_view domain = isStandardDomain(node.domain()) ? "ai.onnx" : node.domain();
  const auto isIn = [&](const Strings& list) {
    return !list.empty() && (lists(list, node.type()) || lists(list, cat(domain, "::", node.type())));
  };
  if ((!ops.empty() && !node.is(Op::Constant) && !isIn(ops)) || isIn(deniedOps))
    found.push_back({Kind::Ops, &node, cat(node.type(), " is not allowed")});
  if (!domains.empty() && !lists(domains, domain))
    found.push_back({Kind::Domains, &node, cat("the domain ", quote(domain), " is not allowed")});
  // Constants are left out: a list of axes is int64 for every target.
  for (size_t i = 0; i < node.outputCount() && !node.is(Op::Constant); ++i)
    checkValue(*this, node.output(i), &node, found);
  return found;
}

std::vector<Limits::Violation> Limits::violations(const Model& model) const {
  std::vector<Violation> found;
  if (const int opset = model.opset(), wanted = nearestOpset(opset); wanted != opset)
    found.push_back({Kind::Opset, nullptr, cat("opset ", opset, " is ", opset < wanted ? "below " : "above ", wanted)});
  const auto checkStatic = [&](std::string_view role, const Value& value) {
    const Facts& declared = value.declaration ? value.declaration->facts : value.facts();
    if (staticShapes && !value.facts().staticShape() && !declared.staticShape())
      found.push_back(
          {Kind::StaticShapes, nullptr, cat("the ", role, ' ', quote(value.name()), " is ", describe(declared))});
  };
  for (const Value* input : model.graph->inputs()) {
    checkStatic("input", *input);
    if (input->initializer() == nullptr) checkValue(*this, *input, nullptr, found);
  }
  for (const Value* output : model.graph->outputs()) checkStatic("output", *output);
  if (std::unordered_set<const Value*> data; staticShapes) checkInnerSizes(*model.graph, data, found);
  const auto checkNodes = [&](const Graph& graph) {
    for (const Node* node : allNodes(graph)) {
      if (model.findFunction(*node) == nullptr) std::ranges::move(violations(*node), std::back_inserter(found));
    }
  };
  checkNodes(*model.graph);
  for (const Function& function : model.functions) checkNodes(*function.body);
  return found;
}

}  // namespace onnxfold
