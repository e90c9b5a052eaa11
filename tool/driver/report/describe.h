#pragma once

#include "tool/driver/bench/bench_result.h"
#include "tool/driver/check/check_result.h"
#include "tool/driver/inspect/inspect_result.h"
#include "tool/driver/optimize/optimize_result.h"
#include "tool/driver/report/document.h"
#include "tool/driver/run/run_result.h"

/// Each use case's result as a document.
namespace onnxfold::report {

/// With `explain`, the terminal too shows each rewrite and near miss.
Document describeOptimize(const OptimizeResult& result, bool explain);
Document describeVerify(const VerifyResult& result, const std::string& first, const std::string& second);
/// With `profile`, the terminal too shows each step.
Document describeBench(const BenchResult& result, bool profile);
Document describeCheck(const CheckResult& result);
Document describeRun(const RunResult& result);
Document describeInspect(const InspectResult& result);
Document describeDiff(const DiffResult& result);
Document describePasses(const std::vector<PassSummary>& passes);
Document describeDevices(const DeviceList& devices);

}  // namespace onnxfold::report
