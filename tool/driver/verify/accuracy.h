#pragma once

#include "tool/driver/verify/compared_model.h"
#include "tool/driver/verify/verify.h"

namespace onnxfold {

/// A runner that computes as a deployed model would: ONNX Runtime with its own optimizations, which alone use integer
/// kernels, and onnxfold's runtime with float16 rounded after each node.
std::unique_ptr<Runner> deploy(const Subject& subject, RuntimeOptions runtime);

/// Fills in the accuracy of the outputs. With a budget among the options, it also gives the status and its reason.
/// `inlined` is the first model without functions, in which the parts of an output can be found.
void measureAccuracy(const Subject& first, const Subject& second, const Samples& samples, const VerifyOptions& options,
                     VerifyResult& result, const Graph* inlined = nullptr);

/// "the lowest cosine is 0.9953, of 'logits'".
std::string describeWorst(const Accuracy& accuracy);

}  // namespace onnxfold
