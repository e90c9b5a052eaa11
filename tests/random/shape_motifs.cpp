#include <algorithm>

#include "core/ops/tensor_params.h"
#include "tests/random/grower.h"

/// Motifs that move data, or compute with sizes.
namespace onnxfold::test {
namespace {

const Value& concat(Grower& g, const Operands& parts, int64_t axis = 0) {
  return g.add(Op::Concat, parts, AxisParams{axis});
}

/// One size as a list, in one of the ways that exporters spell it.
const Value& sizeOf(Grower& g, const Value& x, int64_t axis) {
  const Value& shape = g.add(Op::Shape, {&x});
  if (g.chance(0.3)) return g.add(Op::Slice, {&shape}, SliceParams{{{0, axis, axis + 1}}});
  if (g.chance(0.3)) return g.add(Op::Gather, {&shape, &g.list({axis - *x.rank()})});
  return g.add(Op::Unsqueeze, {&g.add(Op::Gather, {&shape, &g.scalar(ElementType::Int64, axis)})}, AxesParams{{0}});
}

/// A small number, which may be negative, as a list.
const Value& expression(Grower& g, const Value& x, int64_t depth) {
  if (depth == 0) return g.chance(0.6) ? sizeOf(g, x, g.anyAxis(x)) : g.list({g.between(-2, 4)});
  using enum Op;
  const Value& a = expression(g, x, depth - 1);
  const int64_t divisor = pick(g.random, {2, 2, 3, 1, -2});
  switch (g.between(0, 6)) {
    case 0: return g.add(pick(g.random, {Div, Mod, Mul}), {&a, &g.list({divisor})});
    case 1: return g.add(pick(g.random, {Neg, Abs}), {&a});
    case 2: {
      const Value& real = g.add(Cast, {&a}, CastParams{ElementType::Float});
      const Value& ratio =
          g.add(pick(g.random, {Div, Div, Mul}), {&real, &g.scalar(ElementType::Float, g.chance(0.8) ? divisor : 0.7)});
      return g.add(Cast, {&g.add(pick(g.random, {Ceil, Floor, Identity}), {&ratio})}, CastParams{ElementType::Int64});
    }
    case 3: {
      const Value& b = expression(g, x, 0);
      return g.add(Where, {&g.add(pick(g.random, {Less, Equal, Greater}), {&a, &b}),
                           g.chance(0.5) ? &b : &expression(g, x, 0), &a});
    }
    default:
      return g.add(pick(g.random, {Add, Add, Sub, Sub, Mul, Min, Max}),
                   {&a, &expression(g, x, g.between(0, depth - 1))});
  }
}

const Value& sizeOutput(Grower& g, const Value& x) {
  g.sideOutputs.push_back(g.chance(0.3) ? &g.add(pick(g.random, {Op::Shape, Op::Size}), {&x})
                                        : &expression(g, x, g.between(1, 3)));
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): a Value is never a temporary.
  return x;
}

template <class T>
void shuffle(Grower& g, std::vector<T>& items) {
  for (int64_t i = std::ssize(items); i > 1; --i) std::swap(items[i - 1], items[g.between(0, i - 1)]);
}

const Value& transpose(Grower& g, const Value& x) {
  Ints perm;
  for (int64_t axis = 0; axis < *x.rank(); ++axis) perm.push_back(axis);
  require(perm.size() > 1, "it has one order");
  if (perm.size() > 2 && g.chance(0.5)) {
    std::rotate(perm.begin() + 1, g.chance(0.5) ? perm.begin() + 2 : perm.end() - 1, perm.end());
  } else {
    shuffle(g, perm);
  }
  return g.add(Op::Transpose, {&x}, TransposeParams{perm});
}

const Value& growOrKeep(Grower& g, const Value& x) {
  const Value* y = g.grow(x);
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): a Value is never a temporary.
  return y != nullptr ? *y : x;
}

