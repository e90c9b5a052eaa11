#pragma once

#include "core/base/error.h"
#include "tool/driver/check/check.h"

/// The single checks. Each adds what it finds to `outcome`.
namespace onnxfold {

/// What came of trying to optimize a model until it passes the gates. One of the two is empty.
struct Repair {
  std::string command, shortfall;
};

struct CheckSubject {
  const CheckOptions& options;
  LoadedModel loaded;
  /// The options' own, with inputs that fit this model.
  VerifyOptions verify;
  /// Its path is empty if there is no baseline.
  ModelSource baseline;
  ModelSource source;
  std::optional<BenchResult> latency;
  std::optional<Repair> repair;
};

/// Validity.
void checkSpec(CheckSubject& subject, CheckOutcome& outcome);
void checkShapes(CheckSubject& subject, CheckOutcome& outcome);
void checkWeights(CheckSubject& subject, CheckOutcome& outcome);

/// Gates that only read the model.
void checkLimit(Limits::Kind kind, CheckSubject& subject, CheckOutcome& outcome);
void checkSize(CheckSubject& subject, CheckOutcome& outcome);
void checkNodeCount(CheckSubject& subject, CheckOutcome& outcome);
void checkOptimized(CheckSubject& subject, CheckOutcome& outcome);

/// Those that concern running it.
void checkOperators(CheckSubject& subject, CheckOutcome& outcome);
void checkRun(CheckSubject& subject, CheckOutcome& outcome);
void checkBaseline(CheckSubject& subject, CheckOutcome& outcome);
void checkLatency(CheckSubject& subject, CheckOutcome& outcome);

/// Whether the model is in memory, or its file is there.
bool isPresent(const ModelSource& source);
/// An error in loading or running a model, without the model's own path.
Problem problemFrom(const Error& error, const std::filesystem::path& model, std::string remedy);

}  // namespace onnxfold
