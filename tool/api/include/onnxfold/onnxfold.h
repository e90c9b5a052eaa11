#pragma once

#include <concepts>
#include <filesystem>
#include <memory>

#include "onnxfold/error.h"
#include "onnxfold/rule.h"
#include "onnxfold/tensor.h"

/// onnxfold as a library. It never prints or exits. Options mean what the command's flags of the same name do.
/// Models in memory touch no file, except that Backend::OnnxRuntime loads them from a temporary one.
namespace onnxfold::api {

/// A model's file, or the contents of such a file in memory.
class ModelSource {
 public:
  /// Strings are paths too.
  template <std::convertible_to<std::filesystem::path> Path>
  ModelSource(const Path& path) : path_(path) {}

  /// A serialized ModelProto without external data, or ONNX's text syntax. Messages and results call it `name`.
  static ModelSource fromBytes(std::string bytes, const std::string& name = "model") {
    ModelSource source(name.empty() ? "model" : name);
    source.bytes_ = std::make_shared<const std::string>(std::move(bytes));
    return source;
  }

  /// For a model in memory, its name.
  const std::filesystem::path& path() const { return path_; }
  /// Null for a file.
  const std::string* bytes() const { return bytes_.get(); }

 private:
  std::filesystem::path path_;
  std::shared_ptr<const std::string> bytes_;
};

using Shapes = std::map<std::string, std::vector<int64_t>>;

enum class Backend { Cpu, OpenCl, Reference, OnnxRuntime };

/// How models are run and compared.
struct VerifyOptions {
  Backend backend = Backend::Cpu;
  /// 0: the cores that the process may use.
  int threads = 0;
  Shapes testShapes;
  /// Real inputs, each as NAME=FILE, FILE.npz or a folder. The others are generated from the seed.
  std::vector<std::string> inputs;
  uint64_t seed = 0;
  std::optional<double> rtol, atol;
  std::optional<int> generate;
  bool strictInterface = false;
  /// Real inputs in memory.
  Tensors tensors = {};
};

struct Verification {
  enum class Status { Passed, Failed, Skipped, Unsupported };
  struct Output {
    std::string name;
    double maxAbsError = 0, maxRelError = 0;
  };

  Status status = Status::Skipped;
  /// Why it failed or could not be done.
  std::string reason;
  std::vector<Output> outputs;
  /// Where it passed: what was not shown, such as a branch that no sample took.
  std::vector<std::string> caveats;
};

enum class Target { Standard, OnnxRuntime, Conservative };
enum class Verify { WherePossible, Skip, Require };
enum class ExternalData { Auto, Always, Never };

enum class Layout { Nchw, Nhwc };

/// How the caller is to give an input: --input-type, --input-layout, --mean and --std.
struct InputFormat {
  /// Such as "uint8". If empty, the model's own.
  std::string type = {};
  std::optional<Layout> layout = {};
  std::vector<double> mean = {}, deviation = {};
};

struct OptimizeOptions {
  Target target = Target::Standard;
  std::optional<int> opset;
  Shapes inputShapes;
  bool freezeInitializers = false;
  /// Names of passes, built-in or custom: only these, if any are named; all but these.
  std::vector<std::string> passes, skip;
  /// Nodes and tensors that stay in place.
  std::vector<std::string> keep;
  /// They run beside the built-in ones, and their rewrites are verified like those.
  std::vector<Pass> customPasses;
  ExternalData externalData = ExternalData::Auto;
  /// Gather near misses.
  bool explain = false;
  Verify verify = Verify::WherePossible;
  VerifyOptions verifyOptions;
  /// A target's name or a profile's path. It takes the place of `target`.
  std::string targetProfile = {};
  /// As --last-token and --measure. The inputs and threads are those of `verifyOptions`.
  bool lastToken = false, measure = false;
  /// What the result must fit, in place of the target's own limits.
  std::vector<std::string> allowOps = {}, denyOps = {};
  std::optional<int> maxRank = {};
  bool staticShapes = false;
  /// Tensors at which to cut or split the model. Splitting needs an output path.
  std::vector<std::string> outputs = {}, splitAt = {};
  Tensors freezeInputs = {};
  /// From old names to new ones.
  std::map<std::string, std::string> rename = {};
  /// By input name; "" is as a flag without a name.
  std::map<std::string, InputFormat> inputFormats = {};
  bool float32 = false;
  /// Write inferred shapes.
  bool valueInfo = true;
};

struct OptimizeResult {
  struct Counts {
    size_t nodes = 0;
    uint64_t bytes = 0;
    std::map<std::string, size_t> ops;
  };
  struct Note {
    std::string pass, where, reason;
  };

