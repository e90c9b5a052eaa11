#include "passes/engine/patch.h"

#include "passes/engine/known_sizes.h"

namespace onnxfold {

Patch::Patch(const Node& root, const Model& model, const RewriteOptions& options, const KnownSizes& sizes)
    : NodeFactory(model.opset(), options.schemas), root_(root), model_(model), options_(options), sizes_(sizes) {}

// Last first, since a node's subgraph may use an earlier node.
Patch::~Patch() {
  while (!nodes_.empty()) nodes_.pop_back();
}

std::string Patch::refusalOf(Op op) const {
  if (op == Op::Unknown || opset() == 0 || opset() > kNewestOpset) return "the opset is not known";
  if (isStandardDomain(opDomain(op)))
    return opset() < firstOpset(op) ? cat(opType(op), " needs --opset ", firstOpset(op)) : "";
  return target().prefers(Form::ContribOps) ? "" : cat("the target does not take ", opType(op));
}

bool Patch::isNeverZero(const Dim& size) const { return sizes_.isNeverZero(size); }

bool Patch::mayRequireNonZero(const Dim& size) const {
  return target().prefers(Form::NonemptyInputs) ? sizes_.isZeroOnlyForEmptyInputs(size) : isNeverZero(size);
}

const Value& Patch::constant(Tensor value) { return *constants_.emplace_back(Graph::createConstant(std::move(value))); }

void Patch::rewire(const Value& old, const Value& now) { rewires_.emplace_back(&old, &now); }

Outcome Patch::replace(const Node& old, const Value& now) {
  rewire(old.output(), now);
  return done();
}

Outcome Patch::replace(const Node& old, const Node& now) {
  for (size_t i = 0; i < old.outputCount() && i < now.outputCount(); ++i) rewire(old.output(i), now.output(i));
  return done();
}

Node& Patch::store(std::unique_ptr<Node> node) { return *nodes_.emplace_back(std::move(node)); }

}  // namespace onnxfold
