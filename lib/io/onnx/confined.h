#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "core/ir/model.h"

namespace onnxfold {

/// Runs a call of ONNX's shape inference or converter in a child process, with limits that grow with the model: both
/// divide by a model's numbers and count up to them unchecked. `messageBytes` is the size of what ONNX is given.
std::string runConfined(std::string_view what, const Model& model, size_t messageBytes,
                        const std::function<std::string()>& call);

}  // namespace onnxfold
