#pragma once

#include <map>

#include "runtime/opencl/device/queue.h"

namespace onnxfold::opencl {

/// One way to compute a step. Its name is the step's method.
struct Candidate {
  std::string name;
  std::function<Step()> lower;
};

/// Picks among the candidates for a problem: by the device's cached timings if there are some, by measuring if it
/// was asked to tune, and else the first one.
class Tuner {
 public:
  Tuner(Queue& queue, bool measures);

  /// `problem` names all that the timings depend on.
  Step choose(const std::string& problem, const std::vector<Candidate>& candidates);

 private:
  const Candidate& pick(const std::string& problem, const std::vector<Candidate>& candidates);
  /// The problem, then a line "NANOSECONDS NAME" for each candidate that runs, the fastest first.
  std::string measure(const std::string& problem, const std::vector<Candidate>& candidates);

  Queue& queue_;
  bool measures_;
  /// From $ONNXFOLD_OPENCL_METHOD: the first candidate whose name holds it wins.
  std::string forced_;
  std::map<std::string, std::string> timings_;
};

}  // namespace onnxfold::opencl
