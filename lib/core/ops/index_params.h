#pragma once

#include "core/ops/op_view.h"

/// Parameters of the less common operators that pick or place elements. Axes are counted from the front.
namespace onnxfold {

struct EyeParams {
  static std::optional<EyeParams> read(const OpView& view);

  ElementType type = ElementType::Undefined;
  int64_t diagonal = 0;
};

struct TileParams {
  static std::optional<TileParams> read(const OpView& view);

  /// One per axis.
  Ints repeats;
};

struct TriluParams {
  static std::optional<TriluParams> read(const OpView& view);

  bool upper = true;
};

struct ReverseSequenceParams {
  static std::optional<ReverseSequenceParams> read(const OpView& view);

  bool batchFirst = false;
};

struct GatherNdParams {
  static std::optional<GatherNdParams> read(const OpView& view);

  int64_t batchDims = 0;
};

/// GatherND's spec wants equal batches, but ONNX Runtime also takes several of the indices for each of the data.
void requireBatchesFit(int64_t ofData, int64_t ofIndices);

/// Scatter, ScatterElements and ScatterND.
struct ScatterParams {
  static std::optional<ScatterParams> read(const OpView& view);

  /// Add, Mul, Max, Min or Mean; Identity overwrites.
  Op reduction = Op::Identity;
};

struct TensorScatterParams {
  static std::optional<TensorScatterParams> read(const OpView& view);

  int64_t axis = 0;
  bool circular = false;
};

/// Compress and Unique.
struct OptionalAxisParams {
  static std::optional<OptionalAxisParams> read(const OpView& view);

  /// Nothing: the input is flattened.
  std::optional<int64_t> axis;
  bool sorted = true;
};

struct OneHotParams {
  static std::optional<OneHotParams> read(const OpView& view);

  /// In the output.
  int64_t axis = 0;
  /// Below opset 11 a negative index is out of range.
  bool countsFromEnd = true;
};

struct TopKParams {
  static std::optional<TopKParams> read(const OpView& view);

  int64_t axis = 0, count = 0;
  bool largest = true;
};

}  // namespace onnxfold
