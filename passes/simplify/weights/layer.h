#pragma once

#include <string>

#include "passes/simplify/weights/affine.h"

namespace onnxfold::weights {

/// A node with a weight at input 1 and maybe a bias at input 2, into which scales and shifts can go:
/// Conv, ConvTranspose, Gemm, MatMul and the normalizations. Changes gather here until `build`.
class Layer {
 public:
  static std::optional<Layer> of(const Node* node);

  const Node& node() const { return *node_; }
  int64_t outputAxis() const { return outputAxis_; }
  int64_t outputChannels() const { return outputChannels_; }
  /// Without one, `build` puts a shift into an Add.
  bool hasBiasInput() const { return !node_->is(Op::MatMul) && !node_->is(Op::RMSNormalization); }

  /// These give the reason why they cannot, or nothing. A layer that refused is of no more use.
  std::string append(const Affine& affine);
  std::string prepend(const Affine& affine);

  const Value& build(Patch& patch, const Value& data) const;

 private:
  explicit Layer(const Node& node) : node_(&node) {}
  bool readShape();
  bool isNormalization() const;
  /// Whether axis 0 of the weight runs over the output channels. If not, it runs over the input channels.
  bool outputsFirst() const;
  bool takesAsAlpha(const Affine& affine) const;
  /// One factor per channel, as a tensor that broadcasts to the weight.
  Tensor factorsFor(const Numbers& scale, bool alongFirstAxis) const;
  std::string scaleWeight(const Numbers& scale, bool alongFirstAxis);
  std::string loadBias();
  std::string shiftInput(const Numbers& shift);

  const Node* node_;
  int64_t inputAxis_ = 1, outputAxis_ = 1, inputChannels_ = 0, outputChannels_ = 0, groups_ = 1;
  GemmParams gemm_;
  /// These two are empty while they are the node's own.
  Tensor weight_;
  Numbers bias_;
};

}  // namespace onnxfold::weights