/// Something between a Transpose and its inverse.
const Value& turned(Grower& g, const Value& x) {
  const Value& there = transpose(g, x);
  const Ints perm = read<TransposeParams>(*there.producer()).perm;
  Ints back(perm.size());
  for (size_t i = 0; i < perm.size(); ++i) back[perm[i]] = static_cast<int64_t>(i);
  return g.add(Op::Transpose, {&growOrKeep(g, growOrKeep(g, there))}, TransposeParams{back});
}

/// Merges two axes, splits one, or swaps two sizes.
const Value& reshape(Grower& g, const Value& x) {
  Operands sizes;
  for (int64_t axis = 0; axis < *x.rank(); ++axis) {
    const Dim size = (*x.shape())[axis];
    sizes.push_back(size.isConstant() && g.chance(0.7) ? &g.list({size.value()}) : &sizeOf(g, x, axis));
  }
  const auto at = sizes.begin() + g.anyAxis(x);
  if (at + 1 != sizes.end() && g.chance(0.6)) {
    if (g.chance(0.2)) {
      std::swap(at[0], at[1]);
    } else {
      at[0] = &g.add(Op::Mul, {at[0], at[1]});
      sizes.erase(at + 1);
    }
  } else {
    const Value& factor = g.list({Grower::staticSize(x, at - sizes.begin()) % 2 == 0 ? 2 : 1});
    *at = &g.add(Op::Div, {*at, &factor});
    sizes.insert(at + g.between(0, 1), &factor);
  }
  if (g.chance(0.4)) sizes[g.between(0, std::ssize(sizes) - 1)] = &g.list({-1});
  return g.add(Op::Reshape, {&x, &concat(g, sizes)});
}

const Value& reshapedAndBack(Grower& g, const Value& x) {
  const Value &there = reshape(g, x), &y = growOrKeep(g, there);
  require(sameShape(y.facts(), there.facts()), "it cannot go back");
  return g.add(Op::Reshape, {&y, &g.add(Op::Shape, {&x})});
}

const Value& changeRank(Grower& g, const Value& x) {
  if (g.chance(0.25)) return g.add(Op::Flatten, {&x}, AxisParams{g.between(0, *x.rank())});
  const int64_t axis = g.between(0, *x.rank());
  return g.add(x.facts().dim(axis) == Dim(1) ? Op::Squeeze : Op::Unsqueeze, {&x}, AxesParams{{axis}});
}

const Value& sliceAxis(Grower& g, const Value& x, int64_t axis) {
  const int64_t step = pick(g.random, {1, 1, 1, 1, 2, -1, -2});
  const auto bound = [&](std::initializer_list<int64_t> usual) {
    return g.chance(0.15) ? &expression(g, x, g.between(0, 1)) : &g.list({pick(g.random, usual)});
  };
  const Value *low = bound({0, 0, 1, 2, -3, -INT64_MAX}), *high = bound({INT64_MAX, INT64_MAX, -1, 2, 3, 4});
  return g.add(Op::Slice, {&x, step > 0 ? low : high, step > 0 ? high : low, &g.list({axis}), &g.list({step})});
}

const Value& slice(Grower& g, const Value& x) {
  const int64_t axis = g.anyAxis(x);
  const Value& y = sliceAxis(g, x, axis);
  return g.chance(0.3) ? sliceAxis(g, y, axis) : y;
}

const Value& gather(Grower& g, const Value& x) {
  const int64_t axis = g.anyAxis(x);
  const Value* indices = g.chance(0.5) ? &g.scalar(ElementType::Int64, g.between(-1, 1))
                                       : &g.list(pick(g.random, {Ints{0}, Ints{0, 1}, Ints{1, 0, 0}}));
  if (g.chance(0.25)) {
    const Value& end = g.add(Op::Squeeze, {&sizeOf(g, x, g.chance(0.7) ? axis : g.anyAxis(x))}, AxesParams{{0}});
    indices = &g.add(Op::Range, {&g.scalar(ElementType::Int64, g.between(-1, 1)), &end,
                                 &g.scalar(ElementType::Int64, g.between(1, 2))});
  }
  return g.add(Op::Gather, {&x, indices}, AxisParams{axis});
}

