#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "core/ops/params_support.h"
#include "core/ops/rule_support.h"
#include "core/ops/tensor_params.h"

namespace onnxfold {
namespace {

using Coordinates = ResizeParams::Coordinates;
using Rounding = ResizeParams::Rounding;

/// The first Upsample says "bilinear" for "linear".
constexpr std::array<std::string_view, 4> kModes = {"nearest", "linear", "cubic", "bilinear"};
constexpr std::array<std::string_view, 7> kCoordinates = {
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
    "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"};
constexpr std::array<std::string_view, 4> kRoundings = {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"};
constexpr std::array<std::string_view, 3> kPolicies = {"stretch", "not_larger", "not_smaller"};
constexpr std::string_view kCoordinatesName = "coordinate_transformation_mode";

bool isOld(Op op, int opset) { return op == Op::Upsample || opset < 11; }

/// Opsets 11 and 12 mark an input that is not given by an empty tensor.
bool isGiven(const OpView& view, size_t input) { return view.has(input) && view.input(input).dim(0) != Dim(0); }

std::optional<Floats> constantFloats(const OpView& view, size_t input) {
  const Tensor& tensor = view.input(input).constant;
  return tensor ? std::optional(tensor.toFloats()) : std::nullopt;
}

std::optional<Floats> readOldScales(const OpView& view) {
  const Attributes& attributes = view.attributes();
  if (view.opset() >= 9) return constantFloats(view, 1);
  if (view.opset() >= 7) return attributes.getFloats("scales");
  return Floats{1, 1, attributes.getFloat("height_scale", 1), attributes.getFloat("width_scale", 1)};
}

bool readScales(const std::optional<Floats>& given, const Ints& axes, size_t rank, ResizeParams& params) {
  if (!given) return false;
  require(given->size() == axes.size(), "scales has ", given->size(), " entries, but needs ", axes.size());
  params.scales.assign(rank, 1);
  for (size_t i = 0; i < axes.size(); ++i) {
    const float scale = (*given)[i];
    require(scale > 0 && std::isfinite(scale), "scales has the entry ", scale, ", but each must be above 0");
    params.scales[axes[i]] = scale;
  }
  return true;
}

bool keepAspectRatio(const Dims& shape, const Ints& axes, bool notLarger, ResizeParams& params) {
  Floats ratios;
  for (const int64_t axis : axes) {
    if (!shape[axis].isConstant() || !params.sizes[axis].isConstant()) return false;
    require(shape[axis] != 0, "keep_aspect_ratio_policy cannot apply to an empty axis");
    ratios.push_back(static_cast<float>(params.sizes[axis].value()) / static_cast<float>(shape[axis].value()));
  }
  params.scales.assign(shape.size(), 1);
  for (const int64_t axis : axes) {
    const float scale =
        *(notLarger ? std::min_element(ratios.begin(), ratios.end()) : std::max_element(ratios.begin(), ratios.end()));
    const float size = std::round(scale * static_cast<float>(shape[axis].value()));
    require(size < 0x1p62F, "sizes overflows 64 bits");
    params.scales[axis] = scale;
    params.sizes[axis] = static_cast<int64_t>(size);
  }
  return true;
}

bool readSizes(const OpView& view, const Dims& shape, const Ints& axes, ResizeParams& params) {
  const auto given = knownElements(view.input(3));
  if (!given) return false;
  require(given->size() == axes.size(), "sizes has ", given->size(), " entries, but needs ", axes.size());
  params.sizes = shape;
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim& size = (*given)[i];
    require(!size.isConstant() || size.value() >= 0, "sizes has the negative entry ", size.value());
    params.sizes[axes[i]] = size;
  }
  const size_t policy = readChoice(view, "keep_aspect_ratio_policy", kPolicies);
  return policy == 0 || keepAspectRatio(shape, axes, policy == 1, params);
}

bool readRoi(const OpView& view, const Ints& axes, size_t rank, ResizeParams& params) {
  if (params.coordinates != Coordinates::TfCropAndResize) return true;
  params.roi.assign(rank, 0);
  params.roi.resize(2 * rank, 1);
  if (!isGiven(view, 1)) return true;
  if (!view.constant(1)) return false;
  const std::vector<double> given = view.constant(1)->toDoubles();
  require(given.size() == 2 * axes.size(), "roi has ", given.size(), " entries, but needs ", 2 * axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    params.roi[axes[i]] = given[i];
    params.roi[rank + axes[i]] = given[axes.size() + i];
  }
  return true;
}

void writeOld(const ResizeParams& params, NodeDraft& draft) {
  if (params.scales.empty() || params.coordinates != Coordinates::Asymmetric ||
      params.mode == ResizeParams::Mode::Cubic ||
      (params.mode == ResizeParams::Mode::Nearest && params.rounding != Rounding::Simple) || draft.opset < 7) {
    unsupported(opType(draft.op), " of opset ", draft.opset, " cannot resize in this way");
  }
  draft.inputs.resize(1);
  if (draft.opset < 9) draft.attributes.setFloats("scales", params.scales);
  if (draft.opset >= 9) draft.setConstant(1, Tensor::of({std::ssize(params.scales)}, params.scales));
}

void writeInputs(const ResizeParams& params, NodeDraft& draft) {
  const Value* computed = draft.inputs.size() > 3 ? draft.inputs[3] : nullptr;
  const bool needsAll = draft.opset < 13;
  draft.inputs.resize(1);
  if (!params.roi.empty() || needsAll) {
    draft.setConstant(1, Tensor::ofDoubles(ElementType::Float, {std::ssize(params.roi)}, params.roi));
  }
  if (!params.scales.empty() || needsAll) draft.setConstant(2, Tensor::of({std::ssize(params.scales)}, params.scales));
  if (!params.scales.empty()) return;
  if (const auto sizes = toNumbers(params.sizes); sizes && !sizes->empty()) {
    draft.setConstant(3, Tensor::list(*sizes));
  } else if (computed) {
    draft.inputs = {draft.inputs[0], nullptr, nullptr, computed};
  } else {
    unsupported("the Resize's sizes are not constant");
  }
}

}  // namespace

std::optional<ResizeParams> ResizeParams::read(const OpView& view) {
  const Attributes& attributes = view.attributes();
  ResizeParams params;
  const size_t mode = readChoice(view, "mode", kModes);
  params.mode = mode == 3 ? Mode::Linear : static_cast<Mode>(mode);
  const auto& shape = view.input(0).shape;
  if (!shape) return std::nullopt;
  Ints axes = checkedAxes(attributes.getInts("axes"), std::ssize(*shape));
  if (axes.empty()) {
    axes.resize(shape->size());
    std::iota(axes.begin(), axes.end(), 0);
  }
  if (isOld(view.op(), view.opset())) {
    params.coordinates = Coordinates::Asymmetric;
    params.rounding = Rounding::Simple;
    return readScales(readOldScales(view), axes, shape->size(), params) ? std::optional(params) : std::nullopt;
  }
  params.coordinates = static_cast<Coordinates>(readChoice(view, kCoordinatesName, kCoordinates));
  params.rounding = static_cast<Rounding>(readChoice(view, "nearest_mode", kRoundings));
  params.cubicCoefficient = attributes.getFloat("cubic_coeff_a", -0.75F);
  params.extrapolation = attributes.getFloat("extrapolation_value", 0);
  params.excludeOutside = attributes.getFlag("exclude_outside", false);
  params.antialias = attributes.getFlag("antialias", false);
  const bool bySizes = isGiven(view, 3);
  require(bySizes || isGiven(view, 2), "it needs scales or sizes");
  require(!bySizes || !isGiven(view, 2) || !view.constant(2) || !view.constant(3),
          "scales and sizes exclude each other");
  const bool known = bySizes ? readSizes(view, *shape, axes, params)
                             : readScales(constantFloats(view, 2), axes, shape->size(), params);
  return known && readRoi(view, axes, shape->size(), params) ? std::optional(params) : std::nullopt;
}

void ResizeParams::write(NodeDraft& draft) const {
  if (!scales.empty() && !sizes.empty()) unsupported("a keep_aspect_ratio_policy cannot be written back");
  // OpenCV loads no Resize that leaves the default out.
  draft.attributes.setString("mode", kModes[static_cast<size_t>(mode)]);
  if (isOld(draft.op, draft.opset)) {
    writeOld(*this, draft);
    return;
  }
  if (rounding == Rounding::Simple && mode == Mode::Nearest) unsupported("Resize rounds in this way only in opset 10");
  if (coordinates != Coordinates::HalfPixel) {
    draft.attributes.setString(kCoordinatesName, kCoordinates[static_cast<size_t>(coordinates)]);
  }
  if (rounding != Rounding::PreferFloor && mode == Mode::Nearest) {
    draft.attributes.setString("nearest_mode", kRoundings[static_cast<size_t>(rounding)]);
  }
  if (antialias) requireFeature(draft, Feature::Antialias);
  writeFloat(draft, "cubic_coeff_a", cubicCoefficient, -0.75F);
  writeFloat(draft, "extrapolation_value", extrapolation, 0);
  writeFlag(draft, "exclude_outside", excludeOutside);
  writeFlag(draft, "antialias", antialias);
  writeInputs(*this, draft);
}

}  // namespace onnxfold
