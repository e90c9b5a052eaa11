#pragma once

#include <filesystem>

#include "core/ir/graph.h"

namespace onnxfold {

struct ImageOptions {
  /// How a picture gets the input's size: each axis on its own, the middle of it, or all of it with a grey border.
  enum class Fit { Stretch, Crop, Pad };

  Fit fit = Fit::Stretch;
  /// A float input gets (pixel / 255 * white - mean) / deviation, with one number for all channels or one for each.
  double white = 1;
  std::vector<double> mean = {0}, deviation = {1};
  bool isBgr = false;
};

/// The picture as one sample for an input in NCHW or NHWC, with or without its batch axis. `shape` may be null; a size
/// that neither it nor the input fixes is the picture's own. The tensor is lazy.
Tensor imageFor(const Value& input, const Shape* shape, const std::filesystem::path& path, const ImageOptions& options);

}  // namespace onnxfold
