#pragma once

#include <string>
#include <vector>

namespace onnxfold {

/// A node as it was when a rewrite removed or added it.
struct NodeRecord {
  std::string op, name;
  /// Value names; constants are left out.
  std::vector<std::string> inputs, outputs;
};

struct RewriteRecord {
  std::string pass, rule;
  /// The rule and its root's first output: the same in each replay from the original.
  std::string key;
  std::vector<NodeRecord> removed, added;
  bool isRequired = false;
  /// What the operators alone do not tell, such as "Concat axis: 1 -> 3".
  std::vector<std::string> details;
};

/// A rewrite that almost applied.
struct NearMiss {
  std::string pass, rule, op, node, reason;
};

struct PassCount {
  std::string name;
  size_t rewrites = 0;
  double ms = 0;
};

struct Journal {
  /// Adds the passes, rewrites and near misses of another run.
  void append(const Journal& more);

  /// Every pass that ran, in order.
  std::vector<PassCount> passes;
  size_t rewriteCount = 0;
  /// These two are filled only with RewriteOptions::explain, but for the near misses of required phases.
  std::vector<RewriteRecord> rewrites;
  std::vector<NearMiss> nearMisses;
};

}  // namespace onnxfold
