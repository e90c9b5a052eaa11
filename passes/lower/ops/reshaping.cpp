#include <algorithm>

#include "core/ops/index_params.h"
#include "core/ops/permutation.h"
#include "core/sym/analysis.h"
#include "passes/lower/decompositions.h"

namespace onnxfold::lower {
namespace {

using enum Op;

Results asReshape(Formula& f) {
  const Term x = f[0];
  std::vector<Term> sizes = {f.ints({})};
  if (const auto known = f.result()->facts().staticShape()) return f(Reshape, {x}, ReshapeParams{*known, true});
  if (f.node().is(Flatten)) {
    const int64_t axis = f.params<AxisParams>().axis;
    return x.reshape({x.count(0, axis), x.count(axis, x.rank())});
  }
  const Ints axes = f.params<AxesParams>().axes;
  const bool drops = f.node().is(Squeeze);
  for (int64_t i = 0, own = 0; i < (drops ? x.rank() : x.rank() + std::ssize(axes)); ++i) {
    const bool isListed = std::ranges::count(axes, i) > 0;
    if (!isListed || !drops) sizes.push_back(isListed ? f.ints({1}) : x.size(own));
    own += drops || !isListed ? 1 : 0;
  }
  return x.reshape(sizes);
}

/// Before opset 14 a 0 in the target copies the input's size on that axis. So an empty input first gets its 0s there.
Results withoutAllowZero(Formula& f) {
  if (!ReshapeParams::allowsZero(f.node())) return {};
  const std::optional<Dims>& target = f[1]->facts().elements;
  bool isHarmless = target.has_value() || f[1]->facts().range.low > 0;
  for (int64_t i = 0; target && i < std::ssize(*target); ++i) {
    const Dim& size = (*target)[i];
    const std::optional<Dim> copied = f[0]->facts().dim(i);
    isHarmless =
        isHarmless && (size == -1 || f.patch().isNeverZero(size) || (copied && zeroImpliesZero(size, *copied)));
  }
  const std::optional<Dims>& own = f[0]->shape();
  if (isHarmless || (own && f.patch().isNeverZero(product(*own)))) return f(Reshape, {f[0], f[1]});
  const Term flat = f(Reshape, {f[0], f.ints({-1})});
  return f(Reshape, {f(Expand, {flat, f[1].cast(ElementType::Bool).cast(ElementType::Int64)}), f[1]});
}

Results splitBySlices(Formula& f) {
  const Term x = f[0];
  const int64_t axis = x.axis(f.node().attributes().getInt("axis", 0)),
                count = static_cast<int64_t>(f.node().outputCount());
  const Ints listed = f.node().attributes().getInts("split");
  const Term share = (x.size(axis) + static_cast<double>(count - 1)) / static_cast<double>(count);
  Results parts;
  Term start = f.ints({0});
  for (int64_t i = 0; i < count; ++i) {
    const Term end = start + (f.has(1) ? f[1].slice(0, i, i + 1) : listed.empty() ? share : f.ints({listed.at(i)}));
    parts.push_back(f(Slice, {x, start, end, f.ints({axis})}));
    start = end;
  }
  return parts;
}

Results sliceByGathers(Formula& f) {
  Term x = f[0];
  for (const SliceParams::Axis& axis : f.params<SliceParams>().axes) {
    const SliceSpan span = axis.resolve(x.staticSize(axis.axis));
    if (!span.start.isConstant() || !span.count.isConstant()) unsupported("its bounds are computed at run time");
    Ints picks(span.count.value());
    for (size_t i = 0; i < picks.size(); ++i) picks[i] = span.start.value() + static_cast<int64_t>(i) * span.step;
    x = x.gather(axis.axis, f.ints(picks));
  }
  return x;
}

/// The place inside that each place of a padded axis copies.
Ints paddedPlaces(int64_t size, int64_t before, int64_t after, PadMode mode) {
  constexpr int64_t kMaxPlaces = 1 << 24;
  if (std::max({size, before, after}) > kMaxPlaces) unsupported("it would take over ", kMaxPlaces, " indices");
  const int64_t first = std::max<int64_t>(-before, 0), kept = size - first - std::max<int64_t>(-after, 0);
  if (kept <= 0) unsupported("it pads an empty axis");
  Ints places;
  for (int64_t place = -before; place < size + after; ++place) {
    const int64_t at = place - first, period = std::max<int64_t>(mode == PadMode::Reflect ? 2 * kept - 2 : kept, 1);
    const int64_t wrapped = (at % period + period) % period;
    places.push_back(first + (mode == PadMode::Edge ? std::clamp<int64_t>(at, 0, kept - 1)
                              : wrapped < kept      ? wrapped
                                                    : period - wrapped));
  }
  return places;
}

Results padByCopies(Formula& f) {
  const auto params = f.params<PadParams>();
  const auto before = toNumbers(params.begin), after = toNumbers(params.end);
  if (!before || !after) unsupported("its amounts are computed at run time");
  Term x = f[0];
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const int64_t front = (*before)[axis], back = (*after)[axis];
    if (front == 0 && back == 0) continue;
    if (params.mode != PadMode::Constant) {
      x = x.gather(axis, f.ints(paddedPlaces(x.staticSize(axis), front, back, params.mode)));
      continue;
    }
    const auto fill = [&](int64_t count) {
      const Term shape = f.concat({x.sizes(0, axis), f.ints({count}), x.sizes(axis + 1, x.rank())}, 0);
      return f(Expand, {params.value ? f.of(params.value) : f[2], shape});
    };
    std::vector<Term> parts = {x};
    if (front > 0) parts.insert(parts.begin(), fill(front));
    if (back > 0) parts.push_back(fill(back));
    x = f.concat(parts, axis);
    if (front < 0 || back < 0) x = x.slice(axis, std::max<int64_t>(-front, 0), back < 0 ? back : INT64_MAX);
  }
  return x;
}

/// Before opset 18 the amounts cover all axes.
Results padAllAxes(Formula& f) {
  const std::optional<Ints> axes = f.has(3) ? f[3]->facts().ints() : std::nullopt;
  if (!axes) return {};
  const int64_t rank = f[0].rank(), count = std::ssize(*axes);
  Ints picks(2 * rank, 2 * count);
  for (int64_t i = 0; i < 2 * count; ++i) picks[f[0].axis((*axes)[i % count]) + i / count * rank] = i;
  return Term(f,
              f.again({f[0], f.concat({f[1], f.ints({0})}, 0).gather(0, f.ints(picks)), f.node().inputIf(2)}).output());
}

Results expandByOnes(Formula& f) {
  const Term x = f[0];
  if (!isRealType(x.type()) || x.type() == ElementType::Bool) return {};
  const std::optional<Ints> shape = f.result()->facts().staticShape();
  if (!shape || !x->facts().staticShape())
    return x * f(ConstantOfShape, {f[1]}, ConstantOfShapeParams{Tensor::scalar(x.type(), 1)});
  // One small factor for each axis that grows.
  Term result = x.unsqueeze(identityPerm(std::ssize(*shape) - x.rank()));
  for (int64_t axis = 0; axis < std::ssize(*shape); ++axis) {
    Ints ones(shape->size() - axis, 1);
    ones[0] = (*shape)[axis];
    if (result.staticSize(axis) != ones[0]) result = result * f.of(Tensor::filled(x.type(), ones, 1));
  }
  return result;
}

Results expandByGathers(Formula& f) {
  const Ints shape = f.result().staticShape();
  Term x = f[0].unsqueeze(identityPerm(std::ssize(shape) - f[0].rank()));
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (x.staticSize(axis) != shape[axis]) x = x.gather(axis, f.ints(Ints(shape[axis], 0)));
  }
  return x;
}

