#pragma once

#include <unordered_set>

#include "core/ir/model.h"
#include "core/ops/schemas.h"

/// Makes two models of one, and one of the two again.
namespace onnxfold {

struct Parts {
  /// It computes the named tensors, and gives what else the tail or the caller needs of its nodes.
  Model head;
  /// It takes outputs of the head, and inputs of the whole, by their names.
  Model tail;
};

/// Throws BadInput for a name that no node computes, and if nothing is left for the tail.
Parts splitModel(const Model& model, const Strings& names, const Schemas* schemas);
/// The parts as one model with the interface of `whole`. Each node keeps its opset.
Model joinModels(const Model& head, const Model& tail, const Model& whole);

/// The main graph's values that may differ from run to run. Infers the facts, with dimensions of one name kept apart.
std::unordered_set<const Value*> findVariables(Model& model, const Schemas* schemas);

}  // namespace onnxfold
