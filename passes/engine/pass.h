#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "passes/engine/patch.h"

namespace onnxfold {

/// A rule is tried again when its root is new, or when something changes at one of the root's inputs or outputs:
/// producer, users or facts. Changes further away are seen by the next sweep; sweeps repeat until nothing changes.
/// A rule must not scan the uses of a value that may be widely shared. Sibling rewrites are sweeps.
struct Rule {
  std::string_view name;
  /// Empty: every operator, Op::Unknown too.
  std::vector<Op> roots;
  Outcome (*apply)(const Node& root, Patch& patch);
  /// It reads no operator's inputs or attributes, so it may also work in a graph that has a refused node.
  bool takesInvalidNodes = false;
};

/// Lets a whole-graph pass emit patches. Removed nodes stay readable until the sweep ends: see Node::isRemoved.
class Rewriter {
 public:
  virtual ~Rewriter() = default;
  virtual const Model& model() const = 0;
  virtual const RewriteOptions& options() const = 0;
  /// Runs `fill` on a fresh patch and commits it. False if it did not patch, or the engine refused.
  virtual bool attempt(std::string_view rule, const Node& root, const std::function<Outcome(Patch&)>& fill) = 0;
};

/// Each runs until it changes nothing, with the Simplify rules active beside it. All repeat until none does.
enum class Phase { Simplify, Layout, Fuse, Target };

enum TargetSet : unsigned {
  kForStandard = 1,
  kForOnnxRuntime = 2,
  kForConservative = 4,
  kForAllTargets = 7,
};

/// Every rewrite must lower a measure: nodes, then Transposes, then the distance from a normal form.
struct Pass {
  std::string_view name;
  /// One sentence, for `onnxfold passes` and the docs.
  std::string_view description;
  Phase phase = Phase::Simplify;
  unsigned targets = kForAllTargets;
  bool byDefault = true;
  /// Holds for each of its rewrites: see Patch::changesRounding.
  bool changesRounding = false;
  std::vector<Rule> rules;
  /// Called for each graph and subgraph, sorted, once the phase's rules have nothing left to do. May be null.
  void (*sweep)(const Graph& graph, Rewriter& rewriter) = nullptr;
};

}  // namespace onnxfold
