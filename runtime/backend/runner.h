#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "core/base/limits.h"
#include "core/ir/model.h"
#include "core/ops/schemas.h"

namespace onnxfold {

class Observer;

/// Inputs by name. One that has a default may be left out.
using Feed = std::map<std::string, Datum>;

enum class BackendKind { Cpu, OpenCl, Reference, OnnxRuntime };

struct RuntimeOptions {
  BackendKind backend = BackendKind::Cpu;
  /// 0: the cores that the process may use.
  int threads = 0;
  /// The widest instruction set to use, such as "avx2"; empty for no limit.
  std::string isa;
  /// The OpenCL device; -1 for the first GPU, or else the first device.
  int device = -1;
  /// Whether a node that the OpenCL device cannot take may run on the CPU.
  bool allowFallback = true;
  /// Search for the device's best kernel settings, and cache them.
  bool tune = false;
  /// The model runs only a few times, so kernels should not spend long on preparing weights.
  bool shortLived = false;
  /// With a random operator's own seed, or else its output's name, this seeds it.
  uint64_t seed = 0;
  /// May be null, and must be for ONNX Runtime. It has to outlive the runner.
  Observer* observer = nullptr;
  /// ONNX Runtime only: the model's file, and whether its own optimizations are on.
  std::string modelPath;
  bool onnxRuntimeOptimizes = false;
  /// May be null: operators that ONNX defines as functions then run only if they have a kernel.
  const Schemas* schemas = nullptr;
  /// Of all Loop nodes in one run.
  int64_t maxLoopTrips = limits::kLoopTrips;
};

/// One step of a run: a node, or a group that runs as one kernel.
struct StepProfile {
  /// The first node's label, and all operators joined by "+".
  std::string node, ops;
  std::string kernel, backend;
  double ms = 0, flops = 0, bytes = 0;
};

/// A node that ran on the CPU though another backend was asked for.
struct Fallback {
  std::string node, op, reason;
};

/// Runs one model as it is written. Not for use from two threads at once.
class Runner {
 public:
  virtual ~Runner() = default;

  /// The graph's outputs in order. The first run with new shapes plans and prepares.
  /// Throws Unsupported for an operator that cannot run, and BadInput for inputs that do not fit.
  virtual std::vector<Datum> run(const Feed& inputs) = 0;
  /// The same, and adds each step with its time, if the runner can.
  virtual std::vector<Datum> runTimed(const Feed& inputs, std::vector<StepProfile>& /*steps*/) { return run(inputs); }
  std::vector<StepProfile> profile(const Feed& inputs) {
    std::vector<StepProfile> steps;
    runTimed(inputs, steps);
    return steps;
  }
  /// Of the runs so far.
  virtual std::vector<Fallback> fallbacks() const { return {}; }
  /// Arenas, scratch and packed weights.
  virtual uint64_t peakBytes() const { return 0; }
  /// The instruction set or the device, for reports.
  virtual std::string device() const = 0;
  virtual int threads() const { return 1; }
};

}  // namespace onnxfold
