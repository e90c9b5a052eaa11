#pragma once

#include "core/builder/node_factory.h"
#include "tests/random/trial.h"

namespace onnxfold::test {

/// Adds random motifs to a model's main graph, whose facts must be inferred.
class Grower : public NodeFactory {
 public:
  using Motif = const Value& (*)(Grower & grower, const Value& x);

  Grower(Model& model, Random& source);

  /// The result of a motif on a float tensor of known rank. Null if the one drawn does not fit.
  const Value* grow(const Value& x);
  const Value& constant(Tensor value) override;

  int64_t between(int64_t low, int64_t high) { return random.between(low, high); }
  bool chance(double probability) { return random.chance(probability); }
  /// These throw where the value has no such thing, which abandons the motif.
  int64_t anyAxis(const Value& x);
  static int64_t staticSize(const Value& x, int64_t axis);
  const Value& weights(const Shape& shape, double low = -1, double high = 1);
  /// An earlier result of the same shape, or else x itself.
  const Value& peerOf(const Value& x);

  Random& random;
  /// Values that are not float, and so go straight to the outputs.
  Operands sideOutputs;

 protected:
  Node& store(std::unique_ptr<Node> node) override;

 private:
  std::string freshName();

  Graph& graph_;
  Operands results_;
  std::vector<Node*> added_;
};

std::vector<Grower::Motif> layerMotifs();
std::vector<Grower::Motif> shapeMotifs();

/// Infers the facts, and declares each output with its type and rank. Throws where the model is provably invalid.
void declareOutputs(Model& model);

}  // namespace onnxfold::test
