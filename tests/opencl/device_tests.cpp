#include <unistd.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <filesystem>

#include "core/base/file.h"
#include "core/ops/nn_params.h"
#include "core/ops/tensor_params.h"
#include "runtime/opencl/ops/step_builder.h"
#include "runtime/session/session.h"
#include "tests/opencl/device_case.h"

namespace onnxfold::opencl {
namespace {

using Catch::Matchers::ContainsSubstring;
namespace fs = std::filesystem;

constexpr const char* kSource = "kernel void run(global int* y) { y[0] = 1; }";

struct TemporaryFolder {
  TemporaryFolder() { fs::create_directories(path); }
  ~TemporaryFolder() { fs::remove_all(path); }

  /// Gives how many there were.
  int editFiles(const std::function<void(std::string&)>& edit) const {
    std::vector<fs::path> files;
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(path)) {
      if (entry.is_regular_file()) files.push_back(entry.path());
    }
    for (const fs::path& file : files) {
      std::string content = readFile(file);
      edit(content);
      writeFile(file, content);
    }
    return static_cast<int>(files.size());
  }

  fs::path path = fs::temp_directory_path() / cat("onnxfold-opencl-test-", getpid());
};

/// Candidates that spin for more and for fewer rounds, and count how often they are lowered.
std::vector<Candidate> spinners(const std::shared_ptr<Queue>& queue, int& lowered) {
  const auto spinner = [&](const char* name, int rounds) {
    const Describe describe = [rounds](const Binder& binder) {
      Launch launch({"peak"});
      launch.define("CHAINS", 4).integer("rounds", rounds).real("factor", 0.5F).items(256, binder.groupLimit);
      return std::vector{launch.output("y", binder.bindings.outputs[0])};
    };
    return Candidate{name, [&queue, &lowered, describe] {
                       ++lowered;
                       return Step{.outputs = {{nullptr, Layout::dense(ElementType::Float, {1024})}},
                                   .kernel = makeKernel(queue, describe)};
                     }};
  };
  return {spinner("slow", 50'000), spinner("fast", 1)};
}

std::unique_ptr<Runner> openClRunner(const Model& model, bool allowFallback = true) {
  return makeRunner(model, {.backend = BackendKind::OpenCl, .allowFallback = allowFallback});
}

}  // namespace

TEST_CASE("a missing loader is named") {
  CHECK_THROWS_WITH(loadApi({"no-such-library.so"}),
                    ContainsSubstring("OpenCL is not installed: 'no-such-library.so'"));
  CHECK_THROWS_WITH(loadApi({"libm.so.6"}), ContainsSubstring("install"));
}

TEST_CASE("driver errors are explained") {
  CHECK_NOTHROW(check(CL_SUCCESS, "run"));
  CHECK_THROWS_WITH(check(CL_MEM_OBJECT_ALLOCATION_FAILURE, "launch a kernel"),
                    "out of memory: OpenCL could not launch a kernel: the device has no room (error -4)");
}

TEST_CASE("the cache ignores what is damaged or stale") {
  const TemporaryFolder folder;
  const DiskCache cache(folder.path, "device, driver 1");
  const std::vector<std::function<void(std::string&)>> faults{
      [](std::string& file) { file.clear(); },
      [](std::string& file) { file.pop_back(); },
      [](std::string& file) { file.back() ^= 1; },
      [](std::string& file) { file.replace(file.find(" 1 "), 3, " 0 "); },
  };
  for (const auto& fault : faults) {
    cache.store("program", "key", "two\nlines");
    CHECK(cache.load("program", "key") == "two\nlines");
    CHECK(!cache.load("program", "other key"));
    CHECK(!DiskCache(folder.path, "device, driver 2").load("program", "key"));
    CHECK(folder.editFiles(fault) == 1);
    CHECK(!cache.load("program", "key"));
  }
  writeFile(folder.path / "file", "");
  const DiskCache unwritable(folder.path / "file", "device");
  unwritable.store("program", "key", "content");
  CHECK(!unwritable.load("program", "key"));
}

TEST_CASE("a program is compiled once, and again after its cache is damaged") {
  requireDevice();
  const TemporaryFolder folder;
  const auto compilations = [&] {
    Device device(-1, folder.path);
    CHECK(device.makeKernel(kSource) != nullptr);
    CHECK(device.makeKernel(kSource) != nullptr);
    return device.compilations();
  };
  CHECK(compilations() == 1);
  CHECK(compilations() == 0);
  CHECK(folder.editFiles([](std::string& file) { file.resize(file.size() / 2); }) == 1);
  CHECK(compilations() == 1);
  CHECK(compilations() == 0);
}

TEST_CASE("the tuner's choice is kept for runs that do not tune") {
  requireDevice();
  const TemporaryFolder folder;
  Device device(-1, folder.path);
  const auto queue = std::make_shared<Queue>(device, 1);
  int lowered = 0;
  std::vector<Candidate> candidates = spinners(queue, lowered);
  CHECK(Tuner(*queue, false).choose("spin", candidates).method == "slow");
  CHECK(Tuner(*queue, true).choose("spin", candidates).method == "fast");
  lowered = 0;
  CHECK(Tuner(*queue, false).choose("spin", candidates).method == "fast");
  CHECK(lowered == 1);
  CHECK(Tuner(*queue, false).choose("another problem", candidates).method == "slow");
  candidates.push_back({"new", candidates[0].lower});
  CHECK(Tuner(*queue, false).choose("spin", candidates).method == "slow");
}

TEST_CASE("the default device is the first GPU, and a wrong one is refused") {
  requireDevice();
  const std::vector<OpenClDeviceInfo> devices = openClDevices();
  const auto gpu = std::find_if(devices.begin(), devices.end(), [](const auto& device) { return device.isGpu; });
  CHECK((gpu != devices.end() ? *gpu : devices[0]).isDefault);
  CHECK_THROWS_WITH(makeOpenClBackend({.device = static_cast<int>(devices.size())}),
                    ContainsSubstring("there is no OpenCL device"));
}

TEST_CASE("memory keeps what is written, and too much of it is refused") {
  requireDevice();
  const std::unique_ptr<Backend> backend = makeOpenClBackend({.threads = 3});
  std::vector<int32_t> large((9 << 20) / 4 + 1), small{1, 2, 3};
  for (size_t i = 0; i < large.size(); ++i) large[i] = static_cast<int32_t>(i);
  const std::unique_ptr<Memory> memory = backend->allocate(large.size() * 4);
  memory->write(0, std::as_bytes(std::span(small)));
  memory->write(0, std::as_bytes(std::span(large)));
  memory->write(8, std::as_bytes(std::span(small)));
  std::copy(small.begin(), small.end(), large.begin() + 2);
  std::vector<int32_t> back(large.size());
  memory->read(0, std::as_writable_bytes(std::span(back)));
  CHECK((back == large));
  CHECK_THROWS_WITH(backend->allocate(size_t{1} << 50), ContainsSubstring("out of device memory"));
}

TEST_CASE("a node without a kernel runs on the CPU, with its reason") {
  requireDevice();
  Trial trial(1);
  trial.output(trial.graph.add(Op::Sqrt, {&trial.input(Tensor::filled(ElementType::Double, {3}, 4))}));
  const Model model = trial.graph.finish();
  const std::unique_ptr<Runner> runner = openClRunner(model);
  CHECK(runner->run(trial.feed).at(0).tensor.doubleAt(2) == 2);
  REQUIRE(runner->fallbacks().size() == 1);
  CHECK(runner->fallbacks()[0].op == "Sqrt");
  CHECK(runner->fallbacks()[0].reason == "no OpenCL kernel takes double");
  CHECK_THROWS_WITH(openClRunner(model, false)->run(trial.feed), ContainsSubstring("no OpenCL kernel takes double"));
}

TEST_CASE("what would overflow a kernel or its compiler runs on the CPU") {
  requireDevice();
  Trial trial(1);
  const Value& x = trial.input(Tensor::filled(ElementType::Float, {1, 1, 2}, 3));
  PoolParams gapped{.window = Window::ofKernel({2})}, far = gapped;
  gapped.window.dilations = {3};
  gapped.window.padsBegin = gapped.window.padsEnd = {1};
  far.window.strides = {INT32_MAX};
  trial.output(trial.graph.add(Op::AveragePool, {&x}, gapped));
  trial.output(trial.graph.add(Op::AveragePool, {&x}, far));
  trial.output(trial.graph.add(Op::Sum, Operands(3000, &x)));
  const Model model = trial.graph.finish();
  const std::unique_ptr<Runner> runner = openClRunner(model);
  const std::vector<Datum> results = runner->run(trial.feed);
  CHECK(results.at(0).tensor.doubleAt(0) == 0);
  CHECK(results.at(1).tensor.doubleAt(0) == 3);
  CHECK(results.at(2).tensor.doubleAt(0) == 9000);
  CHECK(runner->fallbacks().size() == 3);
}

TEST_CASE("the average of a wide window does not drift") {
  requireDevice();
  Trial trial(1);
  const Value& x = trial.input(Tensor::filled(ElementType::Float, {1, 1, 256, 256}, 0.1));
  trial.output(trial.graph.add(Op::AveragePool, {&x}, PoolParams{.window = Window::ofKernel({256, 256})}));
  const Model model = trial.graph.finish();
  CHECK(std::abs(openClRunner(model, false)->run(trial.feed).at(0).tensor.doubleAt(0) - 0.1) < 1e-6);
}

TEST_CASE("a cast to uint64 has the whole range, and tanh Gelu is 0 far below 0") {
  requireDevice();
  Trial trial(1);
  const Value& x = trial.input(Tensor::of<float>({4}, {0x1.8p63F, 3, -1e6F, -2e4F}));
  trial.output(trial.graph.add(Op::Cast, {&x}, CastParams{ElementType::UInt64}));
  trial.output(trial.graph.add(Op::Gelu, {&x}, ActivationParams{Op::Gelu, 1}));
  const Model model = trial.graph.finish();
  const std::vector<Datum> results = openClRunner(model, false)->run(trial.feed);
  CHECK(results.at(0).tensor.doubleAt(0) == 0x1.8p63);
  CHECK(results.at(0).tensor.doubleAt(1) == 3);
  CHECK(results.at(1).tensor.doubleAt(2) == 0);
  CHECK(results.at(1).tensor.doubleAt(3) == 0);
}

TEST_CASE("an index out of range is an error, and the next run is sound") {
  requireDevice();
  Trial trial(1);
  const Value &table = trial.weights({2, 50, 8}), &indices = trial.input(Tensor::list({1, 50}));
  trial.output(trial.graph.add(Op::Gather, {&table, &indices}, AxisParams{1}));
  const Model model = trial.graph.finish();
  const std::unique_ptr<Runner> runner = openClRunner(model, false);
  CHECK_THROWS_WITH(runner->run(trial.feed), ContainsSubstring("an index is out of range"));
  trial.feed.begin()->second = Tensor::list({1, -50});
  CHECK(runner->run(trial.feed).at(0).tensor.doubleAt(8) == table.constant()->doubleAt(0));
}

}  // namespace onnxfold::opencl
