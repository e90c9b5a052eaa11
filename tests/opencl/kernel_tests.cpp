// The default device against the reference backend. On a GPU, also run the hidden tests: opencl_tests '[full]'.
#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <cstdlib>

#include "runtime/opencl/ops/gemm.h"
#include "tests/opencl/device_case.h"

namespace onnxfold {
namespace {

void check(KernelCase kernelCase, const std::string& method, bool allowFallback = false) {
  setenv("ONNXFOLD_OPENCL_METHOD", method.c_str(), 1);
  if (!method.empty()) kernelCase.methods.push_back(method);
  const std::string failure = checkCase(kernelCase, {.backend = BackendKind::OpenCl, .allowFallback = allowFallback});
  unsetenv("ONNXFOLD_OPENCL_METHOD");
  INFO(kernelCase.name << ", " << method << ": " << failure);
  CHECK(failure.empty());
}

/// With ONNXFOLD_TEST_SHARE=K/N, whether this is the K-th of every N pieces of work, so that processes can share it.
bool isOwnShare() {
  static int64_t piece = 0;
  const char* share = std::getenv("ONNXFOLD_TEST_SHARE");
  if (share == nullptr) return true;
  const std::vector<std::string> parts = split(share, '/');
  return piece++ % std::stoi(parts.at(1)) == std::stoi(parts.at(0));
}

}  // namespace

void requireDevice() {
  try {
    openClDevices();
  } catch (const Error& error) {
    SKIP("no OpenCL device to test: " << error.what());
  }
}

TEST_CASE("OpenCL kernels give the reference's results") {
  requireDevice();
  for (const std::vector<DeviceCase>& cases : {productCases(), elementwiseCases(), attentionCases()}) {
    for (const DeviceCase& deviceCase : cases) {
      DYNAMIC_SECTION(deviceCase.kernel.name) { check(deviceCase.kernel, deviceCase.method); }
    }
  }
}

TEST_CASE("Concats are joined in place on the device, also with steps on the host between") {
  requireDevice();
  KernelCase joins = *std::ranges::find(kernelCases(), "joins", &KernelCase::name);
  joins.trials = 12;
  check(joins, "", true);
}

TEST_CASE("a view with gaps reaches a tuned kernel on the host") {
  requireDevice();
  KernelCase rotary = *std::ranges::find(kernelCases(), "rotary embedding", &KernelCase::name);
  rotary.methods.clear();
  check(rotary, "", true);
}

TEST_CASE("every GEMM tile gives the reference's results", "[.][full]") {
  requireDevice();
  for (const KernelCase& kernelCase : tileCases()) {
    const ElementType type = kernelCase.name.starts_with("float16") ? ElementType::Float16
                             : kernelCase.name.starts_with("int8")  ? ElementType::Int8
                                                                    : ElementType::Float;
    const opencl::GemmSizes sizes{.depth = kernelCase.name.ends_with("deep conv") ? 176 * 9 : 1, .type = type};
    for (const opencl::GemmTile& tile : opencl::gemmTiles(sizes, opencl::Device::shared(-1))) {
      // Splits into any number of parts share their program.
      if (tile.parts <= 2 && isOwnShare()) check(kernelCase, tile.name());
    }
  }
}

TEST_CASE("the CPU backend's cases pass on OpenCL", "[.][full]") {
  requireDevice();
  for (KernelCase kernelCase : kernelCases()) {
    kernelCase.methods.clear();
    if (isOwnShare()) check(kernelCase, "", true);
  }
}

}  // namespace onnxfold