/// Cuts an axis with Split, Slices or Gathers, perhaps works on the pieces, and joins them again.
const Value& pieces(Grower& g, const Value& x) {
  const int64_t axis = g.anyAxis(x), size = Grower::staticSize(x, axis), cut = g.between(0, size),
                way = g.between(0, 2);
  Operands parts;
  if (way == 0) {
    const Node& split = g.addNode(Op::Split, {&x}, SplitParams{axis, {cut, size - cut}});
    parts = {&split.output(0), &split.output(1)};
  } else if (way == 1) {
    parts = {&g.add(Op::Slice, {&x}, SliceParams{{{axis, 0, cut}}}),
             &g.add(Op::Slice, {&x}, SliceParams{{{axis, cut + g.chance(0.2), INT64_MAX}}})};
  } else {
    for (int64_t i = 0; i < std::min<int64_t>(size, 4); ++i) {
      parts.push_back(&g.add(Op::Unsqueeze,
                             {&g.add(Op::Gather, {&x, &g.scalar(ElementType::Int64, i)}, AxisParams{axis})},
                             AxesParams{{axis}}));
    }
  }
  const double busy = pick(g.random, {0.0, 0.5, 1.0});
  for (const Value*& part : parts)
    part = g.chance(busy) ? &g.add(pick(g.random, {Op::Sin, Op::Sin, Op::Neg}), {part}) : part;
  if (g.chance(0.3)) shuffle(g, parts);
  return concat(g, parts, g.chance(0.85) ? axis : g.anyAxis(x));
}

const Value& join(Grower& g, const Value& x) {
  const int64_t axis = g.anyAxis(x);
  const Value& y = concat(g, {&x, g.chance(0.5) ? &g.peerOf(x) : &sliceAxis(g, x, axis)}, axis);
  return g.chance(0.4) ? sliceAxis(g, y, axis) : y;
}

const Value& spread(Grower& g, const Value& x) {
  if (g.chance(0.4)) {
    const Value& shape = g.add(Op::Shape, {&g.peerOf(x)});
    const Value& filled = g.chance(0.5) ? g.add(Op::Expand, {&g.weights({}), &shape})
                                        : g.add(Op::ConstantOfShape, {&shape},
                                                ConstantOfShapeParams{Tensor::scalar(x.type(), g.between(0, 2))});
    return g.add(pick(g.random, {Op::Add, Op::Mul}), {&x, &filled});
  }
  Ints counts(*x.rank(), 1);
  counts[g.anyAxis(x)] = g.between(1, 3);
  if (g.chance(0.3)) return g.add(Op::Tile, {&x, &g.list(counts)});
  if (g.chance(0.3)) counts.insert(counts.begin(), g.between(1, 2));
  return g.add(Op::Expand, {&x, &g.list(counts)});
}

const Value& padByExpression(Grower& g, const Value& x) {
  const Value& amount = expression(g, x, g.between(1, 2));
  require(x.rank() > 0, "it has no axis");
  const Value& limited = g.add(Op::Mod, {&amount, &g.list({3})});
  return g.add(Op::Pad, {&x, &concat(g, {&g.list(Ints(2 * *x.rank() - 1)), &limited})});
}

const Value& blocks(Grower& g, const Value& x) {
  return g.chance(0.5) ? g.add(Op::DepthToSpace, {&x}, BlockParams{2, g.chance(0.5)})
                       : g.add(Op::SpaceToDepth, {&x}, BlockParams{2});
}

}  // namespace

std::vector<Grower::Motif> shapeMotifs() {
  return {sizeOutput, transpose, transpose, turned, turned, reshape, reshape, reshapedAndBack, changeRank,
          changeRank, slice,     slice,     gather, pieces, join,    spread,  padByExpression, blocks};
}

}  // namespace onnxfold::test
