#pragma once

#include "core/builder/layers.h"

namespace onnxfold::models {

/// From images of 224 by 224 pixels, through the layers that `features` adds, to 1,000 logits.
Model buildClassifier(const std::string& name, uint64_t seed, void (*features)(Stream&));

}  // namespace onnxfold::models
