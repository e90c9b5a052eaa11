#pragma once

#include <unordered_map>
#include <unordered_set>

#include "runtime/exec/runner.h"

/// Questions about the tensors that two graphs have in common by name.
namespace onnxfold {

struct SharedTensor {
  const Value* first;
  const Value* second;
};

struct TapChoice {
  /// In the second graph's order.
  std::vector<SharedTensor> tensors;
  /// There is no finer choice to fall back on.
  bool isComplete = true;
};

/// The inner ones. Where they would take more than `mostBytes` on this feed, evenly spread ones among them.
TapChoice chooseSharedTensors(const Model& first, const Model& second, const Feed& feed, double mostBytes);

using ValueSet = std::unordered_set<const Value*>;

/// The values from which only cheap steps lead to a Softmax, an ArgMax or the like, and from there to an output.
/// Those operators' results can be equal though their inputs are not.
ValueSet findMaskedValues(const Graph& graph, const ValueSet& matching);

/// What the nodes between a value and the nearest `border` values before it do to small differences.
struct Roughness {
  /// They round, compare or pick, so that a last digit can flip the result.
  bool jumps = false;
  bool quantizes = false;
};
Roughness roughnessBefore(const Value& value, const ValueSet& border);

/// For each computed value, the coarsest floating type that goes into it, as a `defaultPrecision`.
std::unordered_map<const Value*, double> workingPrecisions(const Graph& graph);

/// A copy in which the readers of each named tensor read a new input instead, called `injectedName`.
Model cutAt(const Model& model, const Strings& names);
std::string injectedName(const std::string& name);

}  // namespace onnxfold
