#include "core/ops/packed_params.h"

#include "core/ops/attribute_choice.h"

namespace onnxfold {

std::optional<PackedParams> PackedParams::read(const OpView& view) {
  PackedParams params{view.attributes().getString("format", ""), view.attributes().getInts("shape"),
                      readElementType(view, "output_dtype", ElementType::Float)};
  require(!params.shape.empty(), "shape must have at least one entry");
  require(isFloating(params.type), "output_dtype is ", typeName(params.type), ", but must be a floating-point type");
  return params;
}

}  // namespace onnxfold
