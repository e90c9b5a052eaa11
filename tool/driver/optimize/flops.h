#pragma once

#include "tool/driver/run/generate.h"

namespace onnxfold {

/// The floating-point operations of one run.
struct Work {
  double flops = 0;
  std::map<std::string, double> byOperator;
  /// Nodes whose sizes are not known, and whether any of them may be a matter of weight.
  size_t uncountedNodes = 0;
  bool lacksProducts = false;
};

/// The shapes that a run would give the dynamic inputs. The model needs its facts.
InputShapes shapesToCountAt(const Model& model, const InputShapes& given);
/// "image=[1,3,224,224], …".
std::string describeShapes(const InputShapes& shapes);
/// Of an If, the branch with more work counts. What follows from constants alone does not.
Work countWork(const Model& model);
/// The same with these shapes for the dynamic inputs. It infers the facts of a copy.
Work countWorkAt(const Model& model, const InputShapes& shapes);

}  // namespace onnxfold
