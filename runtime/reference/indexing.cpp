#include <algorithm>

#include "core/base/memory.h"
#include "core/ops/index_params.h"
#include "core/ops/tensor_params.h"
#include "runtime/reference/call.h"
#include "runtime/reference/moves.h"
#include "runtime/reference/numerics.h"

/// Operators that read or write elements at indices that an input gives.
namespace onnxfold::reference {
namespace {

void gather(Call& call) { call.give(gatherAlong(call.input(0), call.params<AxisParams>().axis, call.input(1))); }

/// The elements of `x` that GatherElements reads and ScatterElements writes.
Integers elementOffsets(const Tensor& x, const Tensor& indices, int64_t axis) {
  require(indices.rank() == x.rank(), "the indices must have the rank of the data");
  for (int64_t a = 0; a < x.rank(); ++a) {
    require(a == axis || indices.dim(a) <= x.dim(a), "the indices ", indices.shape(), " exceed the data ", x.shape());
  }
  Integers offsets = checkedIndices(indices, x.dim(axis));
  Ints strides = stridesOf(x.shape());
  const int64_t stride = std::exchange(strides[axis], 0);
  int64_t* offset = offsets.data();
  for (RowWalker row(indices.shape(), strides); !row.done(); row.next()) {
    for (int64_t i = 0; i < row.length(); ++i, ++offset) *offset = *offset * stride + row.offset() + i * row.step();
  }
  return offsets;
}

void gatherElements(Call& call) {
  const Tensor &x = call.input(0), &indices = call.input(1);
  call.give(takeRuns(x, indices.shape(), elementOffsets(x, indices, call.params<AxisParams>().axis), 1));
}

/// The slices of `x` that GatherND reads and ScatterND writes.
struct Slices {
  Integers offsets;
  int64_t length;
  Shape shape;
};

Slices indexedSlices(const Tensor& x, const Tensor& indices, int64_t batchDims) {
  require(batchDims >= 0 && batchDims < indices.rank() && indices.dim(-1) <= x.rank() - batchDims, "the indices ",
          indices.shape(), " do not fit the data ", x.shape());
  const int64_t batches = elementCount(subShape(x.shape(), 0, batchDims));
  requireBatchesFit(batches, elementCount(subShape(indices.shape(), 0, batchDims)));
  const int64_t depth = indices.dim(-1);
  const Shape tuples = subShape(indices.shape(), 0, indices.rank() - 1), slice = subShape(x.shape(), batchDims + depth);
  const Ints strides = stridesOf(x.shape());
  const Integers values(indices);
  Integers offsets = Integers::filled(tuples);
  const int64_t perBatch = batches > 0 ? offsets.size() / batches : 0;
  const int64_t batchStride = batchDims > 0 ? strides[batchDims - 1] : 0;
  for (int64_t tuple = 0, base = 0; tuple < offsets.size(); base += batchStride) {
    for (const int64_t end = tuple + perBatch; tuple < end; ++tuple) {
      offsets[tuple] = base;
      for (int64_t d = 0; d < depth; ++d) {
        offsets[tuple] += normalizeIndex(values[tuple * depth + d], x.shape()[batchDims + d]) * strides[batchDims + d];
      }
    }
  }
  return {std::move(offsets), elementCount(slice), joined(tuples, slice)};
}

void gatherNd(Call& call) {
  const Slices slices = indexedSlices(call.input(0), call.input(1), call.params<GatherNdParams>().batchDims);
  call.give(takeRuns(call.input(0), slices.shape, slices.offsets, slices.length));
}

Tensor overwrite(const Tensor& x, const Tensor& updates, const Slices& slices) {
  Carrier carrier(x.type());
  AlignedBuffer result = carrier.allocate(x.shape());
  carrier.copy(result.data(), carrier.open(x), x.size());
  const std::byte* update = carrier.open(updates);
  for (const int64_t offset : slices.offsets) {
    carrier.copy(result.data() + offset * carrier.width(), update, slices.length);
    update += slices.length * carrier.width();
  }
  return carrier.close(x.shape(), std::move(result));
}

template <class T>
Tensor accumulate(const Tensor& x, const Tensor& updates, const Slices& slices, const Operation& operation) {
  const Array<T> result(x), values(updates);
  const T* update = values.data();
  for (const int64_t offset : slices.offsets) {
    for (int64_t i = offset; i < offset + slices.length; ++i) result[i] = operation(result[i], *update++);
  }
  return result.to(x.type());
}

/// Of each element and its updates. The sums are wider than the elements, so that they cannot overflow.
template <class T, class Sum>
Tensor average(const Tensor& x, const Tensor& updates, const Slices& slices) {
  const auto widen = [&](T value) {
    return x.type() == ElementType::UInt64 ? static_cast<Sum>(static_cast<uint64_t>(value)) : static_cast<Sum>(value);
  };
  const Array<T> result(x), values(updates);
  requireRoomFor(checkedMul(result.size(), sizeof(Sum)));
  std::vector<Sum> sums(result.size());
  std::transform(result.begin(), result.end(), sums.begin(), widen);
  const Integers counts = Integers::filled(x.shape(), 1);
  const T* update = values.data();
  for (const int64_t offset : slices.offsets) {
    for (int64_t i = offset; i < offset + slices.length; ++i) {
      sums[i] += widen(*update++);
      ++counts[i];
    }
  }
  for (int64_t i = 0; i < result.size(); ++i) {
    const Sum mean = sums[i] / counts[i];
    const bool wasRoundedUp = std::is_integral_v<T> && mean * counts[i] > sums[i];
    result[i] = static_cast<T>(wasRoundedUp ? mean - 1 : mean);
  }
  return result.to(x.type());
}

Tensor scatter(const Tensor& x, const Tensor& updates, const Slices& slices, Op reduction) {
  requireSameType(x, updates);
  if (reduction == Op::Identity) return overwrite(x, updates, slices);
  if (reduction == Op::Mean) {
    require(isInteger(x.type()) || isFloating(x.type()), "there is no mean of ", typeName(x.type()));
    return isInteger(x.type()) ? average<int64_t, __int128_t>(x, updates, slices)
                               : average<double, long double>(x, updates, slices);
  }
  const Operation operation(reduction, x.type());
  return isIntegral(x.type()) ? accumulate<int64_t>(x, updates, slices, operation)
                              : accumulate<double>(x, updates, slices, operation);
}

void scatterElements(Call& call) {
  const Tensor &x = call.input(0), &indices = call.input(1);
  const Slices slices{elementOffsets(x, indices, call.params<AxisParams>().axis), 1, indices.shape()};
  call.give(scatter(x, call.inputOfShape(2, slices.shape), slices, call.params<ScatterParams>().reduction));
}

void scatterNd(Call& call) {
  const Slices slices = indexedSlices(call.input(0), call.input(1), 0);
  call.give(scatter(call.input(0), call.inputOfShape(2, slices.shape), slices, call.params<ScatterParams>().reduction));
}

void tensorScatter(Call& call) {
  const auto params = call.params<TensorScatterParams>();
  const Tensor& cache = call.input(0);
  const int64_t steps = call.input(1).dim(params.axis), capacity = cache.dim(params.axis);
  const Tensor& update = call.inputOfShape(1, withDim(cache.shape(), params.axis, steps));
  require(params.axis > 0 && steps <= capacity, "the update ", update.shape(), " does not fit the cache ",
          cache.shape());
  const Integers starts =
      call.has(2) ? Integers(call.inputOfShape(2, {cache.dim(0)})) : Integers::filled({cache.dim(0)});
  const Lanes lanes(update.shape(), params.axis);
  Slices slices{Integers::filled({lanes.outer, steps}), lanes.inner, update.shape()};
  for (int64_t block = 0; block < lanes.outer; ++block) {
    const int64_t start = starts[block / (lanes.outer / cache.dim(0))];
    require(start >= 0 && (params.circular || start <= capacity - steps), "the write index ", start,
            " is out of range");
    for (int64_t step = 0; step < steps; ++step) {
      slices.offsets[block * steps + step] = (block * capacity + (start % capacity + step) % capacity) * lanes.inner;
    }
  }
  call.give(overwrite(cache, update, slices));
}

/// The offsets of the elements that are not zero.
Integers nonZeroOffsets(const Tensor& x) {
  const Tensor flags = castTo(x, ElementType::Bool);
  const std::span<const std::byte> bytes = flags.bytes();
  Integers offsets = Integers::filled({x.size() - std::count(bytes.begin(), bytes.end(), std::byte{0})});
  for (int64_t i = 0, found = 0; i < x.size(); ++i) {
    if (bytes[i] != std::byte{0}) offsets[found++] = i;
  }
  return offsets;
}

void compress(Call& call) {
  const std::optional<int64_t> axis = call.params<OptionalAxisParams>().axis;
  const Tensor x = axis ? call.input(0) : call.input(0).reshaped({call.input(0).size()});
  const Integers kept = nonZeroOffsets(call.inputOfRank(1, 1));
  if (kept.size() > 0) normalizeIndex(kept[kept.size() - 1], x.dim(axis.value_or(0)));
  call.give(takeAlong(x, axis.value_or(0), kept));
}

void nonZero(Call& call) {
  const Tensor& x = call.input(0);
  const Integers offsets = nonZeroOffsets(x);
  const Ints strides = stridesOf(x.shape());
  Integers result = Integers::filled({x.rank(), offsets.size()});
  int64_t* index = result.data();
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    for (const int64_t offset : offsets) *index++ = offset / strides[axis] % x.shape()[axis];
  }
  call.give(result.release());
}

void oneHot(Call& call) {
  const auto params = call.params<OneHotParams>();
  const Tensor &indices = call.input(0), &values = call.inputOfShape(2, {2});
  const int64_t depth = call.integer(1);
  require(depth > 0, "the depth must be positive, not ", depth);
  Shape shape = indices.shape();
  shape.insert(shape.begin() + params.axis, 1);
  const auto isHot = [&](int64_t index, int64_t place) {
    return index == place || (params.countsFromEnd && index == place - depth);
  };
  const Tensor places = offsetsOf(withDim(Shape(shape.size(), 1), params.axis, depth));
  const Tensor hot = mapElements<int64_t>(ElementType::Bool, isHot, indices.reshaped(shape), places);
  call.give(choose(hot, sliceAt(values, 0, 1), sliceAt(values, 0, 0)));
}

}  // namespace

void addIndexingKernels(KernelTable& table) {
  table.add({Op::Gather}, gather);
  table.add({Op::GatherElements}, gatherElements);
  table.add({Op::GatherND}, gatherNd);
  table.add({Op::Scatter, Op::ScatterElements}, scatterElements);
  table.add({Op::ScatterND}, scatterNd);
  table.add({Op::TensorScatter}, tensorScatter);
  table.add({Op::Compress}, compress);
  table.add({Op::NonZero}, nonZero);
  table.add({Op::OneHot}, oneHot);
}

}  // namespace onnxfold::reference
