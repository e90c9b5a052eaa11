#pragma once

#include "tool/driver/verify/counterparts.h"

namespace onnxfold {

/// Which branches of one model the samples have taken, and which sides of its thresholds they have reached.
class Coverage {
 public:
  struct Goal {
    const Node* node = nullptr;
    /// A branch of the node. If null, some element of `value` is to lie above or below `bound`.
    const Graph* branch = nullptr;
    const Value* value = nullptr;
    double bound = 0;
    bool isAbove = false;
    /// How many elements. A goal of several only sharpens one of a single element, and is not reported.
    int64_t count = 1;
    /// It hangs on data, and not just on shapes.
    bool isData = true;
    /// The other model has the same threshold.
    bool hasCounterpart = false;
    bool isReached = false;
    /// Whether a run came to the node, and whether one was made to take this branch.
    bool isVisited = false, isForced = false;
  };

  /// A kink that `other` has too, such as a Relu's, needs no sample to show that they agree on it.
  Coverage(const Model& model, const Model& other);

  bool empty() const { return goals_.empty(); }
  bool watches(const Value& value) const { return byValue_.contains(&value); }
  void observe(const Value& value, const Datum& datum);
  void enter(const Graph& body);
  /// Ends a run. What it reached counts only if the sample does. Gives whether that was anything new.
  bool finishRun(bool counts);

  /// The goals not yet reached, without those inside an unreached branch.
  std::vector<Goal*> openGoals();
  bool isReached(const Graph& branch) const;

 private:
  void addGraph(const Graph& graph, const NodeSet& unmatched, const ValueSet& data);
  void addSides(const Node& node, const Value& value, double bound, Goal pattern);

  std::vector<Goal> goals_;
  std::unordered_multimap<const Value*, size_t> byValue_;
  std::unordered_map<const Graph*, size_t> byBranch_;
  std::vector<size_t> reachedNow_;
};

/// "the else branch of If 'x'", "above 6 at Clip 'y'".
std::string describe(const Coverage::Goal& goal);

}  // namespace onnxfold
