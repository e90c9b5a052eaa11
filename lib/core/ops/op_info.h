#pragma once

#include <span>

#include "core/ops/op_view.h"

namespace onnxfold {

struct AxisUse;

/// Fills in what can be proved about the outputs, which start as tensors of which nothing is known.
/// With numbers in, it gives numbers out, unless a size depends on data. Throws BadInput where the node provably
/// breaks the spec.
using ShapeRule = void (*)(const OpView& view, std::span<Facts> outputs);

enum Trait : uint32_t {
  /// Each output element depends only on the inputs' elements at its place, after broadcasting.
  kElementwise = 1 << 0,
  kCommutative = 1 << 1,
  /// Any of its inputs may be broadcast.
  kBroadcasts = 1 << 2,
  /// May give other numbers on each run: never folded or merged.
  kRandom = 1 << 3,
  /// Output 0 is input 0 with another shape.
  kReshaping = 1 << 4,
  /// Every element of output 0 is an element of input 0.
  kMovesData = 1 << 5,
  /// May have more than one output. Without it, an operator with a shape rule is held to one.
  kSeveralOutputs = 1 << 6,

  /// It has ReduceParams, ConvParams or PoolParams, or pools a whole image.
  kReduction = 1 << 7,
  kConvolution = 1 << 8,
  kPool = 1 << 9,
  kGlobalPool = 1 << 10,
  kComparison = 1 << 11,

  /// It never rounds. That goes without saying where it moves data.
  kExact = 1 << 12,
  /// It only adds, multiplies, divides or picks, so whole numbers, and huge ones, come through as such.
  kPlainArithmetic = 1 << 13,
  /// Each runtime has its own last digit for the result, as it has not for a sum, a quotient or a root.
  kTranscendental = 1 << 14,
  /// It sums products of its first two inputs, in an order that is up to the runtime.
  kDotProduct = 1 << 15,
  /// It rounds many times inside, in each runtime's own way.
  kComposite = 1 << 16,
  /// The last digit of any input can change the result by a whole step.
  kDiscontinuous = 1 << 17,
  /// The same for input 0, but only at a tie.
  kBreaksTies = 1 << 18,

  /// It takes float16 in every opset, and does not overflow it as powers and long sums do.
  kFloat16Safe = 1 << 19,
  /// Its result may leave float16's range though its input is of an ordinary size.
  kWidensRange = 1 << 20,
  /// Its result is of an ordinary size again, whatever its inputs are.
  kNarrowsRange = 1 << 21,

  kQuantizes = 1 << 22,
  kDequantizes = 1 << 23,
  /// It computes on quantized inputs, and rounds the result to a quantized type.
  kRequantizes = 1 << 24,

  /// Finite inputs give a finite result, which changes not much faster than they do.
  kWellConditioned = 1 << 25,
  /// It gives 0 where its first input is 0.
  kKeepsZero = 1 << 26,
};

/// What an operator has gained in some opset. Changes of spelling alone are known only to `read` and `write`.
enum class Feature {
  AllTypes,
  AllowZero,
  Antialias,
  AxisRange,
  CeilMode,
  CeilModeDropsPadding,
  ComputedParams,
  CoordinateModes,
  CountIncludePad,
  CrdMode,
  Dilations,
  NumpyBroadcast,
  OptionalBias,
  Optionals,
  PerChannel,
  PlainOutputs,
  SelectLast,
  Sequences,
  SingleAxis,
  WrapMode,
};

/// All that is known of an operator. Each family fills in its entries; see `ops/families.h`.
struct OpInfo {
  struct Revision {
    int opset;
    Feature feature;
  };
  /// Where a layer has these inputs. The zero point is that of input 0.
  struct LayerInputs {
    size_t weight = 1, bias = 2;
    std::optional<size_t> zeroPoint;
  };

  ShapeRule infer = nullptr;
  uint32_t traits = 0;
  /// Floating-point operations, a multiply-add counted as two, given static shapes. Null: one per output element.
  double (*flops)(const OpView& view, std::span<const Facts> outputs) = nullptr;
  /// See `ops/axis_use.h`. Null for an elementwise operator, and for one that is bound to its layout.
  std::optional<AxisUse> (*axes)(const Node& node) = nullptr;
  std::vector<Revision> history;
  /// The second operand that leaves the first as it is.
  std::optional<double> neutral;
  /// The operator that does the work of a Q/DQ group around this one.
  Op integerForm = Op::Unknown;
  LayerInputs inputs;
};

const OpInfo& opInfo(Op op);
/// In the order of Op.
std::vector<Op> opsWith(Trait trait);

/// Also looks at the node: an Add with opset 6's `axis` is not elementwise, and an idle Dropout is not random.
bool hasTrait(const Node& node, Trait trait);
/// 0 where a shape is not static.
double countFlops(const Node& node);

/// The operator's own first opset, if its history does not name the feature.
int firstOpset(Op op, Feature feature);
/// For a node, or for what makes nodes.
template <class WithOpset>
bool opsetHas(const WithOpset& user, Op op, Feature feature) {
  return user.opset() >= firstOpset(op, feature);
}
inline bool opsetHas(const Node& node, Feature feature) { return opsetHas(node, node.op(), feature); }
/// Throws Unsupported unless the opset has it. The message names the opset that does.
void requireFeature(int opset, Op op, Feature feature);
inline void requireFeature(const NodeDraft& draft, Feature feature) { requireFeature(draft.opset, draft.op, feature); }

}  // namespace onnxfold
