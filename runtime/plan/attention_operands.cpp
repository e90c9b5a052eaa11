#include "runtime/plan/attention_operands.h"

#include <algorithm>
#include <cmath>

#include "core/base/checked.h"
#include "core/ops/microsoft_params.h"

namespace onnxfold {
namespace {

AttentionParams paramsOf(const Node& node) {
  if (node.is(Op::Attention)) return read<AttentionParams>(node);
  const auto params = read<MsAttentionParams>(node);
  // A single query sees all keys.
  return {params.scale, params.causal && node.input(0).facts().dim(1) != Dim(1), params.heads, params.heads};
}

/// MultiHeadAttention has a bias and a mask of padding before the inputs that it shares with Attention.
const Value* laterInput(const Node& node, size_t index) {
  return node.inputIf(node.is(Op::MultiHeadAttention) ? index + 2 : index);
}

Shape headShape(const Value& value, int64_t heads) {
  return byHeads(Layout::dense(value.type(), shapeOf(value)), heads).shape;
}

bool shapesFit(const AttentionOperands& in, bool takesCached) {
  const int64_t many = in.params.queryHeads, few = in.params.keyValueHeads;
  // MultiHeadAttention also takes keys and values that are split into heads, as they come from a cache.
  const bool areCached = takesCached && in.pastKeys == nullptr && in.keys->rank() == 4 && shapeOf(*in.keys)[1] == many;
  if ((in.keys->rank() != in.queries->rank() && !areCached) || in.values->rank() != in.keys->rank() ||
      !splitsIntoHeads(*in.queries, many) || !splitsIntoHeads(*in.keys, few) || !splitsIntoHeads(*in.values, few))
    return false;
  const Shape q = headShape(*in.queries, many);
  Shape k = headShape(*in.keys, few), v = headShape(*in.values, few);
  if (q[0] != k[0] || q[1] % k[1] != 0 || q[3] != k[3] || !std::equal(k.begin(), k.end() - 1, v.begin())) return false;
  if (in.pastKeys == nullptr || in.pastValues == nullptr) return in.pastKeys == in.pastValues;
  if (in.pastKeys->rank() != 4) return false;
  k[2] = v[2] = in.pastLength();
  return shapeOf(*in.pastKeys) == k && shapeOf(*in.pastValues) == v;
}

/// A mask with fewer keys is padded, not broadcast.
bool maskFits(const Value& mask, const Shape& scores) {
  const Shape shape = shapeOf(mask);
  const auto broadcasts = [](int64_t own, int64_t full) { return own == 1 || own == full; };
  return (holdsFloats(mask) || mask.type() == ElementType::Bool) && !shape.empty() && shape.size() <= scores.size() &&
         shape.back() == scores.back() && std::equal(shape.rbegin(), shape.rend(), scores.rbegin(), broadcasts);
}

}  // namespace

Layout byHeads(const Layout& layout, int64_t heads) {
  if (layout.shape.size() == 4) return layout;
  const Shape& shape = layout.shape;
  const Ints& strides = layout.strides;
  const int64_t depth = shape[2] / heads;
  return {layout.type, {shape[0], heads, shape[1], depth}, {strides[0], strides[2] * depth, strides[1], strides[2]}};
}

Layout sharedByHeads(Layout layout, int64_t queryHeads) {
  layout.shape.insert(layout.shape.begin() + 2, queryHeads / layout.shape[1]);
  layout.strides.insert(layout.strides.begin() + 2, 0);
  return layout;
}

bool splitsIntoHeads(const Value& value, int64_t heads) {
  return value.rank() == 4 || (value.rank() == 3 && heads > 0 && shapeOf(value)[2] % heads == 0);
}

AttentionOperands::AttentionOperands(const Node& node)
    : params(paramsOf(node)),
      queries(node.inputIf(0)),
      keys(node.inputIf(1)),
      values(node.inputIf(2)),
      mask(laterInput(node, 3)),
      pastKeys(laterInput(node, 4)),
      pastValues(laterInput(node, 5)) {}

Shape AttentionOperands::scoresShape() const {
  Shape shape = headShape(*queries, params.queryHeads);
  shape[3] = pastLength() + headShape(*keys, params.keyValueHeads)[2];
  return shape;
}

float AttentionOperands::scale() const {
  return params.scale.value_or(1 / std::sqrt(static_cast<float>(headShape(*queries, params.queryHeads)[3])));
}

std::string refuseAttentionOperator(const Node& node) {
  if (node.is(Op::MultiHeadAttention)) {
    const auto own = read<MsAttentionParams>(node);
    const bool isPlain =
        node.input(0).rank() == 3 && node.hasInput(2) && !node.hasInput(3) && !node.hasInput(4) && !node.hasInput(9);
    if (!isPlain || own.rotates || own.sharesCache)
      return "it has packed inputs, a bias, a mask of padding or a shared cache";
  }
  const AttentionOperands in(node);
  for (const Value* value : {in.queries, in.keys, in.values, in.pastKeys, in.pastValues}) {
    if (value != nullptr && !holdsFloats(*value)) return "its data is not float";
  }
  if (laterInput(node, 6) != nullptr || node.usesOutput(3)) return "it takes key lengths or gives its scores";
  if (in.params.hasWindow()) return "it has a sliding window";
  if (in.params.softmaxPrecision != ElementType::Undefined && in.params.softmaxPrecision != ElementType::Float) {
    return "its softmax is not in float";
  }
  const bool hasPresent = node.outputCount() >= 3 && node.output(1).shape() && node.output(2).shape();
  if (in.pastKeys != nullptr && !hasPresent) return "it has a past but no present";
  if (in.keys == nullptr || in.values == nullptr || !shapesFit(in, node.is(Op::MultiHeadAttention)))
    return "its shapes do not fit";
  return in.mask == nullptr || maskFits(*in.mask, in.scoresShape()) ? "" : "its mask does not fit";
}

std::string refuseGroupQueryAttention(const Node& node) {
  using enum GroupQueryParams::Input;
  const auto params = read<GroupQueryParams>(node);
  if (params.isExtended || params.rotates || node.hasInput(Bias) || node.outputCount() != 3 ||
      !node.output(1).shape() || !node.output(2).shape() || node.constantInput(Total) == nullptr)
    return "it has a bias, or another form that is rare";
  const Shape query = shapeOf(node.input(Queries));
  Shape past = shapeOf(node.output(1));
  if (params.window >= 0 && params.window < past[2]) return "its window is shorter than its keys";
  const Shape fresh = {query[0], query[1], past[1] * past[3]};
  const auto fits = [&](size_t input, const Shape& shape) {
    return node.hasInput(input) && holdsFloats(node.input(input)) && shapeOf(node.input(input)) == shape;
  };
  if (node.hasInput(PastKeys)) past[2] = shapeOf(node.input(PastKeys))[2];
  const bool fitsAll = fits(Queries, {query[0], query[1], params.heads * past[3]}) && fits(Keys, fresh) &&
                       fits(Values, fresh) &&
                       (!node.hasInput(PastKeys) || (fits(PastKeys, past) && fits(PastValues, past))) &&
                       node.input(Lengths).type() == ElementType::Int32 && sizeOf(node.input(Lengths)) == query[0] &&
                       node.constantInput(Total)->intAt(0) >= query[1];
  return fitsAll ? "" : "its shapes or types do not fit";
}

}  // namespace onnxfold
