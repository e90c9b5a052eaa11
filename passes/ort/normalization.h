#pragma once

#include "passes/fuse/patterns.h"

namespace onnxfold::ort {

/// A normalization with its scale and bias, whether it is one node or written out.
std::optional<fuse::Normalization> normalizationAt(const Node& root);

}  // namespace onnxfold::ort
