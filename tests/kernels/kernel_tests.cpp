// Runs every case under cases/ on each instruction set that this CPU has.
#include "runtime/cpu/cpu_backend.h"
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

#else
#include <algorithm>
#include <cstdio>
#include <span>

#include "runtime/cpu/kernels/arm_features.h"

// usage: kernels_tests [DOT [WORD...]]
// DOT is the best product of bytes that the CPU must have. With words, only cases whose name holds one of them run.
int main(int argc, char** argv) {
  constexpr const char* kDots[] = {"none", "sdot", "smmla"};
  const char* dot = kDots[static_cast<int>(cpu::armDot())];
  if (argc > 1 && std::string_view(argv[1]) != dot) {
    std::printf("the CPU has %s instead of %s\n", dot, argv[1]);
    return 1;
  }
  const std::span words(argv + std::min(argc, 2), argv + argc);
  int tried = 0, failed = 0;
  for (const std::string& isa : cpuInstructionSets()) {
    for (const KernelCase& kernelCase : kernelCases()) {
      const auto isInName = [&](const char* word) { return kernelCase.name.find(word) != std::string::npos; };
      if (!words.empty() && std::ranges::none_of(words, isInName)) continue;
      const std::string failure = checkCase(kernelCase, {.isa = isa});
      std::printf("%s: %s: %s\n", isa.c_str(), kernelCase.name.c_str(), failure.empty() ? "ok" : failure.c_str());
      ++tried;
      failed += failure.empty() ? 0 : 1;
    }
  }
  std::printf("%d cases, %d failed\n", tried, failed);
  return failed == 0 && tried > 0 ? 0 : 1;
}
#endif
