#include <algorithm>
#include <cmath>

#include "core/ops/math_params.h"
#include "core/ops/permutation.h"
#include "passes/lower/decompositions.h"

namespace onnxfold::lower {
namespace {

using enum Op;

Term withKeepDims(const Term& kept, const ReduceParams& params) {
  return params.keepDims ? kept : kept.squeeze(params.axes);
}

Results bySimplerReduction(Formula& f) {
  const auto params = f.params<ReduceParams>();
  const Term x = f[0];
  const auto sum = [&](const Term& terms) { return terms.reduce(ReduceSum, params.axes, params.keepDims); };
  // The root or the logarithm of an integer is cut to a whole number.
  const Term real = isInteger(x.type()) ? x.cast(ElementType::Double) : x;
  switch (f.node().op()) {
    case ReduceL1: return sum(x.apply(Abs));
    case ReduceSumSquare: return sum(x * x);
    case ReduceL2: return sum(real * real).apply(Sqrt).cast(x.type());
    case ReduceLogSum: return sum(real).apply(Log).cast(x.type());
    default: {
      const Term top = clip(real.reduce(ReduceMax, params.axes), lowestValue(real.type()), highestValue(real.type()));
      return (sum((real - top).apply(Exp)).apply(Log) + withKeepDims(top, params)).cast(x.type());
    }
  }
}

/// float16 cannot count far.
Term widened(const Term& x) { return isFloating(x.type()) && bitWidth(x.type()) < 32 ? x.cast(ElementType::Float) : x; }

Term countOf(const Term& x, const Ints& axes) {
  Term count = x.formula().ints({1});
  for (const int64_t axis : axes) count = count * x.size(axis);
  return count.squeeze({0}).cast(x.type());
}

/// As [rows, length], with the reduced axes last; `along` takes that to one number for each row.
Term byRows(Formula& f, const std::function<Term(const Term&)>& along) {
  const auto params = f.params<ReduceParams>();
  Ints order = identityPerm(f[0].rank());
  const auto reduced =
      std::ranges::stable_partition(order, [&](int64_t axis) { return std::ranges::count(params.axes, axis) == 0; });
  const int64_t kept = reduced.begin() - order.begin();
  const Term x = f[0].transpose(order),
             result = along(x.reshape({x.count(0, kept), x.count(kept, x.rank())})).reshape({x.sizes(0, kept)});
  return params.keepDims ? result.unsqueeze(params.axes) : result;
}

Results sumByProduct(Formula& f) {
  return byRows(f, [&](const Term& rows) {
    return f(MatMul, {rows, f(Expand, {rows.like(1), f.concat({rows.size(1), f.ints({1})}, 0)})});
  });
}

Results maxByPool(Formula& f) {
  if (!isFloating(f[0].type())) return {};
  return byRows(f, [&](const Term& rows) {
    if (rows.staticSize(1) == 0) unsupported("it reduces an empty axis");
    return f(MaxPool, {rows.unsqueeze({1, 2})}, PoolParams{Window::ofKernel({1, rows.staticSize(1)})});
  });
}

/// Combines the two halves of the axis, again and again.
Results byHalves(Formula& f) {
  const auto params = f.params<ReduceParams>();
  const Op op = f.node().is(ReduceMax) ? Max : f.node().is(ReduceMin) ? Min : f.node().is(ReduceProd) ? Mul : Add;
  Term x = f[0];
  if (x.type() == ElementType::Bool) return {};
  for (const int64_t axis : params.axes) {
    if (x.staticSize(axis) == 0) unsupported("it reduces an empty axis");
    for (int64_t size = x.staticSize(axis); size > 1; size = x.staticSize(axis)) {
      const Term pairs = binary(op, x.slice(axis, 0, size / 2), x.slice(axis, size / 2, size / 2 * 2));
      x = size % 2 == 0 ? pairs : f.concat({pairs, x.slice(axis, size - 1, size)}, axis);
    }
  }
  return withKeepDims(x, params);
}

/// The first place that holds the extreme has the largest distance from the end.
Results searchByExtreme(Formula& f) {
  const auto params = f.params<ArgParams>();
  constexpr int64_t kExactInFloat = 1 << 24;
  const Term x = f[0], top = x.reduce(f.node().is(ArgMax) ? ReduceMax : ReduceMin, {params.axis});
  if (x.shape()[params.axis].constant() > kExactInFloat) return {};
  const ElementType type = x.shape()[params.axis].isConstant() ? ElementType::Float : ElementType::Double;
  const Term places = x.positions(params.axis).cast(type), size = countOf(x.cast(type), {params.axis});
  const Term best = (equal(x, top).cast(type) * (params.selectLast ? places : size - places))
                        .reduce(ReduceMax, {params.axis}, params.keepDims);
  return (params.selectLast ? best : size - best).cast(ElementType::Int64);
}

Term reversed(const Term& x, int64_t axis) { return x.slice(axis, -1, INT64_MIN, -1); }

Results searchBackwards(Formula& f) {
  const auto params = f.params<ArgParams>();
  if (!params.selectLast) return {};
  return f[0].size(params.axis).squeeze({0}) - 1 -
         f(f.node().op(), {reversed(f[0], params.axis)}, ArgParams{params.axis, params.keepDims});
}

/// Each step adds the sums so far, moved by twice as much as before. Unlike a product with a triangle of ones, that
/// keeps an infinity from the places before it.
Results cumulativeByShifts(Formula& f) {
  const auto params = f.params<CumulativeParams>();
  const std::optional<Ints> given = f[1]->facts().ints();
  if (!given || given->size() != 1) unsupported("its axis is computed at run time");
  const Op op = f.node().is(CumSum) ? Add : Mul;
  Term x = f[0];
  const int64_t axis = x.axis(given->front()), size = x.staticSize(axis);
  const auto shifted = [&](int64_t by) {
    PadParams pad{
        .begin = Dims(x.rank()), .end = Dims(x.rank()), .value = Tensor::scalar(x.type(), *opInfo(op).neutral)};
    (params.reverse ? pad.end : pad.begin)[axis] = by;
    return f(Pad, {params.reverse ? x.slice(axis, by, size) : x.slice(axis, 0, size - by)}, pad);
  };
  if (params.exclusive && size > 0) x = shifted(1);
  for (int64_t by = 1; by < size; by *= 2) x = binary(op, x, shifted(by));
  return x;
}

/// For an axis of any size, where the sums are exact and so free of infinities.
Results countByTriangle(Formula& f) {
  const auto params = f.params<CumulativeParams>();
  const std::optional<Ints> given = f[1]->facts().ints();
  if (!given || given->size() != 1 || !isInteger(f[0].type())) return {};
  const Term x = f[0].move(given->front(), -1), to = x.positions(-1), from = to.unsqueeze({1});
  const Term low = params.reverse ? to : from, high = params.reverse ? from : to;
  const Term takes = params.exclusive ? less(low, high) : less(high, low).apply(Not);
  return f(MatMul, {x, takes.cast(x.type())}).move(-1, given->front());
}

Results globalPool(Formula& f) {
  const Ints all = identityPerm(f[0].rank()), axes(all.begin() + 2, all.end());
  if (!f.node().is(GlobalLpPool)) return f[0].reduce(f.node().is(GlobalMaxPool) ? ReduceMax : ReduceMean, axes);
  const double p = f.params<PoolParams>().p;
  return binary(Pow, binary(Pow, f[0].apply(Abs), p).reduce(ReduceSum, axes), 1 / p);
}

}  // namespace

void addReductions(Decompositions& table) {
  table.add({ReduceL1, ReduceL2, ReduceSumSquare, ReduceLogSum, ReduceLogSumExp}, bySimplerReduction);
  // With no axes, which older opsets cannot say, these leave their input as it is.
  table.add({ReduceSum, ReduceMean, ReduceProd, ReduceMax, ReduceMin},
            [](Formula& f) -> Results { return f.params<ReduceParams>().axes.empty() ? f[0] : Results(); });
  table.add({ReduceSum}, [](Formula& f) -> Results {
    const auto params = f.params<ReduceParams>();
    const auto hasElements = [&](int64_t axis) { return f.patch().isNeverZero(f[0].shape()[axis]); };
    if (!isFloating(f[0].type()) || !std::ranges::all_of(params.axes, hasElements)) return {};
    const Term x = widened(f[0]);
    return (x.reduce(ReduceMean, params.axes, params.keepDims) * countOf(x, params.axes)).cast(f[0].type());
  });
  table.add({ReduceSum}, sumByProduct);
  table.add({ReduceMean}, [](Formula& f) -> Results {
    if (!match::isFloatOrHalf(f[0].type())) return {};
    return byRows(f, [](const Term& rows) { return rows.unsqueeze({0, 2}).apply(GlobalAveragePool); });
  });
  table.add({ReduceMean}, [](Formula& f) -> Results {
    const auto params = f.params<ReduceParams>();
    const Term x = widened(f[0]);
    return (x.reduce(ReduceSum, params.axes, params.keepDims) / countOf(x, params.axes)).cast(f[0].type());
  });
  table.add({ReduceMax, ReduceMin}, [](Formula& f) -> Results {
    const auto params = f.params<ReduceParams>();
    if (!isFloating(f[0].type())) return {};
    return -(-f[0]).reduce(f.node().is(ReduceMax) ? ReduceMin : ReduceMax, params.axes, params.keepDims);
  });
  table.add({ReduceMax}, maxByPool);
  table.add({ReduceMax, ReduceMin, ReduceProd, ReduceSum}, byHalves);
  table.add({ArgMax, ArgMin}, searchBackwards);
  table.add({ArgMax, ArgMin}, searchByExtreme);
  table.add({CumSum, CumProd}, cumulativeByShifts);
  table.add({CumSum}, countByTriangle);
  table.add({GlobalAveragePool, GlobalMaxPool, GlobalLpPool}, globalPool);
  table.add({GlobalAveragePool}, [](Formula& f) -> Results {
    Ints kernel;
    for (int64_t axis = 2; axis < f[0].rank(); ++axis) kernel.push_back(f[0].staticSize(axis));
    return f(AveragePool, {f[0]}, PoolParams{Window::ofKernel(kernel)});
  });
}

}  // namespace onnxfold::lower
