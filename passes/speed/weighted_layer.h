#pragma once

#include "passes/speed/speed.h"

namespace onnxfold::speed {

/// A float Conv, ConvTranspose, Gemm or MatMul whose weight, and bias if it has one, are constants.
struct WeightedLayer {
  static std::optional<WeightedLayer> of(const Node* node);
  /// Only a Conv.
  static std::optional<WeightedLayer> ofConv(const Node* node);

  const Tensor& weight() const { return *node->constantInput(1); }
  const Tensor* bias() const { return node->constantInput(2); }
  int64_t inputChannels() const { return weight().dim(inputsAxis) * (node->is(Op::Conv) ? groups : 1); }
  int64_t outputChannels() const { return weight().dim(outputsAxis) * (node->is(Op::Conv) ? 1 : groups); }
  bool isDepthwise() const {
    return node->is(Op::Conv) && groups > 1 && weight().dim(0) == groups && weight().dim(1) == 1;
  }
  /// The axis of the input and of the output that holds the channels.
  int64_t channelAxis() const { return node->is(Op::MatMul) ? *node->output().rank() - 1 : 1; }

  const Node* node = nullptr;
  /// Of the weight.
  int64_t inputsAxis = 0, outputsAxis = 1;
  int64_t groups = 1;
};

/// For each index of an axis, whether all numbers there are at most `limit` in magnitude.
std::vector<bool> smallSlices(const Tensor& floats, int64_t axis, float limit);
/// Whether the node finds each channel of its result, on axis 1, in the same channel of its input, by picking or
/// averaging.
bool resamplesImage(const Node& node);
/// Whether it is elementwise and well-conditioned, as a Div by a number is too.
bool isWellConditioned(const Node& node);

}  // namespace onnxfold::speed
