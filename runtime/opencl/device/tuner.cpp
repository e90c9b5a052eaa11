#include "runtime/opencl/device/tuner.h"

#include <algorithm>
#include <cstdlib>

#include "core/base/error.h"

namespace onnxfold::opencl {
namespace {

constexpr int kRounds = 10;
/// Rounds end early once they have taken this long.
constexpr double kPatienceMs = 20;
/// As every byte of a float, a float16 or an integer, this makes an ordinary number.
constexpr uint8_t kFiller = 0x3c;

/// Buffers and weights for timing the steps of one problem outside of any plan.
class TestBench final : private WeightCache {
 public:
  explicit TestBench(Queue& queue) : queue_(queue) {}

  double time(const Step& step) {
    used_ = 0;
    const std::vector<Binding> inputs = bind(step.inputs), outputs = bind(step.outputs);
    step.kernel->prepare({inputs, outputs, {.memory = &nextBuffer(step.scratchBytes)}, *this});
    const auto run = [&] { step.kernel->run(); };
    double best = queue_.time(run), spent = 0;
    for (int round = 0; round < kRounds && spent < kPatienceMs; ++round) {
      const double ms = queue_.time(run);
      best = std::min(best, ms);
      spent += ms;
    }
    return best;
  }

 private:
  struct Buffer {
    std::unique_ptr<DeviceMemory> memory;
    size_t bytes = 0;
  };

  Memory& nextBuffer(size_t bytes) {
    if (used_ == buffers_.size()) buffers_.emplace_back();
    Buffer& buffer = buffers_[used_++];
    if (!buffer.memory || buffer.bytes < bytes) {
      buffer = {queue_.allocate(bytes), bytes};
      if (bytes > 0) queue_.fill(*buffer.memory, bytes, kFiller);
    }
    return *buffer.memory;
  }

  std::vector<Binding> bind(const std::vector<Operand>& operands) {
    std::vector<Binding> bindings;
    for (const auto& [value, layout, acceptsPitch] : operands) {
      int64_t extent = 1;
      for (size_t axis = 0; axis < layout.shape.size(); ++axis) {
        extent += (layout.shape[axis] - 1) * layout.strides[axis];
      }
      bindings.push_back({&nextBuffer(storageBytes(layout.type, extent)), 0, layout});
    }
    return bindings;
  }

  Memory& packed(const std::vector<Tensor>& sources, const std::string& format,
                 const std::function<std::unique_ptr<Memory>()>& pack) override {
    std::unique_ptr<Memory>& memory = weights_[{sources.at(0).identity(), format}];
    if (!memory) memory = pack();
    sources_.push_back(sources[0]);
    return *memory;
  }

  Queue& queue_;
  std::vector<Buffer> buffers_;
  size_t used_ = 0;
  std::map<std::pair<const void*, std::string>, std::unique_ptr<Memory>> weights_;
  /// Kept so that their identities stay theirs.
  std::vector<Tensor> sources_;
};

}  // namespace

Tuner::Tuner(Queue& queue, bool measures) : queue_(queue), measures_(measures) {
  if (const char* method = std::getenv("ONNXFOLD_OPENCL_METHOD")) forced_ = method;
}

Step Tuner::choose(const std::string& problem, const std::vector<Candidate>& candidates) {
  const Candidate& chosen = pick(problem, candidates);
  Step step = chosen.lower();
  step.method = chosen.name;
  return step;
}

const Candidate& Tuner::pick(const std::string& problem, const std::vector<Candidate>& candidates) {
  for (const Candidate& candidate : candidates) {
    if (!forced_.empty() && candidate.name.find(forced_) != std::string::npos) return candidate;
  }
  // Timings are stale once the field of candidates has changed.
  std::vector<std::string> names;
  names.reserve(candidates.size());
  for (const Candidate& candidate : candidates) names.push_back(candidate.name);
  std::sort(names.begin(), names.end());
  const std::string key = cat(problem, "\n", join(names, "\n"));
  if (!timings_.contains(key)) {
    std::optional<std::string> timings = queue_.device().cache().load("tuning", key);
    if (!timings && measures_ && candidates.size() > 1) {
      timings = measure(problem, candidates);
      queue_.device().cache().store("tuning", key, *timings);
    }
    timings_[key] = timings.value_or("");
  }
  const std::vector<std::string> lines = split(timings_[key], '\n');
  const std::string fastest = lines.size() > 1 ? lines[1].substr(lines[1].find(' ') + 1) : "";
  const auto found = std::find_if(candidates.begin(), candidates.end(),
                                  [&](const Candidate& candidate) { return candidate.name == fastest; });
  return found != candidates.end() ? *found : candidates.front();
}

std::string Tuner::measure(const std::string& problem, const std::vector<Candidate>& candidates) {
  TestBench bench(queue_);
  std::vector<std::pair<int64_t, std::string>> results;
  for (const Candidate& candidate : candidates) {
    try {
      results.emplace_back(static_cast<int64_t>(bench.time(candidate.lower()) * 1e6), candidate.name);
    } catch (const Error&) {
      // Another candidate may need more than the device has; the default must work.
      if (results.empty()) throw;
    }
  }
  std::sort(results.begin(), results.end());
  std::string text = problem + "\n";
  for (const auto& [nanoseconds, name] : results) text += cat(nanoseconds, " ", name, "\n");
  return text;
}

}  // namespace onnxfold::opencl
