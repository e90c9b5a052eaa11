#pragma once

#include <map>

#include "passes/lower/formula.h"

namespace onnxfold::lower {

/// What stands for a node's outputs. An unused one may be null or missing. None at all: this way does not apply.
struct Results : Operands {
  using Operands::Operands;
  Results(const Term& only) : Operands{only} {}
};
Results outputsOf(const Node& node);

/// One way to write a node with other operators. It may throw Unsupported to say why it cannot.
using Decomposition = Results (*)(Formula& f);

/// For each operator the ways to try, the best one first. They may lead in circles: the search sees to that.
class Decompositions {
 public:
  static const std::vector<Decomposition>& of(Op op);

  void add(const std::vector<Op>& ops, Decomposition way);

 private:
  std::map<Op, std::vector<Decomposition>> ways_;
};

void addActivations(Decompositions& table);
void addArithmetic(Decompositions& table);
void addAttention(Decompositions& table);
void addIndexing(Decompositions& table);
void addLogic(Decompositions& table);
void addMatrices(Decompositions& table);
void addNorms(Decompositions& table);
void addQuantized(Decompositions& table);
void addRandom(Decompositions& table);
void addRecurrent(Decompositions& table);
void addReductions(Decompositions& table);
void addReshaping(Decompositions& table);
void addSampling(Decompositions& table);
void addSpectra(Decompositions& table);

/// These take any operator.
Results byFunctionBody(Formula& f);
Results atLowerRank(Formula& f);
Results inInt32(Formula& f);
Results inWiderType(Formula& f);

/// Shared between the families.
Term activate(const ActivationParams& params, const Term& x);
/// The normalized values, then the mean if `centers`, and the reciprocal of the deviation.
std::vector<Term> normalize(const Term& x, const Ints& axes, float epsilon, bool centers);
/// Negative ones count from the end of an axis of this size.
Term wrapIndices(const Term& indices, const Term& size);
Term dequantize(const Term& x, const Term& scale, const Value* zeroPoint, int64_t axis);

}  // namespace onnxfold::lower
