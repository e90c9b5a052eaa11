#include <algorithm>
#include <numeric>

#include "passes/engine/pins.h"
#include "passes/layout/layout.h"
#include "passes/layout/region.h"
#include "passes/layout/transposes.h"

/// The nodes that Transposes can sink through fall into connected groups. Each group is weighed for a few perms, whole
/// and in part, so an iteration takes time linear in the graph.
namespace onnxfold {
namespace layout {
namespace {

using namespace match;
using Members = std::vector<const Transposable*>;

std::vector<Transposable> transposableNodes(const std::vector<Node*>& nodes, const RewriteOptions& options) {
  std::vector<Transposable> result;
  for (const Node* node : nodes) {
    try {
      std::optional<Transposable> transposable =
          isNamedIn(options.keep, *node) ? std::nullopt : Transposable::of(*node);
      if (transposable) result.push_back(*std::move(transposable));
    } catch (const Error&) {
      continue;  // An invalid node, in a branch that is never taken.
    }
  }
  return result;
}

/// Two nodes are in one group if they write or read the same value. Groups and members keep the graph's order.
std::vector<Members> connectedGroups(const std::vector<Transposable>& nodes) {
  std::vector<size_t> parent(nodes.size());
  std::iota(parent.begin(), parent.end(), 0);
  const auto find = [&](size_t at) {
    while (parent[at] != at) at = parent[at] = parent[parent[at]];
    return at;
  };
  std::unordered_map<const Value*, size_t> firstToTouch;
  const auto touch = [&](size_t index, const Value& value) {
    const size_t a = find(index), b = find(firstToTouch.try_emplace(&value, index).first->second);
    parent[std::max(a, b)] = std::min(a, b);
  };
  for (size_t index = 0; index < nodes.size(); ++index) {
    const Transposable& member = nodes[index];
    for (const size_t input : member.dataInputs) touch(index, member.node->input(input));
    if (!member.axes.dropped.empty()) continue;
    for (size_t i = 0; i < member.node->outputCount(); ++i) touch(index, member.node->output(i));
  }
  std::vector<Members> groups(nodes.size());
  for (size_t index = 0; index < nodes.size(); ++index) groups[find(index)].push_back(&nodes[index]);
  std::erase_if(groups, [](const Members& group) { return group.empty(); });
  return groups;
}

/// The first few perms that would cancel a Transpose at the group's border.
std::vector<Ints> promisingPerms(const Members& group) {
  constexpr size_t kMaxPerms = 4;
  std::vector<Ints> perms;
  const auto note = [&](const Ints& perm) {
    if (perms.size() < kMaxPerms && std::find(perms.begin(), perms.end(), perm) == perms.end()) perms.push_back(perm);
  };
  for (const Transposable* member : group) {
    for (const size_t index : member->dataInputs) {
      if (const std::optional<Ints> perm = permOf(member->node->input(index).producer())) note(inverse(*perm));
    }
    for (size_t i = 0; i < member->node->outputCount(); ++i) {
      for (const Use& use : member->node->output(i).uses()) {
        if (const std::optional<Ints> perm = permOf(use.node)) note(*perm);
      }
    }
  }
  return perms;
}

/// The members that read nothing but each other and Transposes that the perm cancels.
Members fedByTransposes(const Members& group, const Ints& perm) {
  const Ints cancelled = inverse(perm);
  Members result;
  std::unordered_set<const Node*> taken;
  for (const Transposable* member : group) {
    const auto isFed = [&](size_t index) {
      const Node* producer = member->node->input(index).producer();
      return taken.contains(producer) || permOf(producer) == cancelled;
    };
    if (!std::all_of(member->dataInputs.begin(), member->dataInputs.end(), isFed)) continue;
    result.push_back(member);
    taken.insert(member->node);
  }
  return result;
}

/// The members from which a path leads to where the perm cancels.
Members leadingToTransposes(const Members& group, const Ints& perm) {
  Members result;
  std::unordered_set<const Node*> taken;
  for (auto member = group.rbegin(); member != group.rend(); ++member) {
    const Node& node = *(*member)->node;
    const auto leadsOn = [&](const Use& use) { return taken.contains(use.node) || permOf(use.node) == perm; };
    bool leads = isIdentity((*member)->outputPerm(perm));
    for (size_t i = 0; i < node.outputCount(); ++i) {
      leads = leads || std::any_of(node.output(i).uses().begin(), node.output(i).uses().end(), leadsOn);
    }
    if (!leads) continue;
    result.push_back(*member);
    taken.insert(&node);
  }
  std::reverse(result.begin(), result.end());
  return result;
}

Outcome transposeBestRegion(const Members& group, Patch& patch) {
  std::optional<Region> best;
  for (const Ints& perm : promisingPerms(group)) {
    Members whole = group;
    std::erase_if(whole,
                  [&](const Transposable* member) { return member->node->isRemoved() || !member->allows(perm); });
    const Members fed = fedByTransposes(whole, perm);
    for (const Members& members : {leadingToTransposes(fed, perm), fed, leadingToTransposes(whole, perm), whole}) {
      if (members.empty()) continue;
      Region region(members, perm);
      if (region.cost() < (best ? best->cost() : 0)) best = std::move(region);
    }
  }
  return best ? best->transpose(patch) : noMatch();
}

Outcome transposeAsReshape(const Node& transpose, Patch& patch) {
  const std::optional<Ints> perm = permOf(&transpose);
  const std::optional<Ints> target = perm ? asReshape(transpose.input(0), *perm) : std::nullopt;
  if (!target || !opsetHas(patch, Op::Reshape, Feature::ComputedParams)) return noMatch();
  return patch.replace(transpose, addReshape(patch, transpose.input(0), *target));
}

void pushTransposes(const Graph& graph, Rewriter& rewriter) {
  const std::vector<Node*> nodes = graph.nodes();
  const auto isTranspose = [](const Node* node) { return node->is(Op::Transpose); };
  if (graph.owner() == nullptr && std::none_of(nodes.begin(), nodes.end(), isTranspose)) return;
  const std::vector<Transposable> transposable = transposableNodes(nodes, rewriter.options());
  bool changed = false;
  for (const Members& group : connectedGroups(transposable)) {
    changed |= rewriter.attempt("turn-region", *group.front()->node,
                                [&](Patch& patch) { return transposeBestRegion(group, patch); });
  }
  // A Reshape hides from its partner that it was a Transpose, so this waits until no more cancel.
  if (changed) return;
  for (const Node* node : nodes) {
    if (!isTranspose(node)) continue;
    rewriter.attempt("transpose-as-reshape", *node, [&](Patch& patch) { return transposeAsReshape(*node, patch); });
  }
}

}  // namespace
}  // namespace layout

Pass pushTransposesPass() {
  return {.name = "push-transposes",
          .description = "Sinks Transposes, such as between NHWC and NCHW, until they cancel or land in a weight.",
          .phase = Phase::Layout,
          .graphRule = layout::pushTransposes};
}

}  // namespace onnxfold
