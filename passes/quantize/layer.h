#pragma once

#include "passes/match/values.h"

namespace onnxfold::quantize {

/// A float node whose constant weights can become integers. They are seen as a matrix with a row for each output
/// channel, in which the taps of the window follow each other, each with its input channels. Integer kernels sum in
/// that order.
struct Layer {
  /// A 1x1 Conv of one pixel is a Product. A Table is an embedding, whose rows a Gather picks.
  enum class Kind { Conv, Depthwise, Product, Table };

  static std::optional<Layer> of(const Node& node);

  const std::string& name() const { return node->output().name(); }
  const Value& data() const { return node->input(kind == Kind::Table ? 1 : 0); }
  bool isImage() const { return node->is(Op::Conv); }
  /// Of the data and of the result.
  int64_t channelAxis() const { return isImage() ? 1 : -1; }
  int64_t rows() const { return weight.dim(rowAxis); }
  int64_t depth() const { return weight.size() / rows(); }
  int64_t groupChannels() const { return weight.dim(1 - rowAxis); }
  int64_t taps() const { return depth() / groupChannels(); }
  /// The data's channel that the row's first column reads.
  int64_t firstChannel(int64_t row) const { return row / (rows() / groups) * groupChannels(); }
  /// Zeros if there is none.
  std::vector<float> bias() const;

  Tensor matrix() const;
  /// A tensor of the matrix's shape, in the shape and order of the weight.
  Tensor asWeight(const Tensor& matrix) const;

  const Node* node = nullptr;
  Kind kind = Kind::Conv;
  Tensor weight;
  int64_t rowAxis = 0, groups = 1;
};

}  // namespace onnxfold::quantize
