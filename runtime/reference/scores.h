#pragma once

#include "runtime/reference/arrays.h"
#include "runtime/reference/call.h"

/// What the classifiers and regressors of ai.onnx.ml share. Scores are [samples, classes or targets].
namespace onnxfold::reference {

/// The input as [samples, features]; a vector is one sample.
Tensor samplesOf(const Call& call);
/// After the node's post_transform.
Tensor transformed(const Call& call, const Reals& scores, ElementType type = ElementType::Float);
/// From the score of the second of two classes, both: `total` minus it, and itself.
Reals withComplement(const Reals& scores, double total);
/// The label of the first largest of each row of `votes` as output 0, and the transformed `scores` as output 1.
void giveClasses(Call& call, const Reals& votes, const Reals& scores);

}  // namespace onnxfold::reference
