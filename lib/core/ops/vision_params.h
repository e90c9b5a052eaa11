#pragma once

#include "core/ops/window.h"

/// Parameters of the less common operators on images and boxes.
namespace onnxfold {

struct Col2ImParams {
  static std::optional<Col2ImParams> read(const OpView& view);

  Window window;
};

struct UnpoolParams {
  static std::optional<UnpoolParams> read(const OpView& view);

  Window window;
};

struct DeformConvParams {
  static std::optional<DeformConvParams> read(const OpView& view);

  Window window;
  int64_t group = 1, offsetGroups = 1;
};

/// GridSample and AffineGrid.
struct GridParams {
  static std::optional<GridParams> read(const OpView& view);

  enum class Mode { Linear, Nearest, Cubic };
  enum class Padding { Zeros, Border, Reflection };

  Mode mode = Mode::Linear;
  Padding padding = Padding::Zeros;
  bool alignCorners = false;
};

/// RoiAlign and MaxRoiPool.
struct RoiParams {
  static std::optional<RoiParams> read(const OpView& view);

  int64_t height = 1, width = 1;
  float spatialScale = 1;
  /// Per bin and axis; 0 for as many as the bin has pixels.
  int64_t samples = 0;
  bool takesMaximum = false, halfPixel = true;
};

/// NonMaxSuppression.
struct SuppressionParams {
  static std::optional<SuppressionParams> read(const OpView& view);

  /// A box is its center and size, not two corners.
  bool centered = false;
};

}  // namespace onnxfold
