#include <cmath>

#include "core/base/checked.h"
#include "core/ops/math_params.h"
#include "core/ops/permutation.h"
#include "passes/lower/decompositions.h"

namespace onnxfold::lower {
namespace {

using enum Op;

constexpr ElementType kBool = ElementType::Bool;

Term asNumber(const Term& flag) { return flag.cast(ElementType::Float); }

bool isFinite(const Term& x) {
  const auto& range = x->facts().range;
  return !isFloating(x.type()) || (std::isfinite(range.low) && std::isfinite(range.high) && !range.mayBeNaN);
}

/// Zero times infinity is NaN, so this serves only finite values.
Results whereByProducts(Formula& f) {
  if (f[1].type() == kBool) return binary(Or, binary(And, f[0], f[1]), binary(And, f[0].apply(Not), f[2]));
  if (!isFinite(f[1]) || !isFinite(f[2])) return {};
  const Term chosen = f[0].cast(f[1].type());
  return chosen * f[1] + (1 - chosen) * f[2];
}

/// Picks from one list of both sides' elements.
Results whereByGather(Formula& f) {
  const auto offsets = [&](const Term& side, int64_t first) {
    const Ints shape = side.staticShape();
    return f(Range, {f.integer(first), f.integer(first + elementCount(shape)), f.integer(1)})
        .reshapeTo(shape)
        .cast(ElementType::Int32);
  };
  const int64_t left = elementCount(f[1].staticShape()), right = elementCount(f[2].staticShape());
  if (left + right > INT32_MAX) return {};
  const Term chosen = f[0].cast(ElementType::Int32);
  return f.concat({f[1].reshapeTo({left}), f[2].reshapeTo({right})}, 0)
      .gather(0, chosen * offsets(f[1], 0) + (1 - chosen) * offsets(f[2], left));
}

/// Before opset 11 it takes no floats. Infinities compare as their distance does not.
Results equalByOrder(Formula& f) {
  if (f[0].type() == kBool) return equal(asNumber(f[0]), asNumber(f[1]));
  const Term isApart = binary(Or, less(f[0], f[1]), less(f[1], f[0]));
  return (isFloating(f[0].type()) ? binary(Or, isApart, binary(Or, f[0].apply(IsNaN), f[1].apply(IsNaN))) : isApart)
      .apply(Not);
}

Results orEqual(Formula& f) {
  const Term low = f[f.node().is(LessOrEqual) ? 0 : 1], high = f[f.node().is(LessOrEqual) ? 1 : 0];
  return isFloating(low.type()) ? binary(Or, less(low, high), equal(low, high)) : less(high, low).apply(Not);
}

Results isInfinite(Formula& f) {
  const auto params = f.params<IsInfParams>();
  const Term x = params.negative && params.positive ? f[0].apply(Abs) : params.negative ? -f[0] : f[0];
  return less(params.negative || params.positive ? highestValue(x.type()) : INFINITY, x);
}

}  // namespace

void addLogic(Decompositions& table) {
  // ONNX Runtime has no Where for bools, so these count instead.
  table.add({And}, [](Formula& f) -> Results { return (asNumber(f[0]) * asNumber(f[1])).cast(kBool); });
  table.add({Or}, [](Formula& f) -> Results { return (asNumber(f[0]) + asNumber(f[1])).cast(kBool); });
  table.add({Xor}, [](Formula& f) -> Results { return (asNumber(f[0]) - asNumber(f[1])).cast(kBool); });
  table.add({Not}, [](Formula& f) -> Results { return (1 - asNumber(f[0])).cast(kBool); });
  table.add({And}, [](Formula& f) -> Results { return binary(Or, f[0].apply(Not), f[1].apply(Not)).apply(Not); });
  table.add({Or}, [](Formula& f) -> Results { return binary(And, f[0].apply(Not), f[1].apply(Not)).apply(Not); });
  table.add({Xor}, [](Formula& f) -> Results { return equal(f[0], f[1]).apply(Not); });
  table.add({Greater}, [](Formula& f) -> Results { return less(f[1], f[0]); });
  table.add({Less}, [](Formula& f) -> Results { return binary(Greater, f[1], f[0]); });
  table.add({LessOrEqual, GreaterOrEqual}, orEqual);
  table.add({Equal}, equalByOrder);
  table.add({Where}, whereByProducts);
  table.add({Where}, whereByGather);
  table.add({IsNaN}, [](Formula& f) -> Results { return binary(Or, less(f[0], 1), less(0, f[0])).apply(Not); });
  table.add({IsInf}, isInfinite);
}

}  // namespace onnxfold::lower
