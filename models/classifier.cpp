#include "models/classifier.h"

namespace onnxfold::models {

using namespace layers;

Model buildClassifier(const std::string& name, uint64_t seed, void (*features)(Stream&)) {
  Builder builder(18, name);
  Stream graph(builder, builder.input("image", ElementType::Float, {Dim::symbol("batch"), 3, 224, 224}), seed);
  features(graph);
  graph << Scope{"head"} << GlobalAveragePool() << Flatten() << Dense{1000};
  builder.output("logits", graph.value());
  return builder.finish();
}

}  // namespace onnxfold::models
