#include <algorithm>
#include <cmath>

#include "passes/match/permutation.h"
#include "passes/speed/speed.h"

namespace onnxfold::speed {
namespace {

Tensor identityImage(int64_t size) {
  std::vector<float> numbers(size * size);
  for (int64_t i = 0; i < size; ++i) numbers[i * size + i] = 1;
  return Tensor::of({1, 1, size, size}, numbers);
}

/// Vision transformers resize their table of positions to the image on each run. Resizing an identity matrix along
/// one axis gives the weights for that axis, with all of the node's own rules.
Outcome resizeByProducts(const Node& resize, Patch& patch) {
  constexpr int64_t kMaxSize = 128, kMinChannels = 32;
  const Tensor* table = resize.constantInput(0);
  const auto params = table != nullptr && table->rank() == 4 ? tryRead<ResizeParams>(resize) : std::nullopt;
  if (!params || params->mode != ResizeParams::Mode::Cubic || !params->scales.empty() || !params->roi.empty() ||
      params->coordinates == ResizeParams::Coordinates::TfHalfPixelForNearest || table->type() != ElementType::Float ||
      resize.input(3).facts().dim(0) != Dim(4) || resize.attributes().has("axes"))
    return noMatch();
  if (params->sizes[0] != table->dim(0) || params->sizes[1] != table->dim(1) || table->dim(1) < kMinChannels ||
      std::max(table->dim(2), table->dim(3)) > kMaxSize ||
      !std::ranges::all_of(table->toFloats(), [](float number) { return std::isfinite(number); }))
    return noMatch();
  const auto weightsAlong = [&](int64_t axis) {
    const Value &size = patch.add(Op::Gather, {&resize.input(3), &patch.list({axis})}, AxisParams{0}),
                &same = patch.list({table->dim(axis)});
    const Value& sizes = patch.add(
        Op::Concat, {&patch.list({1, 1}), axis == 2 ? &size : &same, axis == 2 ? &same : &size}, AxisParams{0});
    Operands inputs = resize.inputsWith(0, patch.constant(identityImage(table->dim(axis))));
    inputs[3] = &sizes;
    return &patch.addLike(resize, inputs).output();
  };
  const Value& narrow = patch.add(Op::MatMul, {&resize.input(0), weightsAlong(3)});
  return patch.replace(resize, patch.add(Op::MatMul, {weightsAlong(2), &narrow}));
}

}  // namespace

Pass cubicAsProductsPass() {
  return {.name = "cubic-as-products",
          .description = "Turns a cubic Resize of a constant, such as a table of positions, into two MatMuls.",
          .phase = Phase::Speed,
          .byDefault = false,
          .changesRounding = true,
          .rules = {{"cubic-as-products", {Op::Resize}, resizeByProducts}}};
}

}  // namespace onnxfold::speed
