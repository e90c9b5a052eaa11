#pragma once

#include "core/ir/model.h"

namespace onnxfold {

/// What a target accepts. A list that is empty accepts all.
struct Limits {
  enum class Kind { Ops, Domains, Types, Rank, Opset, StaticShapes };
  struct Violation {
    Kind kind;
    /// Null where the model as a whole is at fault.
    const Node* node;
    std::string message;
  };

  /// Types and ranks are those of the facts. A call of a local function is judged by the nodes of its body.
  std::vector<Violation> violations(const Model& model) const;
  std::vector<Violation> violations(const Node& node) const;
  /// Whether there is such a limit at all.
  bool has(Kind kind) const;
  bool restrictsNodes() const { return has(Kind::Ops) || has(Kind::Domains) || has(Kind::Types) || has(Kind::Rank); }
  /// With those that `flags` has in the place of its own.
  Limits overriddenBy(const Limits& flags) const;
  int nearestOpset(int opset) const;

  /// Operators are spelled "Type" or "domain::Type".
  Strings ops, deniedOps, domains, types;
  std::optional<int> minOpset, maxOpset, maxRank;
  bool staticShapes = false;
};

}  // namespace onnxfold
