#include "runtime/cpu/kernels/isa.h"

#include <hwy/targets.h>

#include "core/base/error.h"

namespace onnxfold::cpu {
namespace {

struct IsaEntry {
  Isa isa;
  std::string_view name;
  /// Highway's bit; 0 if every CPU has it.
  int64_t target;
};

constexpr IsaEntry kIsas[] = {
#if HWY_ARCH_X86
    {Isa::Avx512Vnni, "avx512vnni", HWY_AVX3_DL},
    {Isa::Avx512, "avx512", HWY_AVX3},
    {Isa::Avx2, "avx2", HWY_AVX2},
    {Isa::Baseline, "sse2", 0},
#elif HWY_ARCH_ARM_A64
    {Isa::Baseline, "neon", 0},
#else
    {Isa::Baseline, "portable", 0},
#endif
};

}  // namespace

std::string_view isaName(Isa isa) {
  for (const IsaEntry& entry : kIsas) {
    if (entry.isa == isa) return entry.name;
  }
  return "none";
}

std::vector<Isa> supportedIsas() {
  // Asking the CPU is slow in a virtual machine.
  static const int64_t targets = hwy::SupportedTargets();
  std::vector<Isa> isas;
  for (const IsaEntry& entry : kIsas) {
    if ((targets & entry.target) == entry.target) isas.push_back(entry.isa);
  }
  return isas;
}

Isa chooseIsa(std::string_view limit) {
  std::vector<std::string> names;
  for (const IsaEntry& entry : kIsas) {
    names.emplace_back(entry.name);
    if (!limit.empty() && entry.name != limit) continue;
    for (Isa isa : supportedIsas()) {
      if (isa <= entry.isa) return isa;
    }
  }
  badInput("unknown instruction set ", quote(limit), "; this build has ", join(names, ", "));
}

}  // namespace onnxfold::cpu
