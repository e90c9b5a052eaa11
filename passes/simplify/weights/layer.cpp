#include "passes/simplify/weights/layer.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "core/base/checked.h"
#include "core/tensor/convert.h"
#include "core/tensor/transform.h"
#include "passes/match/quantization.h"

namespace onnxfold::weights {
namespace {

using namespace match;

/// Half floats of one sign are ordered like their bits, which spares converting them.
double largestHalf(const Tensor& tensor) {
  const Tensor loaded = tensor.materialized();
  const std::span<const std::byte> bytes = loaded.bytes();
  uint16_t largest = 0;
  for (size_t offset = 0; offset < bytes.size(); offset += sizeof(uint16_t)) {
    uint16_t bits = 0;
    std::memcpy(&bits, &bytes[offset], sizeof bits);
    largest = std::max<uint16_t>(largest, bits & 0x7fff);
  }
  return decodeSmallFloat(ElementType::Float16, largest);
}

/// Whether the scaled weight neither overflows nor sinks to where its type has fewer digits.
bool staysInRange(const Tensor& before, const Tensor& after, const Numbers& scale) {
  double factor = 0;
  for (const double number : scale) factor = std::max(factor, std::abs(number));
  if (before.type() != ElementType::Float16) return factor == 0 || (factor > 0x1p-60 && factor < 0x1p60);
  const double bound = largestHalf(before) * factor, highest = highestValue(ElementType::Float16);
  if (bound < 0x1p-10 && factor < 1) return false;
  return bound <= highest || largestHalf(after) <= highest;
}

}  // namespace

std::optional<Layer> Layer::of(const Node* node) {
  if (node == nullptr || !node->hasInput(1) || node->outputCount() == 0) return std::nullopt;
  Layer layer(*node);
  const ElementType type = node->output().type();
  if (!isFloating(type) || node->input(1).type() != type || !node->output().rank()) return std::nullopt;
  if (node->usesOutput(1) || node->usesOutput(2) || !layer.readShape()) return std::nullopt;
  return layer;
}

bool Layer::readShape() {
  const std::optional<Shape> weight = node_->input(1).facts().staticShape();
  if (!weight || weight->empty() || std::count(weight->begin(), weight->end(), 0) > 0) return false;
  if (node_->constantInput(1) == nullptr && std::ranges::max(*weight) > kMaxChannels) return false;
  const int64_t lastAxis = *node_->output().rank() - 1;
  if (isNormalization()) {
    const std::optional<NormParams> params = tryRead<NormParams>(*node_);
    if (!params || params->scalesPerGroup || weight->size() != 1) return false;
    if (node_->is(Op::LayerNormalization) || node_->is(Op::RMSNormalization)) outputAxis_ = lastAxis;
    outputChannels_ = weight->front();
    return node_->output().facts().dim(outputAxis_) == outputChannels_;
  }
  if (node_->is(Op::Conv) || node_->is(Op::ConvTranspose)) {
    groups_ = node_->attributes().getInt("group", 1);
    if (weight->size() < 3 || groups_ < 1 || weight->front() % groups_ != 0) return false;
  } else if ((node_->is(Op::Gemm) && opsetHas(*node_, Feature::NumpyBroadcast)) || node_->is(Op::MatMul)) {
    if (weight->size() != 2 || (node_->is(Op::Gemm) && lastAxis != 1)) return false;
    gemm_ = read<GemmParams>(*node_);
    outputAxis_ = lastAxis;
    inputAxis_ = gemm_.transA ? 0 : lastAxis;
  } else {
    return false;
  }
  outputChannels_ = outputsFirst() ? (*weight)[0] : checkedMul((*weight)[1], groups_);
  inputChannels_ = outputsFirst() ? checkedMul((*weight)[1], groups_) : (*weight)[0];
  return node_->constantInput(1) != nullptr || std::max(inputChannels_, outputChannels_) <= kMaxChannels;
}

bool Layer::isNormalization() const {
  return node_->is(Op::LayerNormalization) || node_->is(Op::RMSNormalization) || node_->is(Op::InstanceNormalization) ||
         node_->is(Op::GroupNormalization);
}

bool Layer::outputsFirst() const { return node_->is(Op::Conv) || gemm_.transB || isNormalization(); }

bool Layer::takesAsAlpha(const Affine& affine) const {
  if (!node_->is(Op::Gemm) || affine.axis || mayRewriteConstant(node_->input(1))) return false;
  const double alpha = gemm_.alpha * affine.scale[0];
  return node_->output().type() != ElementType::Double && fitsIn({alpha}, node_->output().type());
}

Tensor Layer::factorsFor(const Numbers& scale, bool alongFirstAxis) const {
  const Shape& weight = node_->input(1).constant()->shape();
  Shape shape(weight.size(), 1);
  if (alongFirstAxis) {
    shape[0] = weight[0];
    return Tensor::of(shape, scale);
  }
  shape[1] = weight[1];
  if (groups_ == 1) return Tensor::of(shape, scale);
  // Axis 1 counts within a group, and the group follows from axis 0.
  shape[0] = weight[0];
  Numbers factors;
  for (int64_t row = 0; row < weight[0]; ++row) {
    const auto first = scale.begin() + row / (weight[0] / groups_) * weight[1];
    factors.insert(factors.end(), first, first + weight[1]);
  }
  return Tensor::of(shape, factors);
}

std::string Layer::scaleWeight(const Numbers& scale, bool alongFirstAxis) {
  const Value& weight = node_->input(1);
  if (weight.constant() == nullptr) return "its weight is not constant";
  if (!mayRewriteConstant(weight) && !isNormalization()) return "its weight is shared, and a copy would grow the file";
  weight_ = scaled(*weight.constant(), factorsFor(scale, alongFirstAxis));
  if (staysInRange(*weight.constant(), weight_, scale)) return {};
  return cat("its weight would leave the range of ", typeName(weight.type()));
}

std::string Layer::loadBias() {
  bias_.assign(outputChannels_, 0);
  const float beta = std::exchange(gemm_.beta, 1);
  if (!node_->hasInput(2)) return {};
  const Tensor* bias = node_->constantInput(2);
  if (bias == nullptr) return "its bias is not constant";
  if (bias->size() != 1 && (bias->size() != outputChannels_ || bias->dim(-1) != outputChannels_)) {
    return "its bias is not one number per channel";
  }
  const Numbers numbers = bias->toDoubles();
  for (size_t c = 0; c < bias_.size(); ++c) bias_[c] = beta * numbers[numbers.size() == 1 ? 0 : c];
  return {};
}

std::string Layer::append(const Affine& affine) {
  if (readsDequantized(*node_) && !isNormalization()) return "it belongs to a Q/DQ group";
  if (!affine.isAlong(outputAxis_)) return "the constants do not run along its output channels";
  if (takesAsAlpha(affine) && !affine.shifts()) {
    gemm_.alpha *= static_cast<float>(affine.scale[0]);
    gemm_.beta *= static_cast<float>(affine.scale[0]);
    return {};
  }
  const Affine each = affine.spread(outputAxis_, outputChannels_);
  if (each.scales()) {
    if (std::string refusal = scaleWeight(each.scale, outputsFirst()); !refusal.empty()) return refusal;
  }
  if (!each.shifts() && !node_->hasInput(2)) return {};
  if (std::string refusal = loadBias(); !refusal.empty()) return refusal;
  for (size_t c = 0; c < bias_.size(); ++c) bias_[c] = bias_[c] * each.scale[c] + each.shift[c];
  return fitsIn(bias_, node_->output().type()) ? "" : "its bias would overflow";
}

std::string Layer::shiftInput(const Numbers& shift) {
  const std::optional<ConvParams> conv = node_->is(Op::Conv) ? tryRead<ConvParams>(*node_) : std::nullopt;
  const bool unpadded = conv && !conv->window.hasPads() &&
                        (conv->window.autoPad == AutoPad::NotSet || conv->window.autoPad == AutoPad::Valid);
  if (node_->is(Op::MatMul)) return "it has no bias";
  if (!node_->is(Op::Gemm) && !unpadded) return "its zero padding would not be shifted";
  if (bitWidth(node_->output().type()) < 32) return "the shift would cost too many of a half float's digits";
  const Tensor* weight = node_->constantInput(1);
  if (weight == nullptr) return "its weight is not constant";
  if (std::string refusal = loadBias(); !refusal.empty()) return refusal;
  const Tensor loaded = weight->materialized();
  const int64_t rows = weight->dim(0), columns = weight->dim(1), taps = weight->size() / rows / columns;
  Numbers row(columns * taps);
  for (int64_t r = 0; r < rows; ++r) {
    loadElements(loaded.type(), loaded.bytes().data(), r * columns * taps, row);
    const int64_t firstColumn = r / (rows / groups_) * columns;
    for (int64_t c = 0; c < columns; ++c) {
      double sum = 0;
      for (int64_t tap = 0; tap < taps; ++tap) sum += row[c * taps + tap];
      const double moved = gemm_.alpha * sum * shift[outputsFirst() ? firstColumn + c : r];
      if (std::abs(moved) > kLargestMovedShift) return "so large a shift would cost digits in its bias";
      bias_[outputsFirst() ? r : c] += moved;
    }
  }
  return fitsIn(bias_, weight->type()) ? "" : "its bias would overflow";
}

std::string Layer::prepend(const Affine& affine) {
  if (readsDequantized(*node_)) return "it belongs to a Q/DQ group";
  if (isNormalization()) return "it is not linear in its input";
  if (!affine.isAlong(inputAxis_) || (affine.axis && affine.size() != inputChannels_)) {
    return "the constants do not run along its input channels";
  }
  const Affine each = affine.spread(inputAxis_, inputChannels_);
  if (each.shifts()) {
    if (std::string refusal = shiftInput(each.shift); !refusal.empty()) return refusal;
  }
  if (takesAsAlpha(affine)) {
    gemm_.alpha *= static_cast<float>(affine.scale[0]);
    return {};
  }
  return each.scales() ? scaleWeight(each.scale, !outputsFirst()) : "";
}

const Value& Layer::build(Patch& patch, const Value& data) const {
  Operands inputs = node_->inputsWith(0, data);
  if (weight_) inputs[1] = &patch.constant(weight_);
  const Value* bias = nullptr;
  if (!bias_.empty()) bias = &patch.constant(Tensor::ofDoubles(node_->output().type(), {outputChannels_}, bias_));
  if (bias != nullptr && hasBiasInput()) inputs = {inputs[0], inputs[1], bias};
  if (node_->is(Op::Gemm)) return patch.add(Op::Gemm, inputs, gemm_);
  const Value& result = patch.addLike(*node_, inputs).output();
  return bias != nullptr && !hasBiasInput() ? patch.add(Op::Add, {&result, bias}) : result;
}

}  // namespace onnxfold::weights
