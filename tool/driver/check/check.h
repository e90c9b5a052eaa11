#pragma once

#include <filesystem>
#include <set>

#include "passes/engine/options.h"
#include "tool/driver/bench/bench.h"
#include "tool/driver/check/check_result.h"
#include "tool/driver/verify/verify.h"

namespace onnxfold {

/// What a team asks of its models beyond being valid. Each is off by default.
struct Gates {
  /// What the target accepts, with those of `limits` that are set in their place.
  Limits accepted() const;

  Target target = Target::builtIn().front();
  Limits limits;
  std::optional<uint64_t> maxBytes, maxNodes;
  /// Nothing is left to optimize for `target`.
  bool optimized = false;
  /// A model, or a folder with one under each checked model's name. None if its path is empty.
  ModelSource baseline;
  /// In percent above the baseline's latency.
  std::optional<double> maxSlowdown;
};

struct CheckOptions {
  /// Some of `skippableChecks`.
  std::vector<std::string> skip;
  Gates gates;
  /// Inputs, runtime and tolerances of every run.
  VerifyOptions verify;
  /// Names in settings that also serve models which are not checked now, so that no model need have them.
  std::set<std::string> sharedNames;
  /// How long to measure; its inputs and runtime are not used.
  BenchOptions bench;
  /// The `optimize` commands of remedies get --no-config.
  bool remediesSkipConfig = false;
  Progress progress;
};

/// Adds to `sharedNames` all that the options name so far.
void shareNames(CheckOptions& options);

std::vector<std::string> skippableChecks();
/// The .onnx and .onnxtxt files in a folder and below it, without hidden ones.
std::set<std::filesystem::path> modelsUnder(const std::filesystem::path& folder);

/// A source may also be a folder to search for models. A model's faults are part of the result.
/// It throws BadInput only for a wrong call, such as a path that is not there.
CheckResult check(const std::vector<ModelSource>& sources, const CheckOptions& options);
/// The same with options for each model that is found. They must outlive the call.
CheckResult check(const std::vector<ModelSource>& sources, const Progress& progress,
                  const std::function<const CheckOptions&(const std::filesystem::path& model)>& optionsFor);

}  // namespace onnxfold
