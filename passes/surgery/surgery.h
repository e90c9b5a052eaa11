#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/ir/model.h"
#include "core/ops/schemas.h"

/// Changes that the user asks for. Unlike passes, they alter the interface or the results.
namespace onnxfold {

struct SurgeryOptions {
  /// Pins dimensions, by input name.
  std::map<std::string, Shape> inputShapes;
  /// From a dimension's name to a number, which pins it, or to a new name.
  std::map<std::string, std::string> dimensions;
  /// Cuts the graph at these tensors.
  std::vector<std::string> inputs, outputs;
  bool freezeInitializers = false;
  /// Only the last token's logits are an output.
  bool lastToken = false;
};

/// Throws BadInput for a name that does not exist or a shape that does not fit. Leaves the model sorted.
void applySurgery(Model& model, const SurgeryOptions& options, const Schemas* schemas);

}  // namespace onnxfold
