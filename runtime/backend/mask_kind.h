#pragma once

namespace onnxfold {

/// How a mask changes the scores of an attention.
enum class MaskKind {
  /// Floats that are added.
  Add,
  /// Bools. Where they say otherwise, a fill value replaces the score.
  KeepTrue,
  KeepFalse,
};

}  // namespace onnxfold
