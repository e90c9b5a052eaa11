#pragma once

#include "runtime/backend/runner.h"

namespace onnxfold {

/// The model must be sorted, and outlive the runner. Its inferred facts are not used.
std::unique_ptr<Runner> makeRunner(const Model& model, const RuntimeOptions& options);

/// Why no backend can run a node, whatever its inputs; empty if one may. Looks into subgraphs and functions.
std::string whyUnsupported(const Node& node, const Model& model, const Schemas* schemas);

}  // namespace onnxfold
