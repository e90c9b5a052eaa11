#pragma once

#include <string>

#include "core/ops/op_view.h"

namespace onnxfold {

/// DequantizePacked.
struct PackedParams {
  static std::optional<PackedParams> read(const OpView& view);

  std::string format;
  Shape shape;
  ElementType type = ElementType::Float;
};

}  // namespace onnxfold
