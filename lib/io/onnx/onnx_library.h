#pragma once

#include <string>
#include <vector>

#include "core/ir/model.h"
#include "core/ops/schemas.h"

/// What the ONNX library does for us. It gets models whose large weights are stubs.
namespace onnxfold {

const Schemas& onnxSchemas();

struct OnnxFinding {
  /// The node's label, or empty.
  std::string node;
  std::string message;
};

/// What ONNX's checker objects to, and with `inferShapes` also its strict shape inference. One entry per fault.
/// Throws Unsupported if that inference crashes, or passes its limits.
std::vector<OnnxFinding> checkWithOnnx(const Model& model, bool inferShapes);

/// Whether the file gives a tensor a size of -1. In memory that is like a blank, but ONNX's own inference computes with
/// it.
bool declaresNegativeSize(const Value& value);

}  // namespace onnxfold
