#pragma once

#include "core/ops/op_view.h"

/// Parameters of the less common arithmetic operators. Axes are counted from the front.
namespace onnxfold {

struct IsInfParams {
  static std::optional<IsInfParams> read(const OpView& view);

  bool negative = true, positive = true;
};

struct PReluParams {
  static std::optional<PReluParams> read(const OpView& view);

  /// Below opset 7 a list of slopes runs along the channels, not along the last axis.
  bool slopePerChannel = false;
};

struct BitCastParams {
  static std::optional<BitCastParams> read(const OpView& view);

  ElementType to = ElementType::Undefined;
};

/// CumSum and CumProd.
struct CumulativeParams {
  static std::optional<CumulativeParams> read(const OpView& view);

  bool exclusive = false, reverse = false;
};

struct FusedMatMulParams {
  static std::optional<FusedMatMulParams> read(const OpView& view);

  float alpha = 1;
  bool transA = false, transB = false;
  /// The first axis, not the last but one, holds the rows.
  bool transBatchA = false, transBatchB = false;
};

struct MeanVarianceParams {
  static std::optional<MeanVarianceParams> read(const OpView& view);

  Ints axes;
  /// It is added to the standard deviation.
  float epsilon = 1e-9F;
};

/// LpNormalization.
struct LpNormParams {
  static std::optional<LpNormParams> read(const OpView& view);

  int64_t axis = 0, p = 2;
};

struct LrnParams {
  static std::optional<LrnParams> read(const OpView& view);

  int64_t size = 1;
  float alpha = 1e-4F, beta = 0.75F, bias = 1;
};

struct EinsumParams {
  static std::optional<EinsumParams> read(const OpView& view);

  /// One label per axis. Letters stand for themselves, and the axes of an ellipsis are …, -2, -1.
  std::vector<Ints> inputs;
  Ints output;
};

struct DftParams {
  static std::optional<DftParams> read(const OpView& view);

  int64_t axis = 0;
  bool inverse = false, onesided = false;
};

struct StftParams {
  static std::optional<StftParams> read(const OpView& view);

  bool onesided = true;
};

/// MelWeightMatrix, and the Blackman, Hamming and Hann windows.
struct SignalTableParams {
  static std::optional<SignalTableParams> read(const OpView& view);

  ElementType type = ElementType::Float;
  bool periodic = true;
  /// A window is alpha - beta * cos(angle) + gamma * cos(2 * angle).
  double alpha = 0.5, beta = 0.5, gamma = 0;
};

/// The Random… operators, Bernoulli, Multinomial and Dropout.
struct RandomParams {
  static std::optional<RandomParams> read(const OpView& view);

  /// For Dropout, that of the mask.
  ElementType type = ElementType::Float;
  /// Only where no input gives it.
  Shape shape;
  /// A draw is offset + scale * x, where x is uniform in [0, 1) or standard normal.
  bool normal = false;
  double offset = 0, scale = 1;
  int64_t samples = 1;
  std::optional<int64_t> seed;
};

}  // namespace onnxfold
