#include <array>

#include "models/classifier.h"
#include "models/examples.h"

namespace onnxfold::models {
namespace {

using namespace layers;

void addBottleneck(Stream& graph, int64_t width, int64_t stride) {
  Stream shortcut = graph.branch();
  if (stride > 1 || graph.channels() != 4 * width) shortcut << Conv(4 * width, 1).stride(stride) << BatchNorm{0.7};
  graph << Conv(width, 1) << BatchNorm() << Relu();
  graph << Pad(1) << Conv(width, 3).stride(stride) << BatchNorm() << Relu();
  graph << Conv(4 * width, 1) << BatchNorm{0.25} << Add{shortcut} << Relu();
}

void addFeatures(Stream& graph) {
  graph << Scope{"stem"} << Pad(3) << Conv(64, 7).stride(2) << BatchNorm() << Relu() << Pad(1) << MaxPool{3, 2};
  constexpr std::array kBlocks = {3, 4, 6, 3};
  for (int stage = 0; stage < 4; ++stage) {
    for (int block = 0; block < kBlocks[stage]; ++block) {
      graph << Scope{cat("layer", stage + 1, '.', block)};
      addBottleneck(graph, 64 << stage, stage > 0 && block == 0 ? 2 : 1);
    }
  }
}

}  // namespace

Model resNet50(uint64_t seed) { return buildClassifier("resnet50", seed, addFeatures); }

}  // namespace onnxfold::models