Results tileByConcats(Formula& f) {
  constexpr int64_t kMaxParts = 64;
  const Ints repeats = f.params<TileParams>().repeats;
  Term x = f[0];
  for (int64_t axis = 0; axis < std::ssize(repeats); ++axis) {
    if (repeats[axis] > kMaxParts) return {};
    x = repeats[axis] == 0 ? x.slice(axis, 0, 0) : f.concat(std::vector<Term>(repeats[axis], x), axis);
  }
  return x;
}

Results tileByExpands(Formula& f) {
  if (!opsetHas(f.node(), Feature::ComputedParams)) return {};
  Term x = f[0];
  for (int64_t axis = 0; axis < f[0].rank(); ++axis) {
    const Term repeats = f[1].slice(0, axis, axis + 1);
    if (repeats->facts().ints() == Ints{1}) continue;
    const Term copies = f(Expand, {x.unsqueeze({axis}), f.concat({repeats, f.ints(Ints(x.rank() - axis, 1))}, 0)});
    x = copies.reshape({x.sizes(0, axis), x.size(axis) * repeats, x.sizes(axis + 1, x.rank())});
  }
  return x;
}

Results blocks(Formula& f) {
  const auto params = f.params<BlockParams>();
  const Term x = f[0], block = f.ints({params.blockSize}), batch = x.size(0), channels = x.size(1), rows = x.size(2),
             columns = x.size(3);
  if (f.node().is(SpaceToDepth)) {
    return x.reshape({batch, channels, rows / block, block, columns / block, block})
        .transpose(params.channelsFirst ? Ints{0, 1, 3, 5, 2, 4} : Ints{0, 3, 5, 1, 2, 4})
        .reshape({batch, channels * block * block, rows / block, columns / block});
  }
  const Term few = channels / (block * block);
  const Term spread = params.channelsFirst
                          ? x.reshape({batch, few, block, block, rows, columns}).transpose({0, 1, 4, 2, 5, 3})
                          : x.reshape({batch, block, block, few, rows, columns}).transpose({0, 3, 4, 1, 5, 2});
  return spread.reshape({batch, few, rows * block, columns * block});
}

