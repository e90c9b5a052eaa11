#include "models/classifier.h"
#include "models/examples.h"

namespace onnxfold::models {
namespace {

using namespace layers;

/// A convolution with its padding, normalization and activation.
struct Unit {
  const Value& addTo(Stream& stream) const {
    if (kernel > 1) stream << Pad(kernel / 2);
    return (stream << Conv(channels, kernel).stride(stride) << BatchNorm() << Relu()).value();
  }

  int64_t channels, kernel, stride = 1;
};

void addMixedBlock(Stream& graph, const std::string& name, int64_t width) {
  graph << Scope{name};
  graph << Concat{{graph.branch() << Unit{2 * width, 1}, graph.branch() << Unit{width, 1} << Unit{2 * width, 5},
                   graph.branch() << Unit{2 * width, 1} << Unit{3 * width, 3} << Unit{3 * width, 3},
                   graph.branch() << Pad(1) << AveragePool{3, 1} << Unit{width, 1}}};
}

void addReduction(Stream& graph, const std::string& name, int64_t width) {
  graph << Scope{name};
  graph << Concat{{graph.branch() << Unit{4 * width, 3, 2},
                   graph.branch() << Unit{2 * width, 1} << Unit{3 * width, 3, 2},
                   graph.branch() << Pad(1) << MaxPool{3, 2}}};
}

void addFeatures(Stream& graph) {
  graph << Scope{"stem"} << Unit{32, 3, 2} << Pad(1) << MaxPool{3, 2} << Unit{96, 3} << Pad(1) << MaxPool{3, 2};
  addMixedBlock(graph, "mixed1", 32);
  addMixedBlock(graph, "mixed2", 32);
  addReduction(graph, "reduce1", 32);
  addMixedBlock(graph, "mixed3", 64);
  addReduction(graph, "reduce2", 64);
  addMixedBlock(graph, "mixed4", 96);
}

}  // namespace

Model inception(uint64_t seed) { return buildClassifier("inception", seed, addFeatures); }

}  // namespace onnxfold::models
