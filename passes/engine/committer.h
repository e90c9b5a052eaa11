#pragma once

#include <optional>
#include <string>

#include "passes/engine/discontinuities.h"
#include "passes/engine/growth.h"
#include "passes/engine/namer.h"
#include "passes/engine/patch.h"
#include "passes/engine/pins.h"
#include "passes/engine/worklist.h"

namespace onnxfold {

/// The only code that edits a graph during rewriting.
class Committer {
 public:
  /// `touched` gets every node that a rule should look at again.
  Committer(Model& model, const RewriteOptions& options, Worklist& touched);

  /// Looks at the whole graph anew. Commits keep that view safe, but not exact.
  void survey();
  /// What the patch comes to; nothing if it would change nothing.
  std::optional<Change> resolve(Patch& patch) const;
  /// Why the change must not be made; empty if it may, and then it must be.
  std::string objection(const Patch& patch, const Change& change, bool limitsGrowth);
  /// The part of that which holds for a required rewrite too.
  static std::string contradiction(const Change& change);
  void commit(Patch& patch, Change& change);
  void removeUnusedConstants();

 private:
  bool isDead(const Node& node, bool wasReplaced) const;
  const Value* carrierOfOutput(Patch& patch, const Value& old, const Value& now,
                               std::unordered_set<const Value*>& taken) const;
  void attach(Patch& patch, Change& change);
  void rewire(const Change::Rewire& rewire, bool isHeir, Worklist& stale);
  void removeDead(std::vector<const Node*> suspects, Change& change);
  void refreshFacts(Worklist& stale);

  Model& model_;
  const RewriteOptions& options_;
  Worklist& touched_;
  Namer namer_;
  Pins pins_;
  GrowthBudget growth_;
  DiscontinuityInputs discontinuityInputs_;
  /// A rule may rebuild an operator that the model has, whatever the target.
  std::vector<bool> presentOps_;
};

}  // namespace onnxfold
