#pragma once

#include <optional>
#include <string>
#include <vector>

namespace onnxfold {

enum class VerifyStatus { Passed, Failed, Skipped, Unsupported };

/// The worst that was seen of one tensor, over all samples.
struct TensorDifference {
  std::string name;
  bool matches = true;
  /// The relative error is a share of the tensor's largest value. Both are infinite where shapes or NaNs differ.
  double maxAbsError = 0, maxRelError = 0;
  /// What differs, or why the comparison shows nothing; may be empty.
  std::string note;
};

struct Divergence {
  std::string tensor, node, op;
  /// The sample, and what differs.
  std::string detail;
};

struct VerifyResult {
  VerifyStatus status = VerifyStatus::Skipped;
  /// One sentence on why it failed or could not be done.
  std::string reason;
  std::vector<TensorDifference> outputs;
  std::optional<Divergence> firstDivergence;
  /// One sentence each. Any of them fails the verification.
  std::vector<std::string> interfaceChanges;
  /// The labels of the samples that ran.
  std::vector<std::string> samples;
  size_t innerTensorsCompared = 0;
  /// Operators that could not run. If any, the regions around them were compared on their own.
  std::vector<std::string> bypassedOperators;
  std::vector<std::string> notes;
  std::string backend, device;
  double ms = 0;
};

}  // namespace onnxfold
