#pragma once

#include <map>
#include <set>

#include "core/ir/graph.h"
#include "tool/driver/verify/verify_result.h"

namespace onnxfold {

/// What the cosine and the SQNR of two lists of numbers follow from.
struct Sums {
  /// The shorter list is filled up with zeros.
  void add(std::span<const float> expected, std::span<const float> actual);
  Sums& operator+=(const Sums& more);
  double cosine() const;
  double sqnr() const;

  double count = 0, signal = 0, other = 0, noise = 0;
  /// A NaN or an infinity stood where the other list had something else.
  bool isBroken = false;
};

/// Gathers how close a second model's outputs are to those of a first one, sample by sample.
class AccuracyMeter {
 public:
  /// The first model's, with its facts. Without `isThorough` there are only cosines and SQNRs.
  explicit AccuracyMeter(const Graph& graph, bool isThorough = true);

  void add(const std::vector<Datum>& expected, const std::vector<Datum>& actual);
  Accuracy result() const;
  /// Why the samples say nothing of the accuracy; empty if they do.
  std::string whyBlind() const;

 private:
  struct Share {
    std::optional<double> value() const { return total > 0 ? std::optional(sum / total) : std::nullopt; }
    double sum = 0, total = 0;
  };
  struct Output {
    std::string name;
    bool isCache = false, isLogits = false, isSelected = false, holdsClasses = false;
    std::map<int64_t, std::set<int64_t>> seams;
    Sums whole;
    /// By axis, what lies between the seams.
    std::map<int64_t, std::vector<Sums>> parts;
    Share equal, agreement, divergence, boxes;
  };

  void addTensor(Output& output, const Tensor& expected, const Tensor& actual,
                 std::optional<std::vector<float>> sorted) const;
  static void addParts(const Output& output, std::vector<OutputAccuracy>& list);

  std::vector<Output> outputs_;
  bool isThorough_;
  size_t samples_ = 0;
};

}  // namespace onnxfold
