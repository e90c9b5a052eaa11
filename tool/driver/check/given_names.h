#pragma once

#include <set>

#include "tool/driver/check/check.h"

/// The inputs, outputs and operators that the options name.
namespace onnxfold {

/// The NAME of an --input NAME=FILE; empty for its other forms.
std::string inputNameOf(const std::string& argument);
/// Drops the settings that name no input or output of the graph.
void keepOwnSettings(VerifyOptions& options, const Graph& graph);

/// Finds misspelt names, which would otherwise turn a gate or a setting off.
class KnownNames {
 public:
  void add(const Model& model);
  /// A model that did not load may have any name.
  void addUnreadable() { isComplete_ = false; }
  /// Throws BadInput for a name that fits no model. Gives warnings for shared names that look misspelt.
  std::vector<std::string> review(const CheckOptions& options) const;

 private:
  std::set<std::string> inputs_, outputs_, operators_;
  bool isComplete_ = true;
};

}  // namespace onnxfold
