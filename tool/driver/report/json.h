#pragma once

#include <string>

#include "tool/driver/bench/bench_result.h"
#include "tool/driver/check/check_result.h"
#include "tool/driver/inspect/inspect_result.h"
#include "tool/driver/optimize/optimize_result.h"
#include "tool/driver/run/run_result.h"

/// Each use case's result as one JSON document, in ASCII. A number that is not finite is null.
namespace onnxfold::report {

std::string toJson(const OptimizeResult& result);
std::string toJson(const VerifyResult& result);
std::string toJson(const BenchResult& result);
std::string toJson(const CheckResult& result);
std::string toJson(const RunResult& result);
std::string toJson(const InspectResult& result);
std::string toJson(const DiffResult& result);
std::string toJson(const std::vector<PassSummary>& passes);
std::string toJson(const DeviceList& devices);
std::string writtenJson(const ModelCounts& counts, const std::vector<std::string>& files);
std::string textJson(const std::string& text);
std::string errorJson(const std::string& message, int status);
/// The profiled steps in Chrome's trace format, which Perfetto reads: one track per model.
std::string traceJson(const BenchResult& result);

}  // namespace onnxfold::report
