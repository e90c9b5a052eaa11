#pragma once

#include <optional>
#include <span>

#include "core/base/error.h"
#include "core/ir/graph.h"

namespace onnxfold {

/// A node and what is known about its inputs: the graph's own facts, or those of the tensors of one run.
class OpView {
 public:
  OpView(const Node& node) : node_(&node) {}
  /// One entry per input; that of a missing input is not read.
  OpView(const Node& node, std::span<const Facts> inputs) : node_(&node), inputs_(inputs) {}

  const Node& node() const { return *node_; }
  Op op() const { return node_->op(); }
  int opset() const { return node_->opset(); }
  const Attributes& attributes() const { return node_->attributes(); }
  size_t inputCount() const { return node_->inputCount(); }
  size_t outputCount() const { return node_->outputCount(); }
  bool has(size_t index) const { return node_->hasInput(index); }
  /// Throws BadInput if it is missing.
  const Facts& input(size_t index) const {
    const Value& value = node_->input(index);
    return inputs_.empty() ? value.facts() : inputs_[index];
  }
  /// Null if the input is missing or not constant.
  const Tensor* constant(size_t index) const {
    return has(index) && input(index).constant ? &input(index).constant : nullptr;
  }

 private:
  const Node* node_;
  std::span<const Facts> inputs_;
};

/// A node in the making. A params struct's `write` adds its attributes, or the constant inputs that the opset wants.
struct NodeDraft {
  void setConstant(size_t index, Tensor value) { constants.emplace_back(index, std::move(value)); }

  Op op = Op::Unknown;
  int opset = 0;
  /// The data inputs, which the caller gives. `write` may read them for their type and rank.
  Operands inputs;
  Attributes attributes;
  std::vector<std::pair<size_t, Tensor>> constants;
  size_t outputs = 1;
};

/// An operator's parameters, whatever the opset. Nothing if they depend on an input or a rank that is not known.
/// Throws BadInput if the node breaks the spec.
template <class Params>
std::optional<Params> tryRead(const OpView& view) {
  return Params::read(view);
}

/// The same where they must be known, as they are at run time.
template <class Params>
Params read(const OpView& view) {
  std::optional<Params> params = Params::read(view);
  if (!params) unsupported("its parameters are not known before it runs");
  return *std::move(params);
}

}  // namespace onnxfold
