#pragma once

#include "tool/driver/bench/bench_result.h"
#include "tool/driver/optimize/optimize_result.h"
#include "tool/driver/report/document.h"

/// Parts that several documents have.
namespace onnxfold::report {

/// The graphs under these titles, with what the other results say of their nodes. Nothing without `graphs`.
struct GraphSources {
  const std::vector<GraphOutline>& graphs;
  std::vector<std::string> titles;
  const Journal* journal = nullptr;
  const VerifyResult* verification = nullptr;
  const BenchResult* latency = nullptr;
  const QuantizeResult* quantization = nullptr;
};
void addGraph(Document& document, const GraphSources& sources);
/// Nodes, size and operators, before and after.
void addCounts(Document& document, const ModelCounts& before, const ModelCounts& after);
Text verificationVerdict(const VerifyResult& result);
void addVerification(Document& document, const VerifyResult& result, bool isDetail);
/// The outputs, then the layers.
void addAccuracy(Document& document, const Accuracy& accuracy);
Text accuracyVerdict(const Accuracy& accuracy);
/// The layers by precision, and the mixes that were tried.
void addQuantization(Document& document, const QuantizeResult& result);
Text speedFinding(const QuantizeResult& result);
/// `unsupported` is the case's outcome where verifying could not be done.
void addVerificationCase(Document& document, const VerifyResult& result, const std::string& suite,
                         TestCase::Outcome unsupported);
void addLatency(Document& document, const BenchResult& result, bool profile);
/// The time of each step. With `shown`, the terminal lists them too.
void addProfile(Document& document, const Measurement& measurement, bool shown);
void addFallbacks(Document& document, const std::vector<Fallback>& fallbacks, const std::string& model);
/// One sentence for each runtime: the median, or the speed-up with its interval.
std::vector<Text> latencyFindings(const BenchResult& result);
/// "onnxfold's cpu backend" or "ONNX Runtime".
std::string runtimeName(const std::string& backend);

}  // namespace onnxfold::report
