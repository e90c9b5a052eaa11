#pragma once

#include <set>

#include "core/ir/model.h"

/// Finds the values that the user names, and declares them anew.
namespace onnxfold {

/// Inputs, initializers and the outputs of nodes, without those of subgraphs.
std::vector<Value*> valuesOf(const Graph& graph);
/// Those of all values and nodes, in subgraphs too.
std::set<std::string> namesIn(const Model& model);
/// Throws BadInput if there is none. `what` is the message's word for the values.
Value& findByName(const std::vector<Value*>& values, const std::string& name, std::string_view what);
/// The value must have a declaration.
void declareShape(Value& value, Dims shape);

}  // namespace onnxfold
