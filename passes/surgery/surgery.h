#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/ir/model.h"
#include "core/ops/schemas.h"
#include "passes/surgery/inputs.h"
#include "passes/surgery/overwrite_shapes.h"

/// Changes that the user asks for. Unlike passes, they alter the interface or the results.
namespace onnxfold {

struct SurgeryOptions {
  bool isEmpty() const;
  /// Whether inputs or outputs get other names, types or meanings.
  bool editsInterface() const;

  /// Pins or overwrites dimensions, by input name.
  std::map<std::string, Shape> inputShapes;
  /// From a dimension's name to a number, which pins it, or to a new name.
  std::map<std::string, std::string> dimensions;
  /// Cuts the graph at these tensors.
  std::vector<std::string> inputs, outputs;
  bool freezeInitializers = false;
  /// Only the last token's logits are an output.
  bool lastToken = false;
  /// Inputs that become these constants.
  std::map<std::string, Tensor> frozenInputs;
  InputFormats inputFormats;
  /// From the old names of inputs and outputs to new ones. All other options use the old ones.
  std::map<std::string, std::string> renames;
  /// Every float16 tensor becomes float, inputs and outputs too.
  bool float32 = false;
};

/// Throws BadInput for a name that does not exist or a shape that does not fit. Leaves the model sorted.
std::optional<BatchChange> applySurgery(Model& model, SurgeryOptions options, const Schemas* schemas);

}  // namespace onnxfold
