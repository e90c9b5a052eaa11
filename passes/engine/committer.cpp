#include "passes/engine/committer.h"

#include <algorithm>
#include <unordered_map>

#include "core/infer/infer.h"
#include "core/ops/op_info.h"
#include "core/ops/quantization.h"

namespace onnxfold {
namespace {

/// A node with very many inputs would be inferred once for each; the next iteration does it once.
bool isCheapToRefresh(const Node* node) { return node != nullptr && node->inputCount() <= 64; }

/// Rules see a const graph; this class is what owns it.
template <class T>
T& edit(const T& part) {
  return const_cast<T&>(part);
}

bool isDequantized(const Value* value) { return value != nullptr && isDequantize(value->producer()); }

/// A runtime turns DequantizeLinear, operator, QuantizeLinear into one integer kernel only while they are adjacent.
bool breaksQuantizedGroup(const Change::Rewire& rewire) {
  const Node* reader = rewire.old->soleUser();
  const Node* before = rewire.old->producer();
  const Node* after = rewire.now->producer();
  if (reader == nullptr || before == nullptr || after == nullptr || !Change::isNew(*rewire.now)) return false;
  if (!isQuantize(reader)) return false;
  return isDequantized(before->inputIf(0)) && !isDequantized(rewire.now) && !isDequantized(after->inputIf(0));
}

/// An operator that we do not know may be there for its effect.
bool mayHaveEffect(const Node& node, const Model& model) {
  const auto isForeign = [&](const Node* each) {
    return each->is(Op::Unknown) && model.findFunction(*each) == nullptr;
  };
  for (const Graph* subgraph : node.subgraphs()) {
    const std::vector<Node*> inner = allNodes(*subgraph);
    if (std::any_of(inner.begin(), inner.end(), isForeign)) return true;
  }
  return isForeign(&node);
}

/// Only casts, quantizers and optionals take 6-bit floats: not even Identity, Constant or Shape does.
bool misusesSixBits(const Node& node) {
  using enum Op;
  constexpr Op kTakers[] = {Cast,   QuantizeLinear, DequantizeLinear, Optional, OptionalGetElement, OptionalHasElement,
                            Unknown};
  Operands values = node.inputs();
  for (size_t i = 0; i < node.outputCount(); ++i) values.push_back(&node.output(i));
  const auto hasSixBits = [](const Value* value) { return value != nullptr && bitWidth(value->type()) == 6; };
  return std::ranges::any_of(values, hasSixBits) && std::ranges::count(kTakers, node.op()) == 0;
}

/// A node that the target does not accept may only take the place of one like it, or be copied out of a body.
std::string newViolation(const Limits& limits, const Node& node, const Change& change) {
  const std::vector<Limits::Violation> found = limits.violations(node);
  if (found.empty() || change.root->hasSubgraphs() || change.root->is(Op::Unknown)) return "";
  // Lowering writes a wide tensor with Reshape alone, and no rule may undo that.
  const bool isOtherReshaping = hasTrait(node, kReshaping) && !node.is(Op::Reshape);
  std::set<std::string> old;
  for (const Value* orphan : change.orphans()) {
    if (orphan->producer() == nullptr) continue;
    for (const Limits::Violation& violation : limits.violations(*orphan->producer())) {
      if (violation.kind != Limits::Kind::Rank || !isOtherReshaping) old.insert(violation.message);
    }
  }
  const auto fresh =
      std::ranges::find_if(found, [&](const Limits::Violation& each) { return !old.contains(each.message); });
  return fresh != found.end() ? "for the target, " + fresh->message : "";
}

const Node& addConstantNode(Patch& patch, const Tensor& value) {
  NodeDraft draft = patch.draft(Op::Constant, {});
  draft.attributes.setTensor("value", value);
  return patch.addNode(std::move(draft));
}

}  // namespace

Committer::Committer(Model& model, const RewriteOptions& options, Worklist& touched)
    : model_(model),
      options_(options),
      touched_(touched),
      namer_(*model.graph),
      pins_(*model.graph, options.keep),
      growth_(model, options.maxGrowthBytes),
      presentOps_(static_cast<size_t>(Op::Count)) {
  const auto note = [&](const Graph& graph) {
    for (const Node* node : allNodes(graph)) presentOps_[static_cast<size_t>(node->op())] = true;
  };
  note(*model.graph);
  for (const Function& function : model.functions) note(*function.body);
}

void Committer::survey() {
  growth_.recount();
  discontinuityInputs_.scan(model_);
}

bool Committer::isDead(const Node& node, bool wasReplaced) const {
  if (node.isRemoved()) return false;
  for (size_t i = 0; i < node.outputCount(); ++i) {
    if (node.output(i).isUsed() || pins_.holds(node.output(i))) return false;
  }
  return wasReplaced || !mayHaveEffect(node, model_);
}

/// A graph output needs a node's result of its own in that graph. Null where it is best left as it is.
const Value* Committer::carrierOfOutput(Patch& patch, const Value& old, const Value& now,
                                        std::unordered_set<const Value*>& taken) const {
  const Node* producer = old.producer();
  if (now.constant() != nullptr) {
    if (old.constant() != nullptr) return nullptr;
    if (opsetHas(patch, Op::Constant, Feature::AllTypes) || isFloating(now.type()))
      return &addConstantNode(patch, *now.constant()).output();
    const bool isCopy = producer != nullptr && producer->is(Op::Identity) && producer->constantInput(0) != nullptr;
    return isCopy ? nullptr : &patch.add(Op::Identity, {&now});
  }
  const bool isOwn = Change::isNew(now) || (now.graph() == old.graph() && !now.isGraphOutput() && !pins_.holds(now));
  // A random node is seeded by its result's name, so it cannot take over the output's.
  if (now.producer() != nullptr && isOwn && (Change::isNew(now) || !hasTrait(*now.producer(), kRandom)) &&
      taken.insert(&now).second)
    return &now;
  const bool gainsNothing = producer == nullptr || (producer->is(Op::Identity) && producer->inputIf(0) == &now);
  const Feature needed = now.facts().kind == ValueKind::Sequence ? Feature::Sequences : Feature::Optionals;
  const bool passesIt = now.facts().isTensor() || opsetHas(patch, Op::Identity, needed);
  return gainsNothing || !passesIt ? nullptr : &patch.add(Op::Identity, {&now});
}

std::optional<Change> Committer::resolve(Patch& patch) const {
  Change change{&patch.root_};
  std::unordered_map<const Value*, const Value*> replacement(patch.rewires_.begin(), patch.rewires_.end());
  std::unordered_set<const Value*> taken, needed;
  for (auto [old, now] : patch.rewires_) {
    for (size_t hops = replacement.size(); hops > 0 && replacement.contains(now); --hops) now = replacement[now];
    if (old == now) continue;
    const Value* carrier = old->isGraphOutput() ? carrierOfOutput(patch, *old, *now, taken) : now;
    if (carrier == nullptr && old->uses().size() > 1 && old->constant() == nullptr) {
      const auto readsIt = [](const Use& use) { return use.node != nullptr; };
      if (std::any_of(old->uses().begin(), old->uses().end(), readsIt)) change.rewires.push_back({old, now, true});
    } else if (carrier != nullptr) {
      change.rewires.push_back({old, carrier});
    }
  }
  const auto isUsed = [](const Change::Rewire& rewire) { return rewire.old->isUsed(); };
  if (std::none_of(change.rewires.begin(), change.rewires.end(), isUsed)) {
    return patch.rewires_.empty() && isDead(patch.root_, false) ? std::optional(change) : std::nullopt;
  }
  for (const Change::Rewire& rewire : change.rewires) {
    if (isUsed(rewire)) needed.insert(rewire.now);
  }
  // Backwards, since a node is made after those that it reads.
  for (auto at = patch.nodes_.rbegin(); at != patch.nodes_.rend(); ++at) {
    Node& node = **at;
    bool live = node.is(Op::Unknown);
    for (size_t i = 0; i < node.outputCount(); ++i) live = live || needed.contains(&node.output(i));
    if (!live) continue;
    change.added.push_back(&node);
    for (size_t i = 0; i < node.inputCount(); ++i) {
      const auto replaced = replacement.find(node.inputIf(i));
      needed.insert(node.inputIf(i));
      if (replaced != replacement.end()) needed.insert(replaced->second);
    }
    for (const Value* captured : node.captures()) needed.insert(captured);
  }
  std::reverse(change.added.begin(), change.added.end());
  for (const auto& constant : patch.constants_) {
    if (needed.contains(constant.get())) change.constants.push_back(constant.get());
  }
  std::erase_if(change.rewires, [&](const Change::Rewire& rewire) { return !needed.contains(rewire.now); });
  return change;
}

std::string Committer::contradiction(const Change& change) {
  for (const Change::Rewire& rewire : change.rewires) {
    if (contradict(rewire.old->facts(), rewire.now->facts()))
      return cat("the result would be ", describe(rewire.now->facts()), ", not ", describe(rewire.old->facts()));
  }
  return "";
}

std::string Committer::objection(const Patch& patch, const Change& change, bool limitsGrowth) {
  if (std::string reason = contradiction(change); !reason.empty()) return reason;
  for (const Node* node : change.added) {
    if (misusesSixBits(*node)) return cat(node->type(), " takes no 6-bit floats");
    const bool isKnownToFit = presentOps_[static_cast<size_t>(node->op())] && node->opset() >= firstOpset(node->op());
    if (!isKnownToFit && !patch.allows(node->op())) return patch.refusalOf(node->op());
    if (std::string reason = newViolation(options_.target.accepts, *node, change); !reason.empty()) return reason;
  }
  Operands rounded = patch.rounded_;
  for (const Change::Rewire& rewire : change.rewires) {
    if (breaksQuantizedGroup(rewire)) return "it would break a Quantize/DequantizeLinear group";
    if (patch.changesRounding_) rounded.push_back(rewire.old);
  }
  if (std::ranges::any_of(rounded, [&](const Value* value) { return discontinuityInputs_.contains(*value); }))
    return "another rounding could change a Floor, a Cast or a comparison after it";
  if (const Value* kept = pins_.brokenBy(change)) return cat(quote(kept->name()), " is to be kept");
  return !limitsGrowth || growth_.take(change) ? "" : "the new constants together would be over the limit on growth";
}

void Committer::attach(Patch& patch, Change& change) {
  Graph& graph = *change.root->graph();
  auto nextConstant = change.constants.begin();
  for (auto& constant : patch.constants_) {
    if (nextConstant == change.constants.end() || *nextConstant != constant.get()) continue;
    // Below IR 4 an initializer is listed as an input, and a subgraph's inputs are fixed.
    const bool isGlobal = model_.irVersion < 4 || std::ranges::count(patch.hoisted_, constant.get()) > 0;
    (isGlobal ? *model_.graph : graph).add(std::move(constant));
    ++nextConstant;
  }
  auto nextNode = change.added.begin();
  for (auto& node : patch.nodes_) {
    if (nextNode == change.added.end() || *nextNode != node.get()) continue;
    node->position = change.root->position;
    if (!node->is(Op::Unknown)) model_.importOpset(node->domain(), node->opset());
    for (size_t i = 0; i < node->inputCount(); ++i) {
      if (node->hasInput(i)) touched_.push(node->input(i).producer());
    }
    const bool isHoisted = node->outputCount() > 0 && std::ranges::count(patch.hoisted_, &node->output()) > 0;
    Graph& home = isHoisted ? *node->input(0).graph() : graph;
    touched_.push(&home.add(std::move(node)));
    ++nextNode;
  }
  // The subgraphs of those left over are in the use lists of values that stay.
  while (!patch.nodes_.empty()) patch.nodes_.pop_back();
}

void Committer::rewire(const Change::Rewire& rewire, bool isHeir, Worklist& stale) {
  Value& old = edit(*rewire.old);
  Value& now = edit(*rewire.now);
  Facts merged = old.facts();
  const bool gained = refine(merged, now.facts()) || now.constant() != nullptr;
  if (isHeir) {
    now.setName(old.name());
    now.declaration = old.declaration;
    // The facts further on are in terms of the old value's symbols.
    if (now.constant() == nullptr && old.constant() == nullptr) now.facts() = std::move(merged);
  }
  for (size_t i = old.uses().size(); i-- > 0;) {
    const Use use = old.uses()[i];
    if (use.node == nullptr) {
      if (!rewire.leavesOutput) use.graph->setOutput(use.index, now);
      continue;
    }
    use.node->setInput(use.index, &now);
    touched_.push(use.node);
    if (gained && isCheapToRefresh(use.node)) stale.push(use.node);
  }
  touched_.push(now.producer());
}

void Committer::removeDead(std::vector<const Node*> suspects, Change& change) {
  while (!suspects.empty()) {
    const Node* node = suspects.back();
    suspects.pop_back();
    if (node == nullptr || !isDead(*node, node == change.root)) continue;
    const Operands read = node->allInputs();
    node->graph()->remove(edit(*node));
    change.removed.push_back(node);
    for (const Value* value : read) {
      touched_.push(value->producer());
      if (value->uses().size() == 1) touched_.push(value->uses()[0].node);
      if (!value->isUsed()) suspects.push_back(value->producer());
    }
  }
}

void Committer::refreshFacts(Worklist& stale) {
  // Facts that are not refreshed are still true, so past this budget the walk only checks the nodes that it has queued.
  for (int budget = 256; const Node* node = stale.pop(); --budget) {
    std::vector<Facts> facts;
    try {
      if (!node->hasSubgraphs()) facts = inferNode(*node, options_.schemas);
    } catch (const Error&) {
      node->graph()->hasRefusedNode = true;
    }
    for (size_t i = 0; i < facts.size() && budget > 0; ++i) {
      Value& output = edit(node->output(i));
      if (!refine(output.facts(), facts[i])) continue;
      for (const Use& use : output.uses()) {
        touched_.push(use.node);
        if (isCheapToRefresh(use.node)) stale.push(use.node);
      }
    }
  }
}

void Committer::commit(Patch& patch, Change& change) {
  std::unordered_set<const Value*> heirs;
  std::vector<bool> isHeir(change.rewires.size());
  for (const bool outputs : {true, false}) {
    for (size_t i = 0; i < change.rewires.size(); ++i) {
      const auto& [old, now, leavesOutput] = change.rewires[i];
      if (leavesOutput || old->isGraphOutput() != outputs || old->name().empty()) continue;
      isHeir[i] = (outputs || Change::isNew(*now)) && heirs.insert(now).second;
    }
  }
  attach(patch, change);
  Worklist stale;
  std::vector<const Node*> suspects;
  if (change.rewires.empty()) suspects.push_back(change.root);
  for (size_t i = 0; i < change.rewires.size(); ++i) {
    rewire(change.rewires[i], isHeir[i], stale);
    pins_.handOver(*change.rewires[i].old, *change.rewires[i].now);
    suspects.push_back(change.rewires[i].old->producer());
  }
  for (const Node* node : change.added) discontinuityInputs_.add(*node, model_);
  for (const Change::Rewire& each : change.rewires) {
    if (discontinuityInputs_.contains(*each.old)) discontinuityInputs_.add(*each.now);
  }
  removeDead(std::move(suspects), change);
  namer_.name(change, heirs);
  for (size_t i = 0; i < change.rewires.size(); ++i) {
    const Value& old = *change.rewires[i].old;
    if (isHeir[i] && old.producer() != nullptr && !old.producer()->isRemoved()) namer_.rename(edit(old));
  }
  refreshFacts(stale);
}

void Committer::removeUnusedConstants() {
  for (Graph* graph : allGraphs(*model_.graph)) {
    for (Value* value : graph->initializers()) {
      if (!value->isUsed() && !value->isGraphInput() && !pins_.holds(*value)) graph->removeInitializer(*value);
    }
  }
}

}  // namespace onnxfold
