#include "runtime/cpu/ops/fused_output.h"

#include "core/base/checked.h"
#include "runtime/cpu/ops/image.h"

namespace onnxfold::cpu {

FusedOutput::FusedOutput(const Value& result, Ints order, const OwnTerms& own, const Lowering& lowering,
                         const CpuContext& context)
    : order_(std::move(order)),
      tileEpilogue_(result, order_, lowering, context, own.activation),
      residual_(own.residual) {
  if (!own.accumulates) {
    takeBias(own, shapeOf(result)[order_.back()]);
    if (!residual_) residual_ = tileEpilogue_.takeResidual();
  }
  if (const std::optional<Clamp> clamp = tileEpilogue_.takeClamp()) {
    epilogue_.low = clamp->low;
    epilogue_.high = clamp->high;
  }
  hasTileEpilogue_ = !tileEpilogue_.empty();
}

void FusedOutput::takeBias(const OwnTerms& own, int64_t columns) {
  if (own.bias && !own.bias->constant()) {
    computedBias_ = own.bias;
    return;
  }
  const std::vector<float> first = own.bias ? own.bias->constant()->toFloats() : std::vector<float>();
  const std::vector<float> second = tileEpilogue_.takeBias();
  if (first.empty() && second.empty()) return;
  constexpr int64_t kWidestVector = 16;
  const int64_t padded = roundUp(columns, kWidestVector);
  constantBias_ = AlignedBuffer(padded * sizeof(float));
  auto* bias = constantBias_.as<float>();
  std::fill_n(bias, padded, 0.0F);
  for (int64_t i = 0; i < columns; ++i) {
    if (!first.empty()) bias[i] = own.biasScale * first[first.size() == 1 ? 0 : i];
    if (!second.empty()) bias[i] += second[i];
  }
  epilogue_.bias = bias;
}

Operand FusedOutput::operand() const {
  const Value& value = tileEpilogue_.output();
  return {&value, Layout::ordered(ElementType::Float, shapeOf(value), order_), true};
}

void FusedOutput::addTo(Step& step, const Lowering& lowering) {
  if (computedBias_) {
    biasInput_ = step.inputs.size();
    step.inputs.push_back({computedBias_, Layout::dense(ElementType::Float, shapeOf(*computedBias_))});
  }
  if (residual_) {
    residualInput_ = step.inputs.size();
    const Layout now = lowering.layoutOf(*residual_);
    step.inputs.push_back(
        {residual_, matrixPitch(now, order_) ? now : Layout::ordered(ElementType::Float, now.shape, order_)});
  }
  tileEpilogue_.addTo(step, lowering);
}

void FusedOutput::prepare(std::span<const Binding> inputs, const Binding* output) {
  if (computedBias_) epilogue_.bias = inputs[biasInput_].host<float>();
  if (residual_) {
    epilogue_.residual = inputs[residualInput_].host<float>();
    epilogue_.residualStride = matrixPitch(inputs[residualInput_].layout, order_).value();
  }
  if (output) {
    data_ = output->host<float>();
    pitch_ = matrixPitch(output->layout, order_).value();
  }
  tileEpilogue_.prepare(inputs);
}

}  // namespace onnxfold::cpu
