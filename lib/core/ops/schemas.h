#pragma once

#include <memory>
#include <vector>

#include "core/ops/op_view.h"

namespace onnxfold {

/// What core, passes and runtime need from ONNX's schemas. `io` implements it; ONNX registers them at first use.
class Schemas {
 public:
  virtual ~Schemas() = default;
  /// The body of an operator that ONNX defines as a function, in the form that `instantiate` gives. Null if none.
  virtual std::unique_ptr<Graph> functionBody(const OpView& call) const = 0;
  /// Kinds, types and shapes by ONNX's own inference, one per output. Empty if it has none or fails.
  virtual std::vector<Facts> inferOutputs(const OpView& node) const = 0;
  /// The opset in which a standard operator last changed, up to this one. 0 if this one lacks it.
  virtual int revisionOf(std::string_view type, int opset) const = 0;
  /// The attributes that the operator has in this opset, with their defaults; one without a default is empty.
  virtual Attributes attributesOf(std::string_view type, int opset) const = 0;
  /// Whether an input of the operator may be a tensor of this type in this opset.
  virtual bool takesType(std::string_view type, int opset, size_t input, ElementType element) const = 0;
  /// What the node's schema has against its inputs, outputs, types and attributes; empty if nothing.
  virtual std::string objectionTo(const Node& node) const = 0;
  /// The kind and element type that a type attribute names, as Optional has one.
  virtual Facts typeAttribute(const Attribute& attribute) const = 0;
};

}  // namespace onnxfold
