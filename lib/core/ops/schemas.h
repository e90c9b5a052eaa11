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
  /// The kind and element type that a type attribute names, as Optional has one.
  virtual Facts typeAttribute(const Attribute& attribute) const = 0;
};

}  // namespace onnxfold
