#pragma once

#include <map>

#include "core/ir/model.h"

/// Changes what a caller passes to a model.
namespace onnxfold {

enum class ImageLayout { Nchw, Nhwc };

/// How the caller gives an input. The model gets (input - mean) / deviation, in its own type and layout.
struct InputFormat {
  std::optional<ElementType> type;
  /// The model's own is the other one.
  std::optional<ImageLayout> layout;
  /// One number, or one per channel.
  std::vector<double> mean, deviation;
};

/// By input name. "" stands for the only input; with nothing but the type int32, for every int64 input.
using InputFormats = std::map<std::string, InputFormat>;

/// Puts nodes between each of these inputs and its readers.
void formatInputs(Model& model, const InputFormats& formats);
/// Turns an input into a constant. A scalar fills a static shape, and a list is reshaped to it.
void freezeInput(Graph& graph, const std::string& name, Tensor value);

}  // namespace onnxfold
