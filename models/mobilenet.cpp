#include "models/classifier.h"
#include "models/examples.h"

namespace onnxfold::models {
namespace {

using namespace layers;

/// TensorFlow's "same" padding for a kernel of 3 on an even size: with stride 2, it is all at the end.
Pad samePad(int64_t stride) { return stride == 2 ? Pad(0, 1) : Pad(1); }

void addStem(Stream& graph) { graph << Scope{"stem"} << samePad(2) << Conv(32, 3).stride(2) << BatchNorm() << Relu6(); }

void addDepthwise(Stream& graph, int64_t stride) {
  graph << samePad(stride) << Conv::depthwise(3).stride(stride) << BatchNorm() << Relu6();
}

void addFeaturesV1(Stream& graph) {
  addStem(graph);
  int block = 0;
  for (const int64_t channels : {64, 128, 128, 256, 256, 512, 512, 512, 512, 512, 512, 1024, 1024}) {
    graph << Scope{cat("block", ++block)};
    addDepthwise(graph, block > 1 && channels > graph.channels() ? 2 : 1);
    graph << Conv(channels, 1) << BatchNorm() << Relu6();
  }
}

void addInvertedResidual(Stream& graph, int64_t expansion, int64_t channels, int64_t stride) {
  const Stream input = graph.branch();
  const bool isResidual = stride == 1 && channels == input.channels();
  if (expansion > 1) graph << Conv(expansion * graph.channels(), 1) << BatchNorm() << Relu6();
  addDepthwise(graph, stride);
  graph << Conv(channels, 1) << BatchNorm{isResidual ? 0.3 : 0.7};
  if (isResidual) graph << Add{input};
}

void addFeaturesV2(Stream& graph) {
  struct Stage {
    int64_t expansion, channels, blocks, stride;
  };
  addStem(graph);
  int block = 0;
  for (const Stage stage : {Stage{1, 16, 1, 1},
                            {6, 24, 2, 2},
                            {6, 32, 3, 2},
                            {6, 64, 4, 2},
                            {6, 96, 3, 1},
                            {6, 160, 3, 2},
                            {6, 320, 1, 1}}) {
    for (int64_t i = 0; i < stage.blocks; ++i) {
      graph << Scope{cat("block", ++block)};
      addInvertedResidual(graph, stage.expansion, stage.channels, i == 0 ? stage.stride : 1);
    }
  }
  graph << Scope{"features"} << Conv(1280, 1) << BatchNorm() << Relu6();
}

}  // namespace

Model mobileNetV1(uint64_t seed) { return buildClassifier("mobilenet_v1", seed, addFeaturesV1); }

Model mobileNetV2(uint64_t seed) { return buildClassifier("mobilenet_v2", seed, addFeaturesV2); }

}  // namespace onnxfold::models
