#pragma once

#include <string_view>
#include <vector>

namespace onnxfold::cpu {

/// The instruction sets that kernels are compiled for. On x86 each includes those before it.
enum class Isa {
  /// What every CPU of the architecture has: SSE2, or NEON.
  Baseline,
  Avx2,
  Avx512,
  Avx512Vnni,
};

/// As --isa spells it.
std::string_view isaName(Isa isa);
/// Those that this CPU runs, widest first.
std::vector<Isa> supportedIsas();
/// The widest one that this CPU runs and that is no wider than `limit`, if given. Throws BadInput for an unknown name.
Isa chooseIsa(std::string_view limit);

}  // namespace onnxfold::cpu
