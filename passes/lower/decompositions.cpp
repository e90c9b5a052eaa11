#include "passes/lower/decompositions.h"

#include "core/ir/clone.h"
#include "passes/lower/respell.h"

namespace onnxfold::lower {

Results outputsOf(const Node& node) {
  Results outputs;
  for (size_t i = 0; i < node.outputCount(); ++i) outputs.push_back(&node.output(i));
  return outputs;
}

void Decompositions::add(const std::vector<Op>& ops, Decomposition way) {
  for (const Op op : ops) ways_[op].push_back(way);
}

const std::vector<Decomposition>& Decompositions::of(Op op) {
  static const Decompositions all = [] {
    std::vector<Op> ops(static_cast<size_t>(Op::Count));
    for (size_t i = 0; i < ops.size(); ++i) ops[i] = static_cast<Op>(i);
    Decompositions table;
    table.add(ops, atLowerRank);
    table.add(ops, inInt32);
    for (const auto family :
         {addActivations, addArithmetic, addAttention, addIndexing, addLogic, addMatrices, addNorms, addQuantized,
          addRandom, addRecurrent, addReductions, addReshaping, addSampling, addSpectra})
      family(table);
    table.add(ops, byFunctionBody);
    table.add(ops, inWiderType);
    return table;
  }();
  return all.ways_.at(op);
}

Results byFunctionBody(Formula& f) {
  const Schemas& schemas = *f.patch().options().schemas;
  const Node& node = f.node();
  std::unique_ptr<Graph> body = schemas.functionBody(node);
  // An operator may have gained its body in a later opset.
  if (!body && !node.is(Op::Unknown) && isStandardDomain(node.domain()) && !node.hasSubgraphs() &&
      node.opset() < kNewestOpset)
    body = schemas.functionBody(respell(node, kNewestOpset, f, schemas));
  if (!body) return {};
  const Operands inputs = (f.nodes().empty() ? node : *f.nodes().back()).allInputs();
  ValueMap map;
  for (size_t i = 0; i < body->inputs().size(); ++i) map[body->inputs()[i]] = inputs.at(i);
  for (const Value* constant : body->initializers()) map[constant] = &f.constant(*constant->initializer());
  for (const Node* inner : body->nodes()) {
    if (inner->is(Op::Constant) && inner->output().constant() != nullptr) {
      map[&inner->output()] = &f.constant(*inner->output().constant());
    } else if (inner->inputCount() > 0 && !inner->hasInput(inner->inputCount() - 1) && !inner->hasSubgraphs()) {
      // ONNX Runtime may crash on a last input that is left out by an empty name.
      const Node& shorter = f.addLike(*inner, cloneNode(*inner, map)->inputs());
      for (size_t i = 0; i < inner->outputCount(); ++i) map[&inner->output(i)] = &shorter.output(i);
    } else {
      f.adopt(cloneNode(*inner, map));
    }
  }
  Results outputs;
  for (const Value* output : body->outputs()) outputs.push_back(map.at(output));
  return outputs;
}

}  // namespace onnxfold::lower
