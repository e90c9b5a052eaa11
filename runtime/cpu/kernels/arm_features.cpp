#include "runtime/cpu/kernels/arm_features.h"

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace onnxfold::cpu {

ArmDot armDot() {
#if defined(__aarch64__) && defined(__linux__)
  // HWCAP2_I8MM, which older C libraries do not name.
  constexpr auto kI8mm = 1UL << 13;
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) == 0) return ArmDot::None;
  return (getauxval(AT_HWCAP2) & kI8mm) != 0 ? ArmDot::Smmla : ArmDot::Sdot;
#elif defined(__ARM_FEATURE_MATMUL_INT8)
  return ArmDot::Smmla;
#elif defined(__ARM_FEATURE_DOTPROD)
  return ArmDot::Sdot;
#else
  return ArmDot::None;
#endif
}

}  // namespace onnxfold::cpu
