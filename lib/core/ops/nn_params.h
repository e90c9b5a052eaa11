#pragma once

#include "core/ops/window.h"

/// Parameters of the layers of neural networks. Axes are counted from the front.
namespace onnxfold {

/// A function of one tensor with up to two constants: any unary elementwise operator, Clip and QuickGelu.
/// alpha and beta are the operator's attributes in the spec's order, defaults filled in. For Clip they are the
/// bounds (infinite if missing), for Selu alpha and gamma, for Shrink bias and lambd. For Gelu, alpha is 1 with tanh.
struct ActivationParams {
  static std::optional<ActivationParams> read(const OpView& view);
  void write(NodeDraft& draft) const;
  bool operator==(const ActivationParams&) const = default;

  Op op = Op::Identity;
  double alpha = 0, beta = 0;
};

/// Conv, ConvInteger, QLinearConv and FusedConv.
struct ConvParams {
  static std::optional<ConvParams> read(const OpView& view);
  void write(NodeDraft& draft) const;
  bool operator==(const ConvParams&) const = default;

  Window window;
  int64_t group = 1;
  /// FusedConv only.
  ActivationParams activation;
  /// The node has kernel_shape. The weight implies it, but some importers need it, so a rewrite keeps it.
  bool listsKernel = false;
};

struct ConvTransposeParams {
  static std::optional<ConvTransposeParams> read(const OpView& view);
  void write(NodeDraft& draft) const;
  /// The same with the pads (which crop, and may be negative) that auto_pad or output_shape imply.
  ConvTransposeParams withExplicitPads(const Ints& spatialSizes) const;

  Window window;
  int64_t group = 1;
  Ints outputPadding;
  /// Spatial sizes; empty if not given.
  Ints outputShape;
  bool listsKernel = false;
};

/// MaxPool, AveragePool, LpPool and QLinearAveragePool. The global pools have a window of rank 0.
struct PoolParams {
  static std::optional<PoolParams> read(const OpView& view);
  void write(NodeDraft& draft) const;

  Window window;
  bool countIncludePad = false;
  double p = 2;
  bool columnMajorIndices = false;
  bool channelsLast = false;
};

/// Gemm, FusedGemm, QGemm, MatMul and FusedMatMul.
struct GemmParams {
  static std::optional<GemmParams> read(const OpView& view);
  void write(NodeDraft& draft) const;

  float alpha = 1, beta = 1;
  bool transA = false, transB = false;
  /// FusedGemm only.
  ActivationParams activation;
};

struct BatchNormParams {
  static std::optional<BatchNormParams> read(const OpView& view);
  void write(NodeDraft& draft) const;

  float epsilon = 1e-5F, momentum = 0.9F;
  /// It normalizes by the batch's own statistics.
  bool training = false;
  /// False only below opset 9: the statistics are per element, not per channel.
  bool spatial = true;
};

/// Layer, RMS, Instance and GroupNormalization, and the two Skip…LayerNormalization.
struct NormParams {
  static std::optional<NormParams> read(const OpView& view);
  void write(NodeDraft& draft) const;

  /// The first normalized axis.
  int64_t axis = 0;
  float epsilon = 1e-5F;
  ElementType stashType = ElementType::Float;
  int64_t groups = 1;
  /// GroupNormalization below opset 21 has one scale and bias per group.
  bool scalesPerGroup = false;
};

/// Softmax, LogSoftmax, Hardmax and QLinearSoftmax.
struct SoftmaxParams {
  static std::optional<SoftmaxParams> read(const OpView& view);
  void write(NodeDraft& draft) const;

  int64_t axis = 0;
  /// Below opset 13 it covers all axes from `axis` on. False where `axis` is the last one anyway.
  bool coversTrailingAxes = false;
};

struct DropoutParams {
  /// Nothing if the mode or the ratio is decided at run time.
  static std::optional<DropoutParams> read(const OpView& view);
  bool isIdle() const { return !training || ratio == 0; }

  bool training = false;
  double ratio = 0.5;
};

/// QuantizeLinear and DequantizeLinear of either domain.
struct QuantizeParams {
  static std::optional<QuantizeParams> read(const OpView& view);
  void write(NodeDraft& draft) const;

  /// Nothing if there is one scale for the whole tensor.
  std::optional<int64_t> axis;
  int64_t blockSize = 0;
  bool saturate = true;
  /// The attributes output_dtype and precision; Undefined if not given.
  ElementType outputType = ElementType::Undefined, precision = ElementType::Undefined;
};

/// The standard Attention.
struct AttentionParams {
  static std::optional<AttentionParams> read(const OpView& view);
  void write(NodeDraft& draft) const;
  bool hasWindow() const { return leftWindow >= 0 || rightWindow >= 0; }

  std::optional<float> scale;
  bool causal = false;
  /// 0 if not given: the inputs then have rank 4.
  int64_t queryHeads = 0, keyValueHeads = 0;
  float softcap = 0;
  int64_t scoresOutputMode = 0;
  ElementType softmaxPrecision = ElementType::Undefined;
  /// How many keys before and after its own a query sees; -1 for all.
  int64_t leftWindow = -1, rightWindow = -1;
};

struct RotaryParams {
  static std::optional<RotaryParams> read(const OpView& view);
  void write(NodeDraft& draft) const;

  bool interleaved = false;
  int64_t heads = 0, rotaryDim = 0;
};

/// RNN, GRU and LSTM.
struct RecurrentParams {
  static std::optional<RecurrentParams> read(const OpView& view);
  enum class Direction { Forward, Reverse, Bidirectional };

  Direction direction = Direction::Forward;
  int64_t hiddenSize = 0;
  /// For each direction in turn, defaults filled in. Affine and ScaledTanh are Op::Mul and Op::Tanh:
  /// alpha * x + beta, and alpha * tanh(beta * x). A plain Tanh has alpha and beta 1.
  std::vector<ActivationParams> activations;
  std::optional<float> clip;
  bool batchFirst = false, linearBeforeReset = false, inputForget = false;
};

}  // namespace onnxfold
