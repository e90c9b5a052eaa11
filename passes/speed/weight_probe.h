#pragma once

#include "core/tensor/tensor.h"

namespace onnxfold::speed {

/// Looks for a kind of number in samples of float tensors, since reading all weights would cost as much as writing the
/// model. A sample of a lazy tensor does cost that, so a large one is read only once another has had such a number.
class WeightProbe {
 public:
  explicit WeightProbe(bool (*isWanted)(float)) : isWanted_(isWanted) {}

  bool finds(const Tensor& floats);

 private:
  bool (*isWanted_)(float);
  bool hasFound_ = false;
};

}  // namespace onnxfold::speed
