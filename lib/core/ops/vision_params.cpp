#include "core/ops/vision_params.h"

#include "core/ops/attribute_choice.h"

namespace onnxfold {
namespace {

/// A window of an operator that has neither auto_pad nor ceil_mode.
Window plainWindow(const OpView& view, const Ints& kernel) {
  const auto list = [&](std::string_view name, size_t count, int64_t fallback) {
    Ints values = view.attributes().has(name) ? view.attributes().getInts(name) : Ints(count, fallback);
    require(values.size() == count, name, " must have ", count, " elements, not ", values.size());
    return values;
  };
  const Ints pads = list("pads", 2 * kernel.size(), 0);
  const auto middle = pads.begin() + std::ssize(kernel);
  return {kernel, list("strides", kernel.size(), 1), list("dilations", kernel.size(), 1), Ints(pads.begin(), middle),
          Ints(middle, pads.end())};
}

}  // namespace

std::optional<Col2ImParams> Col2ImParams::read(const OpView& view) {
  const std::optional<Ints> block = view.input(2).ints();
  if (!block) return std::nullopt;
  return Col2ImParams{plainWindow(view, *block)};
}

std::optional<UnpoolParams> UnpoolParams::read(const OpView& view) {
  return UnpoolParams{plainWindow(view, view.attributes().getInts("kernel_shape"))};
}

std::optional<DeformConvParams> DeformConvParams::read(const OpView& view) {
  const std::optional<Shape> weights = view.input(1).staticShape();
  if (!weights) return std::nullopt;
  require(weights->size() >= 3, "the weights must have rank 3 or more");
  return DeformConvParams{plainWindow(view, Ints(weights->begin() + 2, weights->end())),
                          view.attributes().getInt("group", 1), view.attributes().getInt("offset_group", 1)};
}

std::optional<GridParams> GridParams::read(const OpView& view) {
  const size_t mode = readChoice(view, "mode", {"linear", "nearest", "cubic", "bilinear", "nearest", "bicubic"}) % 3;
  const size_t padding = readChoice(view, "padding_mode", {"zeros", "border", "reflection"});
  return GridParams{static_cast<Mode>(mode), static_cast<Padding>(padding),
                    view.attributes().getFlag("align_corners", false)};
}

std::optional<RoiParams> RoiParams::read(const OpView& view) {
  const Attributes& attributes = view.attributes();
  const Ints size = view.op() == Op::MaxRoiPool
                        ? attributes.getInts("pooled_shape")
                        : Ints{attributes.getInt("output_height", 1), attributes.getInt("output_width", 1)};
  require(size.size() == 2 && size[0] > 0 && size[1] > 0, "the output size ", size, " must be two positive numbers");
  RoiParams params{size[0], size[1], attributes.getFloat("spatial_scale", 1), attributes.getInt("sampling_ratio", 0)};
  params.takesMaximum = readChoice(view, "mode", {"avg", "max"}) == 1;
  params.halfPixel = view.opset() >= 16 &&
                     readChoice(view, "coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}) == 0;
  return params;
}

std::optional<SuppressionParams> SuppressionParams::read(const OpView& view) {
  return SuppressionParams{view.attributes().getFlag("center_point_box", false)};
}

}  // namespace onnxfold