/// A graph's output needs a node of its own.
Results passOn(Formula& f) {
  if (f.node().is(Dropout) && !tryRead<DropoutParams>(f.node()).value_or(DropoutParams{true}).isIdle()) return {};
  Results results = f.node().output().isGraphOutput() ? f(Reshape, {f[0], f.ints(Ints(f[0].rank(), 0))}) : f[0];
  if (f.node().usesOutput(1)) {
    if (f.node().opset() < 12) unsupported("runtimes differ on the mask that it gives outside training");
    const Term yes = Term(f, f.node().output(1)).like(1);
    results.push_back(f(Expand, {yes, f[0].apply(Op::Shape)}));
  }
  return results;
}

}  // namespace

void addReshaping(Decompositions& table) {
  table.add({Flatten, Squeeze, Unsqueeze}, asReshape);
  table.add({Reshape}, withoutAllowZero);
  table.add({Identity, Dropout}, passOn);
  table.add({Split}, splitBySlices);
  table.add({Slice}, sliceByGathers);
  table.add({Pad}, padAllAxes);
  table.add({Pad}, padByCopies);
  table.add({Expand}, expandByOnes);
  table.add({Expand}, expandByGathers);
  table.add({Tile}, tileByConcats);
  table.add({Tile}, tileByExpands);
  table.add({DepthToSpace, SpaceToDepth}, blocks);
  table.add({ConstantOfShape},
            [](Formula& f) -> Results { return f(Expand, {f.of(f.params<ConstantOfShapeParams>().value), f[0]}); });
  table.add({Op::Shape}, [](Formula& f) -> Results {
    const Attributes& given = f.node().attributes();
    if (!given.has("start") && !given.has("end")) return {};
    return f[0].apply(Op::Shape).slice(0, given.getInt("start", 0), given.getInt("end", INT64_MAX));
  });
  table.add({Size}, [](Formula& f) -> Results { return f[0].count(0, f[0].rank()).squeeze({0}); });
}

}  // namespace onnxfold::lower
