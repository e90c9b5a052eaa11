#pragma once

#include <unordered_map>

#include "passes/quantize/layer.h"

namespace onnxfold::quantize {

/// Values whose channels can each be divided by a positive number: constants in the nodes that write them take the
/// divisors, the nodes between pass them on, and the weights of the layers that read them take them back.
class ScaleGroup {
 public:
  /// Grows it from a layer's data. If that does not close, it holds just that value, which a new Mul then divides for
  /// the layers that read it.
  explicit ScaleGroup(const Layer& reader);

  bool needsMul() const { return needsMul_; }
  const Operands& values() const { return values_; }
  const std::vector<Layer>& readers() const { return readers_; }

  Outcome rebuild(const std::vector<float>& divisors, Patch& patch) const;

 private:
  /// The inputs that must be divided for the output to be, constants included.
  std::optional<std::vector<size_t>> dividedInputs(const Node& node) const;
  std::optional<Layer> layerOf(const Node& node) const;
  bool fits(const Tensor& constant) const;
  bool contains(const Value& value) const;
  bool close();

  using Built = std::unordered_map<const Node*, const Value*>;
  const Value& divided(const Value& value, const std::vector<float>& divisors, Built& built, Patch& patch) const;
  const Value& build(const Node& node, const std::vector<float>& divisors, Built& built, Patch& patch) const;

  int64_t axis_, channels_, rank_;
  Operands values_;
  std::vector<Layer> readers_;
  bool needsMul_ = false;
};

}  // namespace onnxfold::quantize
