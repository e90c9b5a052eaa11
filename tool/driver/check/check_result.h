#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "tool/driver/bench/bench_result.h"

namespace onnxfold {

/// From best to worst. Unsupported: the check cannot be done here.
enum class CheckStatus { Skipped, Passed, Unsupported, Failed };

struct Problem {
  /// Empty for a problem of the whole model.
  std::string node;
  std::string message, remedy;
};

struct CheckOutcome {
  std::string name;
  CheckStatus status = CheckStatus::Passed;
  std::vector<Problem> problems;
  /// What was seen, or why the check was skipped. May be empty.
  std::string detail;
  double ms = 0;
};

struct ModelChecks {
  CheckStatus status() const {
    CheckStatus worst = CheckStatus::Passed;
    for (const CheckOutcome& check : checks) worst = std::max(worst, check.status);
    return worst;
  }

  std::string path;
  std::vector<CheckOutcome> checks;
  /// The baseline against the model, if latency is gated.
  std::optional<BenchResult> latency;
  std::vector<std::string> warnings;
};

struct CheckResult {
  CheckStatus status() const {
    CheckStatus worst = CheckStatus::Passed;
    for (const ModelChecks& model : models) worst = std::max(worst, model.status());
    return worst;
  }

  std::vector<ModelChecks> models;
};

}  // namespace onnxfold
