#pragma once

#include "tool/driver/optimize/optimize.h"

namespace onnxfold {

/// Times the model with each pass that is a choice turned over, one after the other, and turns it over in
/// `rewriting.target` where that is faster. Passes that the user has named stay as they are.
MeasuredChoices measureChoices(const Model& model, RewriteOptions& rewriting, const InputOptions& inputs,
                               RuntimeOptions runtime);

/// A profile to be saved as `file`, which makes the same choices without measuring.
std::string profileOf(const MeasuredChoices& measured, const RewriteOptions& given, const std::filesystem::path& file);

}  // namespace onnxfold
