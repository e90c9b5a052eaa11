#pragma once

#include <functional>
#include <optional>
#include <string>

#include "core/ir/graph.h"

/// Parts of nodes, and their differences, for people to read.
namespace onnxfold {

/// The elements of a small tensor: "0.5", "[1,-1]".
std::optional<std::string> elementsText(const Tensor& tensor);
/// Long contents are only described. Null is "none".
std::string attributeText(const Attribute* attribute);
/// A small constant's elements, a large one's name and type, any other value's name. Null is "none".
std::string operandText(const Value* value);

using SameInput = std::function<bool(const Value& before, const Value& after)>;

/// One phrase for each attribute and input that differs: "axis: 1 -> 3". Subgraphs are not compared.
Strings differencesOf(const Node& before, const Node& after, const SameInput& isSame);

}  // namespace onnxfold
