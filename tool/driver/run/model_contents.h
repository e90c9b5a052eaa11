#pragma once

#include <string>
#include <vector>

#include "core/ir/model.h"

namespace onnxfold {

/// The nodes of the main graph, of subgraphs and of local functions.
std::vector<const Node*> everyNode(const Model& model);

struct Weight {
  const Value* value;
  Tensor tensor;
};

/// The initializers and Constant nodes of the same graphs.
std::vector<Weight> everyWeight(const Model& model);

/// Whether a node gives float16. The model needs its facts.
bool computesInHalf(const Model& model);

/// "ai.onnx" for the default domain, whichever way it is spelled.
std::string domainLabel(std::string_view domain);

}  // namespace onnxfold
