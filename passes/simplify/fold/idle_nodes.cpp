#include "core/ops/nn_params.h"
#include "passes/simplify/simplify.h"

namespace onnxfold {
namespace {

Outcome removeUnused(const Node& node, Patch& patch) {
  for (size_t i = 0; i < node.outputCount(); ++i) {
    if (node.usesOutput(i)) return noMatch();
  }
  return patch.done();
}

Outcome dropMaxPoolIndices(const Node& pool, Patch& patch) {
  if (pool.outputCount() < 2 || pool.usesOutput(1)) return noMatch();
  return patch.replace(pool, patch.addNode({pool.op(), pool.opset(), pool.inputs(), pool.attributes()}));
}

Outcome bypassIdentity(const Node& identity, Patch& patch) { return patch.replace(identity, identity.input(0)); }

Outcome bypassDropout(const Node& dropout, Patch& patch) {
  const auto params = tryRead<DropoutParams>(dropout);
  if (!params || !params->isIdle()) return miss(dropout, "it may be in training mode");
  if (dropout.usesOutput(1)) return miss(dropout, "its mask is used");
  return patch.replace(dropout, dropout.input(0));
}

}  // namespace

Pass removeDeadPass() {
  return {.name = "remove-dead",
          .description = "Removes nodes, weights and MaxPool indices that no output needs (DCE).",
          .rules = {{.name = "unused-node", .apply = removeUnused, .takesInvalidNodes = true},
                    {"unused-indices", {Op::MaxPool}, dropMaxPoolIndices}}};
}

Pass removeIdentitiesPass() {
  return {.name = "remove-identities",
          .description = "Removes Identity, and Dropout outside training.",
          .rules = {{"identity", {Op::Identity}, bypassIdentity}, {"idle-dropout", {Op::Dropout}, bypassDropout}}};
}

}  // namespace onnxfold
