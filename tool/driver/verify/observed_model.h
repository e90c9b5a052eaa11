#pragma once

#include <functional>
#include <unordered_set>

#include "runtime/backend/observer.h"
#include "runtime/backend/runner.h"
#include "tool/driver/verify/coverage.h"
#include "tool/driver/verify/jitter.h"

namespace onnxfold {

/// One of the tensors that are watched in a run: its index, and in a loop its trip.
using Slot = std::pair<size_t, int>;
using Recording = std::map<Slot, Datum>;

/// How to run a model other than as it is written.
struct RunOverrides {
  /// These Ifs take the branch that their condition does not name.
  NodeSet flipped;
  /// Beyond so many runs of subgraphs it gives up.
  int64_t maxTrips = INT64_MAX;
};

/// A model on the project's own runtime, with some of its tensors in sight. Its 16-bit tensors are rounded after every
/// node, which the tuned backends would not do, so that an overflow shows.
class ObservedModel final : private Observer {
 public:
  struct Setup {
    /// The outputs, then inner tensors.
    Operands watched;
    /// Later nodes read what a visit leaves.
    bool replaces = false;
    /// Each may be null.
    const Jitter* jitter = nullptr;
    Coverage* coverage = nullptr;
  };
  using Visit = std::function<void(Slot, Datum&)>;

  ObservedModel(const Model& model, RuntimeOptions runtime, Setup setup);

  /// Shows `visit` each watched tensor, of a loop only in its first trips. With `jitterRun`, rounded numbers move.
  void run(const Feed& feed, const RunOverrides& overrides, const Visit& visit, std::optional<int> jitterRun = {});

  const Runner& runner() const { return *runner_; }
  /// Of the last run.
  int64_t trips() const { return trips_; }
  bool hasEntered(const Graph& body) const { return entered_.contains(&body); }

 private:
  Interest interestIn(const Value& value, ElementType type) const override;
  void observe(const Value& value, Datum& datum) override;
  const Graph* enter(const Graph& body) override;

  const Model& model_;
  Setup setup_;
  std::unordered_map<const Value*, size_t> indices_;
  std::unique_ptr<Runner> runner_;

  const RunOverrides* overrides_ = nullptr;
  const Visit* visit_ = nullptr;
  std::optional<int> jitterRun_;
  std::vector<int> visits_;
  int64_t trips_ = 0;
  std::unordered_set<const Graph*> entered_;
};

}  // namespace onnxfold
