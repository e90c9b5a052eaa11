#include "tests/differential/witness.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/base/child_process.h"
#include "runtime/onnxruntime/onnxruntime_runner.h"
#include "tests/io/support.h"
#include "tool/driver/optimize/optimize.h"

namespace onnxfold::test {
namespace {

constexpr Allowance kAllowance{.bytes = uint64_t{4} << 30, .seconds = 60};
constexpr const char* kTargets[] = {"standard", "conservative", "onnxruntime"};

/// With ONNX Runtime's own rewrites off, so that each node runs as it is written.
std::unique_ptr<Runner> open(const Model& model, const fs::path& path) {
  return makeOnnxRuntimeRunner(model, {.threads = 1, .modelPath = path, .onnxRuntimeOptimizes = false});
}

std::vector<Tensor> tensorsOf(const std::vector<Datum>& outputs) {
  std::vector<Tensor> tensors;
  for (const Datum& output : outputs) {
    if (output.isTensor()) tensors.push_back(output.tensor);
    tensors.insert(tensors.end(), output.items.begin(), output.items.end());
  }
  return tensors;
}

bool hasEmptyInput(const Feed& feed, bool countsCache) {
  return std::any_of(feed.begin(), feed.end(), [&](const auto& input) {
    return input.second.isTensor() && input.second.tensor.size() == 0 &&
           (countsCache || !input.first.starts_with("past"));
  });
}

/// Each number moved by a few roundings of its type.
Feed nudged(Feed feed, Random& random) {
  for (auto& [name, datum] : feed) {
    if (!datum.isTensor() || !isFloating(datum.tensor.type())) continue;
    std::vector<double> values = datum.tensor.toDoubles();
    for (double& value : values) value *= 1 - epsilon(datum.tensor.type()) * random.uniform(-16, 16);
    datum = Tensor::ofDoubles(datum.tensor.type(), datum.tensor.shape(), values);
  }
  return feed;
}

class Witness {
 public:
  Witness(const Trial& trial, fs::path path) : trial_(trial), path_(std::move(path)) {}

  /// False if ONNX Runtime runs the original on none of its feeds.
  bool observe() {
    try {
      original_ = open(trial_.model, path_);
    } catch (const Error&) {
      return false;  // It has no kernel for some of the types that ONNX allows.
    }
    for (const Feed& feed : trial_.feeds) {
      try {
        if (fitsDeclarations(trial_.model, feed)) runs_.push_back({&feed, tensorsOf(original_->run(feed))});
      } catch (const Error&) {
        continue;  // Random sizes and indices often do not fit.
      }
    }
    return !runs_.empty();
  }

  Testimony testify() {
    Testimony testimony;
    std::string previous, text;
    for (const char* name : kTargets) {
      const Target target = Target::named(name);
      OptimizeOptions options{.rewrite = trial_.options, .verification = Verification::Skip};
      options.rewrite.only.clear();
      if (target.name != trial_.options.target.name) options.rewrite.enable.clear();
      options.rewrite.target = target;
      try {
        text.clear();
        const std::string bytes = optimize({path_}, options).serialized;
        Model result = loadModel(ModelSource{"the result", bytes}).model;
        text = printModel(result);
        // Targets often agree, and the last one is held to the least.
        if (std::exchange(previous, text) == text) continue;
        const StagedModel staged(result, path_.parent_path() / "out.onnx", {});
        compare(*open(result, staged.temporaryPath()), target, testimony);
      } catch (const Error& error) {
        testimony.failure = cat("for the target ", name, ": ", error.what(), '\n', text, "\nwas");
        break;
      }
    }
    return testimony;
  }

 private:
  struct Run {
    const Feed* feed;
    std::vector<Tensor> outputs;
  };

  void compare(Runner& result, const Target& target, Testimony& testimony) const {
    for (const Run& run : runs_) {
      // Some of ONNX Runtime's own operators take no empty input, but they must take an empty cache.
      if (target.prefers(Form::NonemptyInputs) && hasEmptyInput(*run.feed, false)) continue;
      try {
        const std::vector<Tensor> outputs = tensorsOf(result.run(*run.feed));
        require(outputs.size() == run.outputs.size(), "the number of output tensors differs");
        for (size_t i = 0; i < outputs.size(); ++i) requireSame(run, i, outputs[i]);
      } catch (const Error& error) {
        std::string shapes;
        for (const auto& [name, datum] : *run.feed) shapes += cat(' ', name, '=', datum.tensor.shape());
        badInput(error.what(), "; with", shapes);
      }
      ++testimony.runs;
      testimony.emptyRuns += hasEmptyInput(*run.feed, true) ? 1 : 0;
    }
  }

