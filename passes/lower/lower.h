#pragma once

#include "passes/engine/journal.h"
#include "passes/engine/pass.h"

/// Makes a model fit its target: its opset, operators, types and ranks.
namespace onnxfold::lower {

/// Gives the model the nearest opset that the target accepts, and with it each node that reads the same there.
void adoptOpset(Model& model, const RewriteOptions& options);
/// Rewrites the other nodes.
Pass convertOpsetPass();
/// Gives a converted model the IR version of its opset's time, or the lowest later one that holds its types.
void settleIrVersion(Model& model);

Pass lowerPass();

/// What the limits still refuse of a rewritten model, and the nodes that could not be converted. Each message says
/// why no decomposition served.
std::vector<Limits::Violation> findMisfits(const Model& model, const Limits& limits, const Journal& journal);

}  // namespace onnxfold::lower
