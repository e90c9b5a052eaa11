#include <algorithm>
#include <unordered_set>

#include "core/ops/control_params.h"
#include "passes/simplify/control/splice.h"
#include "passes/simplify/simplify.h"

namespace onnxfold {
namespace {

Outcome inlineTakenBranch(const Node& node, Patch& patch) {
  const std::optional<int64_t> condition = knownScalar(node.input(0));
  if (!condition) return noMatch();
  const auto params = read<BranchParams>(node);
  Splicer splicer(patch);
  ValueMap map;
  return splicer.replace(node,
                         splicer.splice(*sortedCopy(*condition != 0 ? *params.whenTrue : *params.whenFalse), {}, map));
}

/// The outputs with these indices, of a copy.
GraphPtr withOutputs(const Graph& graph, const std::vector<size_t>& kept) {
  GraphPtr copy = sortedCopy(graph);
  Operands outputs;
  for (const size_t index : kept) outputs.push_back(copy->outputs()[index]);
  copy->setOutputs(outputs);
  return copy;
}

/// Replaces the If by one that has only the outputs in use.
Outcome rebuildIf(const Node& node, const Value& condition, const BranchParams& branches, Patch& patch) {
  std::vector<size_t> used;
  for (size_t i = 0; i < node.outputCount(); ++i) {
    if (node.usesOutput(i)) used.push_back(i);
  }
  if (used.empty()) return noMatch();
  NodeDraft draft = patch.draft(Op::If, {&condition});
  BranchParams::write(draft, withOutputs(*branches.whenTrue, used), withOutputs(*branches.whenFalse, used));
  const Node& rebuilt = patch.addNode(std::move(draft));
  for (size_t i = 0; i < used.size(); ++i) patch.rewire(node.output(used[i]), rebuilt.output(i));
  return patch.done();
}

Outcome swapNegatedBranches(const Node& node, Patch& patch) {
  const Node* negation = node.input(0).producerIf(Op::Not);
  if (negation == nullptr || node.input(0).soleUser() != &node) return noMatch();
  const auto params = read<BranchParams>(node);
  return rebuildIf(node, negation->input(0), {params.whenFalse, params.whenTrue}, patch);
}

Outcome dropUnusedBranchOutputs(const Node& node, Patch& patch) {
  for (size_t i = 0; i < node.outputCount(); ++i) {
    if (!node.usesOutput(i)) return rebuildIf(node, node.input(0), read<BranchParams>(node), patch);
  }
  return noMatch();
}

/// Both branches give the same value from outside, or equal constants.
Outcome bypassCommonResult(const Node& node, Patch& patch) {
  const auto params = read<BranchParams>(node);
  for (size_t i = 0; i < node.outputCount(); ++i) {
    const Value &a = throughIdentities(*params.whenTrue->outputs()[i]),
                &b = throughIdentities(*params.whenFalse->outputs()[i]);
    const bool equalConstants = a.constant() != nullptr && b.constant() != nullptr && *a.constant() == *b.constant();
    if (!node.usesOutput(i) || (&a != &b && !equalConstants)) continue;
    patch.rewire(node.output(i), &a == &b ? a : patch.constant(*a.constant()));
    return patch.done();
  }
  return noMatch();
}

/// What of a Loop's body its used outputs need, over any number of trips.
class LoopNeeds {
 public:
  LoopNeeds(const Node& loop, const Graph& body, size_t carried) {
    std::unordered_map<const Value*, const Value*> nextOf;
    for (size_t i = 0; i < carried; ++i) nextOf[body.inputs()[i + 2]] = body.outputs()[i + 1];
    need(body.outputs()[0]);
    for (size_t i = 0; i < loop.outputCount(); ++i) {
      if (loop.usesOutput(i)) need(i < carried ? body.inputs()[i + 2] : body.outputs()[i + 1]);
    }
    for (const Node* node : body.nodes()) {
      if (node->is(Op::Unknown)) need(*node);
    }
    while (!pending_.empty()) {
      const Value* value = pending_.back();
      pending_.pop_back();
      if (nextOf.contains(value)) need(nextOf[value]);
      if (value->producer() != nullptr && value->graph() == &body) need(*value->producer());
    }
  }

  bool includes(const Value* value) const { return values_.contains(value); }
  bool includes(const Node* node) const { return nodes_.contains(node); }

 private:
  void need(const Value* value) {
    if (value != nullptr && values_.insert(value).second) pending_.push_back(value);
  }
  void need(const Node& node) {
    if (!nodes_.insert(&node).second) return;
    for (const Value* input : node.allInputs()) need(input);
  }

