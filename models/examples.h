#pragma once

#include <span>
#include <string_view>

#include "core/ir/model.h"

/// Well-known architectures as converters from TensorFlow write them: with explicit Pads and BatchNormalizations.
/// Each maps `image` to `logits`, with a dynamic batch. The weights are seeded, not trained.
namespace onnxfold::models {

Model resNet50(uint64_t seed);
Model mobileNetV1(uint64_t seed);
Model mobileNetV2(uint64_t seed);
Model inception(uint64_t seed);

struct Example {
  std::string_view name, description;
  Model (*build)(uint64_t seed);
};

std::span<const Example> examples();

}  // namespace onnxfold::models
