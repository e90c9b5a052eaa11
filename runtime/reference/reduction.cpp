#include <algorithm>
#include <cmath>

#include "core/ops/math_params.h"
#include "runtime/reference/call.h"
#include "runtime/reference/numerics.h"

namespace onnxfold::reference {
namespace {

/// What a fold of no elements gives.
Tensor neutralOf(Op op, ElementType type) {
  if (op == Op::Add || op == Op::Mul) return Tensor::scalar(ElementType::Double, op == Op::Mul ? 1 : 0);
  if (isFloating(type)) return Tensor::scalar(ElementType::Double, op == Op::Max ? -HUGE_VAL : HUGE_VAL);
  if (type == ElementType::UInt64) return Tensor::list({op == Op::Max ? 0 : -1});
  return Tensor::scalar(ElementType::Double, op == Op::Max ? lowestValue(type) : highestValue(type));
}

template <class T>
Tensor foldInto(const Shape& shape, Op op, const Tensor& x) {
  const Operation operation(op, x.type());
  const Array<T> values(x);
  Array<T> result = Array<T>::filled(shape, Array<T>(neutralOf(op, x.type()))[0]);
  const T* value = values.data();
  for (RowWalker row(x.shape(), broadcastStrides(shape, x.shape())); !row.done(); row.next()) {
    T* target = result.data() + row.offset();
    for (int64_t i = 0; i < row.length(); ++i, target += row.step()) *target = operation(*target, *value++);
  }
  return result.release();
}

Tensor squares(const Tensor& x) {
  const Tensor wide = castTo(x, isIntegral(x.type()) ? ElementType::Int64 : ElementType::Double);
  return arithmetic(Op::Mul, wide, wide);
}

Tensor magnitudes(const Tensor& x) {
  if (isFloating(x.type())) return activate({Op::Abs}, x, x.type());
  return isSigned(x.type()) ? mapElements<int64_t>(ElementType::Int64, [](int64_t n) { return wrappingAbs(n); }, x) : x;
}

Tensor mean(const Tensor& x, const Ints& axes) {
  Tensor sum = foldAxes(Op::Add, x, axes);
  const int64_t count = sum.size() > 0 ? x.size() / sum.size() : 0;
  if (count == 0 && isIntegral(x.type())) return sum;
  return arithmetic(Op::Div, sum, Tensor::scalar(sum.type(), static_cast<double>(count)));
}

Tensor logSumExp(const Tensor& x, const Ints& axes) {
  constexpr ElementType kWide = ElementType::Double;
  const Tensor shift =
      mapElements(kWide, [](double top) { return std::isfinite(top) ? top : 0; }, foldAxes(Op::Max, x, axes));
  const Tensor terms = mapElements(kWide, [](double value, double by) { return std::exp(value - by); }, x, shift);
  return mapElements(
      kWide, [](double sum, double by) { return std::log(sum) + by; }, foldAxes(Op::Add, terms, axes), shift);
}

Tensor reduced(Op op, const Tensor& x, const Ints& axes) {
  switch (op) {
    case Op::ReduceProd: return foldAxes(Op::Mul, x, axes);
    case Op::ReduceMax: return foldAxes(Op::Max, x, axes);
    case Op::ReduceMin: return foldAxes(Op::Min, x, axes);
    case Op::ReduceMean: return mean(x, axes);
    case Op::ReduceL1: return foldAxes(Op::Add, magnitudes(x), axes);
    case Op::ReduceSumSquare: return foldAxes(Op::Add, squares(x), axes);
    case Op::ReduceL2: return activate({Op::Sqrt}, foldAxes(Op::Add, squares(x), axes), x.type());
    case Op::ReduceLogSum: return activate({Op::Log}, foldAxes(Op::Add, x, axes), x.type());
    case Op::ReduceLogSumExp: return logSumExp(x, axes);
    default: return foldAxes(Op::Add, x, axes);
  }
}

Tensor withoutAxes(const Tensor& x, const Ints& axes) {
  Shape shape = x.shape();
  for (size_t i = axes.size(); i-- > 0;) shape.erase(shape.begin() + normalizeAxis(axes[i], std::ssize(shape)));
  return x.reshaped(std::move(shape));
}

void reduce(Call& call) {
  const auto params = call.params<ReduceParams>();
  const Tensor& x = call.input(0);
  const Tensor result = castTo(reduced(call.op(), x, params.axes), x.type());
  call.give(params.keepDims ? result : withoutAxes(result, params.axes));
}

template <class T>
Tensor bestIndices(const Tensor& x, Op beats, const ArgParams& params) {
  const Operation operation(beats, x.type());
  const Array<T> values(x);
  Integers result = Integers::filled(withDim(x.shape(), params.axis, 1));
  require(x.size() > 0 || result.size() == 0, "axis ", params.axis, " is empty");
  const Lanes lanes(x.shape(), params.axis);
  lanes.forEach([&](int64_t start, int64_t lane) {
    T best = values[start];
    for (int64_t i = 1; i < lanes.length; ++i) {
      const T value = values[start + i * lanes.inner];
      if (operation(value, best) == 0 && !(params.selectLast && value == best)) continue;
      best = value;
      result[lane] = i;
    }
  });
  return result.release();
}

void argExtreme(Call& call) {
  const auto params = call.params<ArgParams>();
  const Tensor& x = call.input(0);
  const Op beats = call.is(Op::ArgMax) ? Op::Greater : Op::Less;
  const Tensor result =
      isIntegral(x.type()) ? bestIndices<int64_t>(x, beats, params) : bestIndices<double>(x, beats, params);
  call.give(params.keepDims ? result : withoutAxes(result, {params.axis}));
}

template <class T>
Tensor runningTotals(const Tensor& x, Op op, int64_t axis, const CumulativeParams& params) {
  const Operation operation(op, x.type());
  const Array<T> values(x);
  const Lanes lanes(x.shape(), normalizeAxis(axis, x.rank()));
  lanes.forEach([&](int64_t start, int64_t) {
    T total = op == Op::Mul ? 1 : 0;
    for (int64_t i = 0; i < lanes.length; ++i) {
      T& value = values[start + (params.reverse ? lanes.length - 1 - i : i) * lanes.inner];
      const T before = std::exchange(total, operation(total, value));
      value = params.exclusive ? before : total;
    }
  });
  return values.to(x.type());
}

void cumulative(Call& call) {
  const auto totals = isIntegral(call.input(0).type()) ? runningTotals<int64_t> : runningTotals<double>;
  call.give(
      totals(call.input(0), call.is(Op::CumSum) ? Op::Add : Op::Mul, call.integer(1), call.params<CumulativeParams>()));
}

}  // namespace

Tensor foldAxes(Op op, const Tensor& x, const Ints& axes) {
  Shape shape = x.shape();
  for (const int64_t axis : axes) shape[normalizeAxis(axis, x.rank())] = 1;
  return isIntegral(x.type()) ? foldInto<int64_t>(shape, op, x) : foldInto<double>(shape, op, x);
}

void addReductionKernels(KernelTable& table) {
  using enum Op;
  table.add({ReduceL1, ReduceL2, ReduceLogSum, ReduceLogSumExp, ReduceMax, ReduceMean, ReduceMin, ReduceProd, ReduceSum,
             ReduceSumSquare},
            reduce);
  table.add({ArgMax, ArgMin}, argExtreme);
  table.add({CumSum, CumProd}, cumulative);
}

}  // namespace onnxfold::reference
