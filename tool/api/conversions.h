#pragma once

#include "onnxfold/onnxfold.h"
#include "tool/driver/check/check.h"
#include "tool/driver/optimize/optimize.h"
#include "tool/driver/run/run.h"

/// Between the public types and the driver's.
namespace onnxfold {

/// Throws BadInput unless ONNX's text syntax has such a type.
ElementType elementTypeNamed(std::string_view name);
/// It points into `given`, as does a check's baseline.
ModelSource toDriver(const api::ModelSource& given);
VerifyOptions toDriver(const api::VerifyOptions& given);
/// Without the custom passes.
OptimizeOptions toDriver(const api::OptimizeOptions& given);
RunOptions toDriver(const api::Tensors& inputs, const api::RunOptions& given);
BenchOptions toDriver(const api::BenchOptions& given);
CheckOptions toDriver(const api::CheckOptions& given);

api::Verification toPublic(const VerifyResult& result);
api::OptimizeResult toPublic(OptimizeResult result);
api::Tensors toPublic(const SampleOutputs& result);
api::BenchResult toPublic(const BenchResult& result);
api::CheckResult toPublic(const CheckResult& result);

}  // namespace onnxfold
