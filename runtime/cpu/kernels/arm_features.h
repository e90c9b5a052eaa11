#pragma once

namespace onnxfold::cpu {

/// The instructions for products of bytes that an Arm CPU may have beyond NEON. Each includes those before it.
enum class ArmDot {
  None,
  /// The extension dotprod.
  Sdot,
  /// The extension i8mm.
  Smmla,
};

/// Of this CPU. None on other architectures.
ArmDot armDot();

}  // namespace onnxfold::cpu
