#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace onnxfold {

struct TensorOutline {
  /// `type` is "float[N,3,224,224]". Only a small constant has `elements`.
  std::string name, type, elements;
  bool isConstant = false;
};

struct NodeOutline {
  enum class Kind { Operator, Input, Output };

  Kind kind = Kind::Operator;
  std::string op, label;
  /// The name scopes, subgraphs and functions around it, each ending in a slash.
  std::string scope;
  std::vector<std::pair<std::string, std::string>> attributes;
  /// Indices of tensors. A node with subgraphs also reads their outputs.
  std::vector<size_t> inputs, outputs;
  /// Its counterpart in the other model, and one phrase for each way in which the two differ.
  std::optional<size_t> partner;
  std::vector<std::string> differences;
};

/// What it takes to draw a model: its graphs as one list, producers first. Constants are tensors without a node.
struct GraphOutline {
  std::vector<TensorOutline> tensors;
  std::vector<NodeOutline> nodes;
};

}  // namespace onnxfold
