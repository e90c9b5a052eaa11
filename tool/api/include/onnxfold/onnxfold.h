#pragma once

#include <filesystem>
#include <stdexcept>

#include "onnxfold/rule.h"

/// onnxfold as a library. It never prints or exits. Options mean what the command's flags of the same name do.
namespace onnxfold::api {

class ONNXFOLD_API Error : public std::runtime_error {
 public:
  enum class Kind {
    BadInput,     ///< A wrong option, an unreadable or invalid model, a failed write.
    Unsupported,  ///< It cannot be done here, or a limit is passed.
  };

  Error(Kind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  Kind kind() const { return kind_; }

 private:
  Kind kind_;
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

struct OptimizeOptions {
  Target target = Target::Standard;
  std::optional<int> opset;
  Shapes inputShapes;
  bool freezeInitializers = false;
  /// Names of passes, built-in or custom: only these, if any are named; all but these.
  std::vector<std::string> passes, skip;
  /// Nodes and tensors that stay in place.
  std::vector<std::string> keep;
  /// At most 32. They run beside the built-in ones, and their rewrites are verified like those.
  std::vector<Pass> customPasses;
  ExternalData externalData = ExternalData::Auto;
  /// Gather near misses.
  bool explain = false;
  Verify verify = Verify::WherePossible;
  VerifyOptions verifyOptions;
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
  /// The model and its data file. Empty if verification failed: nothing is written then.
  std::vector<std::filesystem::path> files;
  /// By pass.
  std::map<std::string, size_t> rewrites;
  Verification verification;
  /// Rewrites that almost applied, and those that verification found wrong and the result does not have.
  std::vector<Note> nearMisses, rejected;
  std::vector<std::string> hints;
};

/// Rewrites a model, verifies the result and writes it atomically. `output` may be `input`.
ONNXFOLD_API OptimizeResult optimize(const std::filesystem::path& input, const std::filesystem::path& output,
                                     const OptimizeOptions& options = {});
/// Whether the second model computes what the first does.
ONNXFOLD_API Verification verify(const std::filesystem::path& first, const std::filesystem::path& second,
                                 const VerifyOptions& options = {});
ONNXFOLD_API std::string version();

}  // namespace onnxfold::api
