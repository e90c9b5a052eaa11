#pragma once

// Comes before any header of Highway, in each file that is compiled once per instruction set:
//
//   #include "runtime/cpu/kernels/targets.h"
//   #define HWY_TARGET_INCLUDE "runtime/cpu/kernels/this_file.cpp"
//   #include <hwy/foreach_target.h>
//   #include <hwy/highway.h>
//
// Such a file is built for the baseline, AVX2 and AVX-512. If it defines ONNXFOLD_KERNELS_USE_VNNI first, its AVX-512
// code may use VNNI, and CPUs without that get its AVX2 code.

#ifdef ONNXFOLD_KERNELS_USE_VNNI
#define ONNXFOLD_WIDEST_TARGET HWY_AVX3_DL
#else
#define ONNXFOLD_WIDEST_TARGET HWY_AVX3
#endif
#define HWY_DISABLED_TARGETS \
  (~(ONNXFOLD_WIDEST_TARGET | HWY_AVX2 | HWY_SSE2 | HWY_NEON_WITHOUT_AES | HWY_EMU128 | HWY_SCALAR))

#include <type_traits>

#include "runtime/cpu/kernels/isa.h"

namespace onnxfold::cpu {

template <class T>
T& pickForIsa(Isa isa, T* baseline, std::type_identity_t<T*> avx2, std::type_identity_t<T*> avx512,
              std::type_identity_t<T*> vnni) {
  if (isa >= Isa::Avx512Vnni && vnni) return *vnni;
  if (isa >= Isa::Avx512 && avx512) return *avx512;
  return isa >= Isa::Avx2 && avx2 ? *avx2 : *baseline;
}

}  // namespace onnxfold::cpu

/// The function or table NAME of namespace onnxfold::cpu::HWY_NAMESPACE, as compiled for `isa`. For use under HWY_ONCE.
/// Highway's own dispatch is global, so that two backends could not differ.
#define ONNXFOLD_FOR_ISA(isa, NAME) \
  pickForIsa(isa, &HWY_STATIC_DISPATCH(NAME), HWY_CHOOSE_AVX2(NAME), HWY_CHOOSE_AVX3(NAME), HWY_CHOOSE_AVX3_DL(NAME))
