#pragma once

#include <unordered_map>
#include <unordered_set>

#include "core/ir/graph.h"

/// Questions about what goes into a graph's values, and where they go.
namespace onnxfold {

using ValueSet = std::unordered_set<const Value*>;

/// The results of nodes that do not follow from constants alone, in subgraphs too.
std::vector<const Value*> computedValues(const Graph& graph);
/// The values that depend on the contents of inputs or on chance, and not just on shapes.
ValueSet dataValues(const Graph& graph);
/// For each result, the coarsest floating type of the results that go into it.
std::unordered_map<const Value*, ElementType> workingTypes(const Graph& graph);

/// The given values and all that go into them, without passing through `border`.
ValueSet upstreamOf(const Operands& values, const ValueSet& border);
/// The values from which only cheap steps lead to a Softmax, an ArgMax or the like, and from there to an output,
/// without passing through `border`. Those operators' results can be equal though their inputs are not.
ValueSet findMaskedValues(const Graph& graph, const ValueSet& border);
/// Whether it holds integers, in a floating type too.
bool isWhole(const Value& value);
/// Whether a node makes integers of it, and so hides what differs by less than a step.
bool feedsRounding(const Value& value);
/// Whether only Softmaxes over its last axis read it, to which a row's offset means nothing.
bool feedsOnlySoftmax(const Value& value);
/// Whether the value only tells where the largest or smallest elements of a tensor are.
bool isRanking(const Value& value);

}  // namespace onnxfold