  Counts before, after;
  /// The model and its data file, then those of a tail. Empty if verification failed: nothing is written then.
  std::vector<std::filesystem::path> files;
  /// By pass.
  std::map<std::string, size_t> rewrites;
  Verification verification;
  /// Rewrites that almost applied, and those that verification found wrong and the result does not have.
  std::vector<Note> nearMisses, rejected;
  std::vector<std::string> hints;
  /// The model, from the `optimize` that takes no output path. Empty if verification failed.
  std::string serialized = {};
};

struct RunOptions {
  Backend backend = Backend::Cpu;
  /// 0: the cores that the process may use.
  int threads = 0;
  /// For random operators.
  uint64_t seed = 0;
};

/// How long to measure. Without `runs`, until the figure is steady or `maxSeconds` have passed.
struct Timing {
  std::optional<int> runs, warmup;
  std::optional<double> maxSeconds;
};

struct BenchOptions {
  Backend backend = Backend::Cpu;
  /// These five are as in VerifyOptions.
  int threads = 0;
  Shapes testShapes;
  std::vector<std::string> inputs;
  Tensors tensors;
  uint64_t seed = 0;
  Timing timing;
  /// By how many percent the second model may be slower than the first.
  std::optional<double> maxSlowdown;
};

struct BenchResult {
  struct Latency {
    /// Its path or name.
    std::string model;
    double medianMs = 0, p90Ms = 0, minMs = 0, prepareMs = 0;
    uint64_t peakBytes = 0;
    /// Every timed run, in order.
    std::vector<double> runsMs;
  };
  /// The first model's time over the second one's: above 1, the second is faster.
  struct Speedup {
    double ratio = 1;
    /// The 95% confidence interval, from 6 runs on.
    std::optional<double> low, high;
  };

  std::string device;
  int threads = 1;
  std::vector<Latency> models;
  std::optional<Speedup> speedup;
  /// False if time ran out before the figure settled.
  bool steady = true;
  /// The second model is significantly slower than `maxSlowdown` allows.
  bool overBudget = false;
  /// Empty unless the timed kernels gave wrong outputs, which voids the figures.
  std::string wrongOutputs;
  std::vector<std::string> notes;
};

/// The gates, from `allowOps` to `maxSlowdown`, are off by default.
struct CheckOptions {
  /// Some of "spec", "shapes", "weights", "operators" and "run".
  std::vector<std::string> skip;
  /// Operators are "Conv" or "com.microsoft::FusedConv".
  std::vector<std::string> allowOps, denyOps, allowDomains;
  std::optional<int> minOpset, maxOpset;
  std::optional<uint64_t> maxBytes, maxNodes;
  bool staticShapes = false;
  /// Nothing is left to optimize for `target`.
  bool optimized = false;
  Target target = Target::Standard;
  /// A model with the same interface and outputs, or a folder with one under each checked model's name.
  std::optional<ModelSource> baseline;
  /// In percent above the baseline's latency, which is measured as `timing` says.
  std::optional<double> maxSlowdown;
  Timing timing;
  /// An ONNX test data set to run and compare.
  std::filesystem::path testData;
  VerifyOptions verifyOptions;
  /// A target's name or a profile's path. It takes the place of `target`.
  std::string targetProfile = {};
  /// Another gate.
  std::optional<int> maxRank = {};
};

struct CheckResult {
  /// From best to worst. Unsupported: the check cannot be done here.
  enum class Status { Skipped, Passed, Unsupported, Failed };
  struct Problem {
    /// `node` is empty for a problem of the whole model.
    std::string node, message, remedy;
  };
  struct Check {
    /// The model's path or name, and the check's name as the command shows it.
    std::string model, name;
    Status status = Status::Passed;
    std::vector<Problem> problems;
    /// What was seen, or why the check was skipped.
    std::string detail;
  };

  /// The worst of the checks, and at best Passed.
  Status status = Status::Passed;
  std::vector<Check> checks;
  std::vector<std::string> warnings;
};

/// Rewrites a model, verifies the result and writes it atomically. `output` may be `input`.
ONNXFOLD_API OptimizeResult optimize(const ModelSource& input, const std::filesystem::path& output,
                                     const OptimizeOptions& options = {});
/// The same, with the result in `serialized`. It must be below protobuf's limit of 2 GiB.
ONNXFOLD_API OptimizeResult optimize(const ModelSource& input, const OptimizeOptions& options = {});
/// Whether the second model computes what the first does.
ONNXFOLD_API Verification verify(const ModelSource& first, const ModelSource& second,
                                 const VerifyOptions& options = {});
/// Loads the model and runs it once. Every input that has no default must be given, and every output be a tensor.
ONNXFOLD_API Tensors run(const ModelSource& model, const Tensors& inputs, const RunOptions& options = {});
ONNXFOLD_API BenchResult bench(const ModelSource& model, const BenchOptions& options = {});
/// Times both with their runs interleaved.
ONNXFOLD_API BenchResult bench(const ModelSource& first, const ModelSource& second, const BenchOptions& options = {});
/// Validates a model, or all in a folder. Their faults are part of the result: it throws only for a wrong call.
ONNXFOLD_API CheckResult check(const ModelSource& model, const CheckOptions& options = {});
ONNXFOLD_API std::string version();

}  // namespace onnxfold::api