  std::unordered_set<const Value*> values_;
  std::unordered_set<const Node*> nodes_;
  Operands pending_;
};

bool staysAsItStarts(const Node& loop, const Graph& body, size_t carried) {
  const Value& next = throughIdentities(*body.outputs()[carried + 1]);
  return &next == body.inputs()[carried + 2] || &next == loop.inputIf(carried + 2);
}

/// A Loop with only the `kept` outputs. Where a carried value goes, the body reads the one that it started from.
Outcome rebuildLoop(const Node& loop, const LoopParams& params, const LoopNeeds& needs, const std::vector<size_t>& kept,
                    Patch& patch) {
  ValueMap map;
  GraphPtr body = cloneGraph(*params.body, map);
  const std::vector<Value*> bodyInputs = body->inputs();
  Operands inputs = {loop.inputIf(0), loop.inputIf(1)}, outputs = {body->outputs()[0]};
  for (const size_t index : kept) {
    if (index < params.carried) inputs.push_back(&loop.input(index + 2));
    outputs.push_back(body->outputs()[index + 1]);
  }
  body->setOutputs(outputs);
  const std::vector<Node*> originals = params.body->nodes(), copies = body->nodes();
  for (size_t i = 0; i < copies.size(); ++i) {
    if (!needs.includes(originals[i])) body->remove(*copies[i]);
  }
  for (size_t i = 0; i < params.carried; ++i) {
    if (std::binary_search(kept.begin(), kept.end(), i)) continue;
    Graph::replaceUses(*bodyInputs[i + 2], loop.input(i + 2));
    body->removeInput(*bodyInputs[i + 2]);
  }
  body->sort();
  NodeDraft draft = patch.draft(Op::Loop, inputs);
  LoopParams::write(draft, std::move(body));
  // Not addNode, which would drop a missing condition from the end of the inputs.
  const Node& rebuilt =
      patch.adopt(Node::create(Op::Loop, draft.opset, inputs, std::move(draft.attributes), kept.size()));
  for (size_t i = 0; i < kept.size(); ++i) patch.rewire(loop.output(kept[i]), rebuilt.output(i));
  return patch.done();
}

Outcome trimLoop(const Node& loop, Patch& patch) {
  const auto params = read<LoopParams>(loop);
  const LoopNeeds needs(loop, *params.body, params.carried);
  std::vector<size_t> kept;
  for (size_t i = 0; i < loop.outputCount(); ++i) {
    if (i < params.carried && staysAsItStarts(loop, *params.body, i)) {
      patch.rewire(loop.output(i), loop.input(i + 2));
    } else if (i < params.carried ? needs.includes(params.body->inputs()[i + 2]) : loop.usesOutput(i)) {
      kept.push_back(i);
    }
  }
  if (kept.size() == loop.outputCount()) return noMatch();
  return kept.empty() ? patch.done() : rebuildLoop(loop, params, needs, kept, patch);
}

/// Where it is known whether an optional holds something: it was just made, or is no optional at all.
Outcome resolveOptional(const Node& node, Patch& patch) {
  const Value* content = node.inputIf(0);
  if (content != nullptr && content->producerIf(Op::Optional) != nullptr) {
    content = content->producer()->inputIf(0);
  } else if (content != nullptr) {
    const bool isPlain = content->facts().isTensor() || content->facts().kind == ValueKind::Sequence;
    if (!isPlain || content->type() == ElementType::Undefined) return noMatch();
  }
  if (node.is(Op::OptionalHasElement)) return patch.replace(node, patch.scalar(ElementType::Bool, content != nullptr));
  return content != nullptr ? patch.replace(node, *content) : noMatch();
}

}  // namespace

Pass simplifyControlFlowPass() {
  return {.name = "simplify-control-flow",
          .description =
              "Inlines an If whose condition is known, and takes unused or unchanging values out of If and Loop.",
          .rules = {{"known-condition", {Op::If}, inlineTakenBranch},
                    {"common-result", {Op::If}, bypassCommonResult},
                    {"negated-condition", {Op::If}, swapNegatedBranches},
                    {"unused-branch-output", {Op::If}, dropUnusedBranchOutputs},
                    {"idle-loop-value", {Op::Loop}, trimLoop},
                    {"known-optional", {Op::OptionalHasElement, Op::OptionalGetElement}, resolveOptional}}};
}

}  // namespace onnxfold
