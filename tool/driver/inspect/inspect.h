#pragma once

#include <map>

#include "io/onnx/model_file.h"
#include "tool/driver/inspect/inspect_result.h"

namespace onnxfold {

struct InspectOptions {
  /// The dimensions at which FLOPs are counted, by input name. The name "" stands for the only input.
  std::map<std::string, Shape> shapes;
  bool text = false;
  /// Give the graph in the result, for a report to draw.
  bool outline = false;
};

/// It describes any model that loads: shapes that do not fit together give a warning.
InspectResult inspect(const ModelSource& source, InspectOptions options);

}  // namespace onnxfold
