#include <algorithm>
#include <cmath>

#include "core/ops/index_params.h"
#include "core/ops/tensor_params.h"
#include "runtime/reference/call.h"
#include "runtime/reference/moves.h"

/// Operators that read or change only a shape, and those that make a tensor from one.
namespace onnxfold::reference {
namespace {

void identity(Call& call) { call.give(call.datum(0)); }

void constant(Call& call) {
  const Tensor* value = call.node().output().constant();
  if (call.node().attributes().has("sparse_value")) unsupported("a sparse Constant is not supported");
  if (value == nullptr) unsupported("a Constant of this kind is not supported");
  call.give(*value);
}

void shape(Call& call) {
  const auto params = call.params<ShapeParams>();
  call.give(Tensor::list(subShape(call.input(0).shape(), params.start, params.end)));
}

void size(Call& call) { call.give(Tensor::list({call.input(0).size()}).reshaped({})); }

void reshape(Call& call) {
  const auto params = call.params<ReshapeParams>();
  const Tensor& x = call.input(0);
  Shape target = params.target;
  int64_t* inferred = nullptr;
  for (int64_t axis = 0; axis < std::ssize(target); ++axis) {
    if (target[axis] == 0 && !params.allowZero) target[axis] = x.dim(axis);
    if (target[axis] != -1) continue;
    require(inferred == nullptr, "the target ", params.target, " has more than one -1");
    inferred = &target[axis];
    *inferred = 1;
  }
  if (inferred != nullptr) {
    const int64_t others = elementCount(target);
    require(others > 0, "the -1 of ", params.target, " cannot be worked out for the shape ", x.shape());
    *inferred = x.size() / others;
  }
  require(elementCount(target) == x.size(), "the shape ", x.shape(), " cannot become ", params.target);
  call.give(x.reshaped(std::move(target)));
}

void flatten(Call& call) {
  const int64_t axis = call.params<AxisParams>().axis;
  const Tensor& x = call.input(0);
  call.give(x.reshaped({elementCount(subShape(x.shape(), 0, axis)), elementCount(subShape(x.shape(), axis))}));
}

void squeeze(Call& call) {
  const Ints axes = call.params<AxesParams>().axes;
  const Tensor& x = call.input(0);
  Shape result;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const bool dropped = std::binary_search(axes.begin(), axes.end(), axis);
    require(!dropped || x.dim(axis) == 1, "axis ", axis, " of the shape ", x.shape(), " is not 1");
    if (!dropped) result.push_back(x.dim(axis));
  }
  call.give(x.reshaped(std::move(result)));
}

void unsqueeze(Call& call) {
  Shape result = call.input(0).shape();
  for (const int64_t axis : call.params<AxesParams>().axes) {
    result.insert(result.begin() + normalizeAxis(axis, std::ssize(result) + 1), 1);
  }
  call.give(call.input(0).reshaped(std::move(result)));
}

void constantOfShape(Call& call) {
  call.give(expand(call.params<ConstantOfShapeParams>().value.reshaped({}), call.inputOfRank(0, 1).toInts()));
}

void eyeLike(Call& call) {
  const auto params = call.params<EyeParams>();
  const Tensor& x = call.inputOfRank(0, 2);
  const Integers result = Integers::filled(x.shape());
  const int64_t columns = x.dim(1);
  for (int64_t row = 0; row < x.dim(0) && columns > 0; ++row) {
    if (params.diagonal >= -row && params.diagonal < columns - row) result[row * columns + row + params.diagonal] = 1;
  }
  call.give(result.to(params.type));
}

Tensor integerRange(int64_t start, int64_t limit, int64_t delta, ElementType type) {
  const auto distance = [](int64_t from, int64_t to) { return to > from ? static_cast<uint64_t>(to) - from : 0; };
  const uint64_t span = delta > 0 ? distance(start, limit) : distance(limit, start);
  const uint64_t count = span == 0 ? 0 : (span - 1) / static_cast<uint64_t>(wrappingAbs(delta)) + 1;
  const Integers result = Integers::filled({static_cast<int64_t>(std::min<uint64_t>(count, INT64_MAX))});
  for (int64_t i = 0; i < result.size(); ++i) result[i] = wrappingAdd(start, wrappingMul(i, delta));
  return result.to(type);
}

void range(Call& call) {
  const ElementType type = call.input(0).type();
  for (const size_t i : {1, 2}) requireSameType(call.input(0), call.input(i));
  const double start = call.real(0), delta = call.real(2);
  require(delta != 0, "the step is 0");
  if (isInteger(type)) return call.give(integerRange(call.integer(0), call.integer(1), call.integer(2), type));
  const double count = std::ceil((call.real(1) - start) / delta);
  require(!std::isnan(count), "the bounds give no number of elements");
  const Reals result = Reals::filled({static_cast<int64_t>(std::clamp(count, 0.0, 0x1p59))});
  for (int64_t i = 0; i < result.size(); ++i) result[i] = start + static_cast<double>(i) * delta;
  call.give(result.to(type));
}

}  // namespace

void addShapeKernels(KernelTable& table) {
  table.add({Op::Identity}, identity);
  table.add({Op::Constant}, constant);
  table.add({Op::Shape}, shape);
  table.add({Op::Size}, size);
  table.add({Op::Reshape}, reshape);
  table.add({Op::Flatten}, flatten);
  table.add({Op::Squeeze}, squeeze);
  table.add({Op::Unsqueeze}, unsqueeze);
  table.add({Op::ConstantOfShape}, constantOfShape);
  table.add({Op::EyeLike}, eyeLike);
  table.add({Op::Range}, range);
}

}  // namespace onnxfold::reference
