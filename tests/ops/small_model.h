#pragma once

#include "core/base/text.h"
#include "io/onnx/model_file.h"

namespace onnxfold::test {

/// A model from ONNX's text syntax, in parts. Its one output is `y`, of which nothing is declared but a type.
inline Model smallModel(int opset, std::string_view inputs, std::string_view constants, std::string_view nodes) {
  return parseModel(
      cat("<ir_version: 10, opset_import: [\"\" : ", opset, ", \"com.microsoft\" : 1, \"local\" : 1]> g (", inputs,
          ") => (float[] y) <", constants, "> {", nodes, "}",
          "<domain: \"local\", opset_import: [\"\" : 18]> Twice (a) => (b) { b = Concat<axis=0>(a, a) }"));
}

}  // namespace onnxfold::test
