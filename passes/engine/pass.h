#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "passes/engine/patch.h"

namespace onnxfold {

/// A rule is tried again when its root is new, or when something changes at one of the root's inputs or outputs:
/// producer, users or facts. Changes further away are seen by the next iteration over the graph.
/// A rule must not scan the uses of a value that may be widely shared. Sibling rewrites are graph rules.
struct Rule {
  std::string_view name;
  /// Empty: every operator, Op::Unknown too.
  std::vector<Op> roots;
  /// It may hold state: each run of the engine has a copy of its own.
  std::function<Outcome(const Node& root, Patch& patch)> apply;
  /// It reads no operator's inputs or attributes, so it may also work in a graph that has a refused node.
  bool takesInvalidNodes = false;
};

/// Lets a graph rule emit patches. Removed nodes stay readable until that rule returns: see Node::isRemoved.
class Rewriter {
 public:
  virtual ~Rewriter() = default;
  virtual const Model& model() const = 0;
  virtual const RewriteOptions& options() const = 0;
  /// Runs `fill` on a fresh patch and commits it. False if it did not patch, or the engine refused.
  virtual bool attempt(std::string_view rule, const Node& root, const std::function<Outcome(Patch&)>& fill) = 0;
};

/// Passes that run together. The stages are made of these.
enum class Phase { Simplify, Layout, Convert, Fuse, Speed, Target, Quantize, Lower };

struct Pass {
  bool serves(const Target& target) const { return !needs || target.prefers(*needs); }
  /// Whether it runs where no flag names it.
  bool isUsualFor(const Target& target) const {
    return serves(target) && (target.passes.contains(name) ? target.passes.find(name)->second : byDefault);
  }

  std::string_view name;
  /// One sentence, for `onnxfold passes` and the docs.
  std::string_view description;
  Phase phase = Phase::Simplify;
  std::optional<Form> needs;
  bool byDefault = true;
  /// Holds for each of its rewrites: see Patch::changesRounding.
  bool changesRounding = false;
  /// It writes an equal form, which may be faster or slower, so that --measure tries it both ways. All of Phase::Speed
  /// do.
  bool isChoice = false;
  std::vector<Rule> rules;
  /// Called for each graph and subgraph, sorted, once the phase's rules have nothing left to do. May be null.
  std::function<void(const Graph& graph, Rewriter& rewriter)> graphRule;
};

/// Without these the result would not fit its target. They run whatever passes are asked for, and past --stop-after.
inline bool isRequired(Phase phase) { return phase == Phase::Convert || phase == Phase::Lower; }
inline bool isChoice(const Pass& pass) { return pass.isChoice || pass.phase == Phase::Speed; }

}  // namespace onnxfold
