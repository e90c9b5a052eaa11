#pragma once

#include <optional>

#include "core/ops/nn_params.h"
#include "core/ops/op_info.h"
#include "core/ops/quantization.h"
#include "core/ops/scalars.h"
#include "core/ops/tensor_params.h"
#include "passes/engine/pass.h"

/// Small questions about values that many rules ask.
namespace onnxfold::match {

/// The producer, if it is an `op` that exists only for this one use.
const Node* soleProducer(const Value& value, Op op);
/// The nodes that read a value, if they are few, stand in its graph, and it is no output. Else empty.
std::vector<const Node*> fewUsers(const Value& value);
/// The input of a binary node that is not `known`.
const Value& otherInput(const Node& node, const Value& known);

/// Whether a number is `wanted`, as closely as the type and an exporter's six digits spell it.
bool isAbout(double number, double wanted, ElementType type);

/// A Mul by one number, or a Div by it: `number` is the factor.
std::optional<ScalarOperation> scaling(const Node& node);
/// What is left of a value without the scalings that exist only for it.
struct ScaledValue {
  const Value* value = nullptr;
  double factor = 1;
};
ScaledValue withoutScalings(const Value& value);

/// Whether a shape provably broadcasts to `target` without enlarging it.
bool broadcastsInto(const Value& value, const Value& target);
/// The last dimension, if it is a number.
std::optional<int64_t> lastSize(const Value& value);
/// Whether a changed copy of a constant adds next to nothing to the file: it is small, or it has one reader.
bool mayRewriteConstant(const Value& value);
bool isFloatOrHalf(ElementType type);

/// A rule that keeps a number per channel takes no more of them: a size that is only declared can be any number.
constexpr int64_t kMaxChannels = 1 << 20;
/// A constant of one number. Null if a size is not known, or it would pass the limit on growth.
const Value* addFilled(Patch& patch, ElementType type, const Dims& dims, double number);

/// A Reshape target for `shape`, in which a dynamic size is copied from `input` or is the one -1.
std::optional<Ints> reshapeTarget(const Dims& shape, const Dims& input);
const Value& addReshape(Patch& patch, const Value& value, const Ints& target);
/// `value` with this rank, and repeated along `axis` as often as `like` is long on `likeAxis`.
const Value& addExpand(Patch& patch, const Value& value, size_t rank, size_t axis, const Value& like, int64_t likeAxis);
/// `like` with the same attributes on other inputs, with all of its outputs rewired.
const Node& rebuild(Patch& patch, const Node& like, const Operands& inputs);

}  // namespace onnxfold::match