  void requireSame(const Run& run, size_t index, const Tensor& actual) const {
    const Tensor& expected = run.outputs[index];
    require(describe(expected) == describe(actual), "output ", index, " is ", describe(actual), ", not ",
            describe(expected));
    if (expected == actual) return;
    require(expected.type() != ElementType::String, "the strings of output ", index, " differ");
    const std::vector<double> wanted = expected.toDoubles(), found = actual.toDoubles();
    const double tolerance = toleranceFor(expected.type(), wanted);
    std::vector<double> noise;
    for (size_t i = 0; i < wanted.size(); ++i) {
      const double error = std::abs(wanted[i] - found[i]);
      if (!std::isfinite(wanted[i]) || error <= tolerance) continue;
      if (noise.empty()) noise = noiseOf(run, index);
      require(error <= tolerance + 2 * noise[i], "element ", i, " of output ", index, " is ", found[i], ", not ",
              wanted[i]);
    }
  }

  /// The inputs and weights are of size 1, so where terms cancel, roundings of that size are left.
  double toleranceFor(ElementType type, const std::vector<double>& values) const {
    double largest = 0.1;
    for (const double value : values) largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
    if (trial_.tolerance >= 0) return trial_.tolerance * largest;
    return (type == ElementType::Float ? 2e-5 : 4 * epsilon(type == ElementType::Double ? ElementType::Float : type)) *
           largest;
  }

  /// How far each element of the original's output moves under roundings alone, as at a step of Floor or Less.
  std::vector<double> noiseOf(const Run& run, size_t index) const {
    const std::vector<double> wanted = run.outputs[index].toDoubles();
    std::vector<double> noise(wanted.size());
    Random random(0);
    for (int attempt = 0; attempt < 16; ++attempt) {
      const std::vector<double> nearby = tensorsOf(original_->run(nudged(*run.feed, random))).at(index).toDoubles();
      for (size_t i = 0; i < std::min(noise.size(), nearby.size()); ++i)
        noise[i] = std::fmax(noise[i], std::abs(nearby[i] - wanted[i]));
    }
    return noise;
  }

  const Trial& trial_;
  fs::path path_;
  std::unique_ptr<Runner> original_;
  std::vector<Run> runs_;
};

/// Each child process would otherwise load the library and register its kernels anew.
void startOnnxRuntime() {
  static const bool started = [] {
    const Folder folder;
    Model model = modelOf("g (float[1] x) => (float[1] y) { y = Neg(x) }");
    saveModel(model, folder / "m.onnx");
    return open(model, folder / "m.onnx") != nullptr;
  }();
  require(started, "ONNX Runtime did not start");
}

bool originalCrashes(const Trial& trial, const fs::path& path) {
  const auto observe = [&] { return Witness(trial, path).observe() ? "" : "nothing ran"; };
  return errorOf([&] { runInChildProcess("the original", kAllowance, observe); }) != "no error";
}

}  // namespace

void Testimony::add(const Testimony& other) {
  runs += other.runs;
  emptyRuns += other.emptyRuns;
  if (!other.failure.empty()) failure += other.failure + '\n';
}

Testimony askOnnxRuntime(const Trial& trial) {
  startOnnxRuntime();
  const Folder folder;
  Model model = trial.model.clone();
  const StagedModel staged(model, folder / "in.onnx", {});
  const fs::path path = staged.loadBack().path;
  Testimony testimony;
  try {
    // Some of ONNX Runtime's kernels crash on empty tensors.
    const std::string answer = runInChildProcess("the comparison", kAllowance, [&] {
      Witness witness(trial, path);
      const Testimony found = witness.observe() ? witness.testify() : Testimony();
      return cat(found.runs, ' ', found.emptyRuns, '\n', found.failure);
    });
    testimony = {std::stoll(answer), std::stoll(answer.substr(answer.find(' '))), answer.substr(answer.find('\n') + 1)};
  } catch (const Error& error) {
    if (!originalCrashes(trial, path)) testimony.failure = error.what();
  }
  if (!testimony.failure.empty()) testimony.failure += cat(" (", trial.origin, ")\n", printModel(trial.model));
  return testimony;
}

}  // namespace onnxfold::test
