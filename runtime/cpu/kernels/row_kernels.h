#pragma once

#include <cstdint>

#include "runtime/cpu/kernels/isa.h"

namespace onnxfold::cpu {

/// Max and Min give NaN if there is one. Squares sums (x - center)².
enum class Fold { Sum, Squares, Magnitudes, Product, Max, Min };

/// A dense matrix, or some of its columns.
struct RowSpan {
  const float* data = nullptr;
  int64_t pitch = 0, rows = 0, columns = 0;
};

/// Rows of a layer normalization: out = (x - mean) / deviation * scale + shift, with x = in + skip + bias.
struct NormRows {
  const float* in = nullptr;
  /// Each may be null, but a bias needs a skip.
  const float *skip = nullptr, *bias = nullptr, *scale = nullptr, *shift = nullptr;
  /// Where x is kept if there is a skip. It may be `out`.
  float* sum = nullptr;
  float* out = nullptr;
  /// They lie one after the other.
  int64_t rows = 0, size = 0;
  float epsilon = 0;
  /// False takes the mean as 0.
  bool centers = true;
};

struct RowKernels {
  /// One result per row, or per column. `centers` is null, or has as many elements.
  void (*foldRows)(Fold fold, const RowSpan& in, const float* centers, float* out);
  void (*foldColumns)(Fold fold, const RowSpan& in, const float* centers, float* out);
  /// Widens [range[0], range[1]] to hold the values that are not NaN.
  void (*widenRange)(const float* in, int64_t size, float* range);
  void (*normalize)(const NormRows& rows);
  /// Over each row, or each column. `out` has the input's pitch.
  void (*softmaxRows)(const RowSpan& in, bool logarithmic, float* out);
  void (*softmaxColumns)(const RowSpan& in, bool logarithmic, float* out);

  /// RoPE: rotates each pair by its angle. Its elements are neighbours if `interleaved`, and else `pairs` apart.
  void (*rotatePairs)(const float* in, const float* cosines, const float* sines, int64_t pairs, bool interleaved,
                      float* out);

  /// `gates` holds ONNX's i, o, f and c before their activations, `size` of each.
  void (*stepLstm)(const float* gates, int64_t size, float* cell, float* hidden);
  /// out = sigmoid(gate) * in.
  void (*applyGate)(const float* gate, const float* in, int64_t size, float* out);
  /// hidden = z * hidden + (1 - z) * tanh(fromInput + fromState), with z = sigmoid(update).
  void (*stepGru)(const float* update, const float* fromInput, const float* fromState, int64_t size, float* hidden);
  void (*stepRnn)(const float* sums, int64_t size, float* hidden);
};

const RowKernels& rowKernels(Isa isa);

}  // namespace onnxfold::cpu
