#pragma once

#include <onnx/defs/schema.h>

namespace onnxfold {

/// Builds ONNX's registry of schemas, once, and adds the operators that ONNX Runtime keeps in the default domain.
/// ONNX's checker and inference then know those too, and the runtime runs their function bodies.
void fillRegistry();
/// Null if there is none.
const onnx::OpSchema* findSchema(std::string_view type, int opset, std::string_view domain = "");
/// Whether `fillRegistry` added it.
bool isOfOnnxRuntime(const onnx::OpSchema& schema);

}  // namespace onnxfold
