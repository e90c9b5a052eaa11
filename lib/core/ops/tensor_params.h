#pragma once

#include "core/ops/op_view.h"

/// Parameters of the operators that move, reshape or reduce tensors. Axes are counted from the front.
namespace onnxfold {

/// Concat, QLinearConcat, Gather, GatherElements, ScatterElements, Scatter and Flatten.
struct AxisParams {
  static std::optional<AxisParams> read(const OpView& view);
  void write(NodeDraft& draft) const;

  int64_t axis = 0;
};

/// Squeeze and Unsqueeze. Sorted; those of Unsqueeze count in its output. A Squeeze without axes lists the 1s.
struct AxesParams {
  static std::optional<AxesParams> read(const OpView& view);
  void write(NodeDraft& draft) const;

  Ints axes;
};

/// Every Reduce… operator. Sorted, and spelled out where the node means all axes; empty means none.
struct ReduceParams {
  static std::optional<ReduceParams> read(const OpView& view);
  void write(NodeDraft& draft) const;

  Ints axes;
  bool keepDims = true;
};

/// ArgMax and ArgMin.
struct ArgParams {
  static std::optional<ArgParams> read(const OpView& view);
  void write(NodeDraft& draft) const;

  int64_t axis = 0;
  bool keepDims = true, selectLast = false;
};

struct TransposeParams {
  static std::optional<TransposeParams> read(const OpView& view);
  void write(NodeDraft& draft) const;

  Ints perm;
};

struct ReshapeParams {
  static std::optional<ReshapeParams> read(const OpView& view);
  /// Whether a 0 is a size, and not a copy of the input's. It needs no constant target.
  static bool allowsZero(const OpView& view);
  void write(NodeDraft& draft) const;

  Ints target;
  bool allowZero = false;
};

/// Cast and CastLike.
struct CastParams {
  static std::optional<CastParams> read(const OpView& view);
  void write(NodeDraft& draft) const;

  ElementType to = ElementType::Undefined;
  bool saturate = true;
  /// For float8e8m0.
  std::string roundMode = "up";
};

/// Shape's range of axes, clamped to the rank.
struct ShapeParams {
  static std::optional<ShapeParams> read(const OpView& view);
  void write(NodeDraft& draft) const;

  int64_t start = 0, end = 0;
};

enum class PadMode { Constant, Reflect, Edge, Wrap };

struct PadParams {
  /// The amounts may be symbolic. A rank that is not known is taken from the amounts, if they cover all axes.
  static std::optional<PadParams> read(const OpView& view);
  /// Needs constant amounts. Leaves the value input as the caller gave it if `value` is no tensor.
  void write(NodeDraft& draft) const;

  PadMode mode = PadMode::Constant;
  /// One per axis of the input. A negative amount crops.
  Dims begin, end;
  /// A scalar of the input's type, 0 if the node has none. No tensor if it is computed at run time (input 2).
  Tensor value;
};

/// What a Slice takes from one axis: `count` elements from `start` on, `step` apart.
struct SliceSpan {
  Dim start, count;
  int64_t step = 1;
};

struct SliceParams {
  /// As written: not clamped, and negative ones count from the end. They may be symbolic.
  struct Axis {
    SliceSpan resolve(const Dim& size) const;

    int64_t axis = 0;
    Dim start, end;
    int64_t step = 1;
  };

  static std::optional<SliceParams> read(const OpView& view);
  /// Needs constant bounds. Throws Unsupported for a step below opset 10.
  void write(NodeDraft& draft) const;

  std::vector<Axis> axes;
};

struct SplitParams {
  static std::optional<SplitParams> read(const OpView& view);
  /// Needs constant sizes. Sets the number of outputs.
  void write(NodeDraft& draft) const;

  int64_t axis = 0;
  Dims sizes;
};

/// DepthToSpace and SpaceToDepth.
struct BlockParams {
  static std::optional<BlockParams> read(const OpView& view);
  void write(NodeDraft& draft) const;

  int64_t blockSize = 1;
  /// Mode CRD.
  bool channelsFirst = false;
};

/// Resize and Upsample.
struct ResizeParams {
  enum class Mode { Nearest, Linear, Cubic };
  enum class Coordinates {
    HalfPixel,
    HalfPixelSymmetric,
    PytorchHalfPixel,
    AlignCorners,
    Asymmetric,
    TfHalfPixelForNearest,
    TfCropAndResize
  };
  /// Simple is that of Upsample and opset 10: floor when enlarging, ceiling when shrinking.
  enum class Rounding { PreferFloor, PreferCeil, Floor, Ceil, Simple };

  static std::optional<ResizeParams> read(const OpView& view);
  /// Needs scales or constant sizes, unless the caller gave the sizes as input 3.
  void write(NodeDraft& draft) const;

  Mode mode = Mode::Nearest;
  Coordinates coordinates = Coordinates::HalfPixel;
  Rounding rounding = Rounding::PreferFloor;
  float cubicCoefficient = -0.75F, extrapolation = 0;
  bool excludeOutside = false, antialias = false;
  /// One per axis of the input, with `axes` applied. One of the two is empty, except that a
  /// keep_aspect_ratio_policy gives both: the common scale and the sizes that come of it.
  Floats scales;
  Dims sizes;
  /// All starts, then all ends; empty unless it crops.
  std::vector<double> roi;
};

/// Add, Sub, Mul, Div, Pow, Mod, BitShift, the comparisons and the logical operators.
struct BinaryParams {
  static std::optional<BinaryParams> read(const OpView& view);

  /// Below opset 7: the axis of the first input at which the second one's shape starts.
  std::optional<int64_t> legacyAxis;
  bool fmod = false, shiftLeft = false;
};

struct ConstantOfShapeParams {
  static std::optional<ConstantOfShapeParams> read(const OpView& view);
  void write(NodeDraft& draft) const;

  /// A scalar.
  Tensor value;
};

}  // namespace onnxfold
