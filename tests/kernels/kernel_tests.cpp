// Runs every case under cases/ on each instruction set that this CPU has.
#include "runtime/cpu/cpu_backend.h"
#include "runtime/cpu/kernels/paired_kernels.h"
#include "tests/kernels/harness/kernel_case.h"

using namespace onnxfold;

#ifndef ONNXFOLD_WITHOUT_CATCH2
#include <catch2/catch_test_macros.hpp>

// One case alone: kernels_tests -c NAME
TEST_CASE("tuned kernels give the reference's results") {
  for (const KernelCase& kernelCase : kernelCases()) {
    DYNAMIC_SECTION(kernelCase.name) {
      for (const std::string& isa : cpuInstructionSets()) {
        INFO(isa);
        const std::string failure = checkCase(kernelCase, {.isa = isa});
        INFO(failure);
        CHECK(failure.empty());
      }
    }
  }
}

TEST_CASE("the paired cases reach the paired kernels on a CPU that has them") {
  if (cpu::pairedKernels(cpu::chooseIsa({})) == nullptr) SKIP("this CPU has none");
  for (KernelCase kernelCase : kernelCases()) {
    if (!kernelCase.name.starts_with("paired")) continue;
    kernelCase.methods = {", paired"};
    CHECK(checkCase(kernelCase, {}).empty());
  }
}

#else
#include <cstdio>

int main() {
  int failed = 0;
  for (const std::string& isa : cpuInstructionSets()) {
    for (const KernelCase& kernelCase : kernelCases()) {
      const std::string failure = checkCase(kernelCase, {.isa = isa});
      std::printf("%s: %s: %s\n", isa.c_str(), kernelCase.name.c_str(), failure.empty() ? "ok" : failure.c_str());
      failed += failure.empty() ? 0 : 1;
    }
  }
  std::printf("%zu cases, %d failed\n", kernelCases().size(), failed);
  return failed == 0 && !kernelCases().empty() ? 0 : 1;
}
#endif
