#include "models/examples.h"

#include <array>

namespace onnxfold::models {

std::span<const Example> examples() {
  static constexpr std::array<Example, 4> kExamples = {{
      {"resnet-50", "ResNet-50", resNet50},
      {"mobilenet-v1", "MobileNet v1", mobileNetV1},
      {"mobilenet-v2", "MobileNet v2", mobileNetV2},
      {"inception", "a small network of Inception blocks", inception},
  }};
  return kExamples;
}

}  // namespace onnxfold::models
