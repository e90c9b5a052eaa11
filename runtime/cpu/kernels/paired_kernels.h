#pragma once

#include "runtime/cpu/kernels/gemm_kernels.h"

/// Winograd's inner product: a0 b0 + a1 b1 = (a0 + b1)(a1 + b0) - a0 a1 - b0 b1. The last two terms belong to a row
/// and to a column, so two steps of depth cost two additions and one multiply-add. With a plain third step, they keep
/// both the adders and the multipliers busy.
///
/// The sums are as accurate as plain ones only if a and b are of one size. So each row, column and step of depth is
/// scaled by a power of two, which rounds nothing.
namespace onnxfold::cpu {

/// A block of depth is cut into thirds, and a triple has one step of each. Zeros fill up the last third.
inline constexpr int64_t kMaxTriples = 176;
constexpr int64_t triplesOf(int64_t depth) { return (depth + 2) / 3; }

/// One float per step of a block of depth.
struct alignas(64) Thirds {
  float steps[3][kMaxTriples];
};

/// A scaled row of the left operand.
struct PairedRow : Thirds {
  /// Minus the sum of a0 a1, and what undoes the row's scale.
  float start, scale;
};

/// Scaled columns of the right operand. The weights follow it: kColumns for each step of each triple.
struct alignas(64) PairedPanel {
  static constexpr int64_t kColumns = 32;
  static constexpr int64_t floatsFor(int64_t depth) {
    return static_cast<int64_t>(sizeof(PairedPanel) / sizeof(float)) + 3 * kColumns * triplesOf(depth);
  }

  float* weights() { return reinterpret_cast<float*>(this + 1); }
  const float* weights() const { return reinterpret_cast<const float*>(this + 1); }

  /// Minus the sum of b0 b1, and what undoes the column's scale.
  float starts[kColumns], scales[kColumns];
  /// Not if a column has many weights near 0: it must then be exact beside large inputs that it does not read.
  bool pairs;
};

/// Some rows times one panel.
struct PairedProduct {
  const PairedRow* a = nullptr;
  int64_t rows = 0, triples = 0;
  /// Else the steps are plain, so that an infinity stays one.
  bool rowsAreFinite = true;
  /// The panel that lies after it is fetched meanwhile.
  const PairedPanel* panel = nullptr;
  int64_t columns = 0;
  float* c = nullptr;
  int64_t cStride = 0;
  /// The sums are added to what `c` holds, in place of the bias.
  bool resumes = false;
  Epilogue epilogue;
};

struct PairedKernels {
  static constexpr int64_t kTileRows = 10;

  /// Scales the weights of panels that lie one after the other, fills in the panels, and gives the factors of the
  /// steps.
  void (*balance)(float* panels, int64_t count, int64_t depth, Thirds& factors);
  /// Takes `depth` steps from `first` on of each row of `a`, which has no `steps`. Says whether all are finite.
  bool (*scaleRows)(const GemmRows& a, int64_t rows, int64_t first, int64_t depth, const Thirds& factors,
                    PairedRow* out);
  void (*multiplyPanel)(const PairedProduct& product);
};

/// Null unless the CPU has adders beside its multipliers, and the instruction set has 32 registers of 512 bits.
const PairedKernels* pairedKernels(Isa isa);

}  // namespace onnxfold::cpu
