#pragma once

#include <map>

#include "core/ir/model.h"
#include "tool/driver/verify/dataflow.h"

/// What two models have in common, and where they differ, as their nodes show without a run.
namespace onnxfold {

using NodeSet = std::unordered_set<const Node*>;

/// For each If of `model`, that of `other` with the same result or condition, or at the same place among as many.
std::unordered_map<const Node*, const Node*> matchIfs(const Model& model, const Model& other);
/// The nodes with a threshold that the other model has no counterpart for.
NodeSet unmatchedThresholds(const Model& model, const Model& other);
/// Nodes of `second` that make a tensor from the same one as in `first`, by the same operator, but at other thresholds.
/// They differ for certain, if only an input leads between the two.
std::vector<const Node*> movedThresholds(const Model& first, const Model& second);
/// The lengths at which only one of the models cuts or compares a dynamic size, in ascending order.
Ints unmatchedLengths(const Model& first, const Model& second);

/// Whether the two values come from the same inputs and constants through the same nodes.
bool isSameComputation(const Value& first, const Value& second);

}  // namespace onnxfold
