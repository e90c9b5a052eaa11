#include "core/tensor/transform.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "core/base/checked.h"
#include "core/tensor/convert.h"

namespace onnxfold {
namespace {

constexpr int64_t kBlock = 1024;

struct Axis {
  int64_t size, from, to;
};

/// At least two axes, the target's innermost last, with neighbours merged where both arrays allow it.
std::vector<Axis> simplifyAxes(const Shape& shape, const Ints& from, const Ints& to) {
  std::vector<Axis> axes;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] != 1) axes.push_back({shape[i], from[i], to[i]});
  }
  std::sort(axes.begin(), axes.end(), [](const Axis& a, const Axis& b) { return a.to > b.to; });
  std::vector<Axis> merged;
  for (const Axis& axis : axes) {
    if (!merged.empty() && merged.back().from == axis.from * axis.size && merged.back().to == axis.to * axis.size) {
      merged.back() = {merged.back().size * axis.size, axis.from, axis.to};
    } else {
      merged.push_back(axis);
    }
  }
  while (merged.size() < 2) merged.insert(merged.begin(), {1, 0, 0});
  return merged;
}

/// Calls `visit(from, to)` with the offsets of each position along the axes.
template <class Visit>
void forEachOffset(std::span<const Axis> axes, const Visit& visit) {
  Ints index(axes.size());
  for (int64_t from = 0, to = 0;;) {
    visit(from, to);
    size_t axis = axes.size();
    for (; axis > 0 && ++index[axis - 1] == axes[axis - 1].size; --axis) {
      index[axis - 1] = 0;
      from -= (axes[axis - 1].size - 1) * axes[axis - 1].from;
      to -= (axes[axis - 1].size - 1) * axes[axis - 1].to;
    }
    if (axis == 0) return;
    from += axes[axis - 1].from;
    to += axes[axis - 1].to;
  }
}

/// In tiles, so that a transposition uses each cache line of both arrays fully.
template <size_t kSize>
void copyPlane(Axis rows, Axis columns, size_t runtimeSize, const std::byte* from, std::byte* to) {
  constexpr int64_t kTile = 16;
  const auto size = static_cast<int64_t>(kSize > 0 ? kSize : runtimeSize);
  if (columns.from == 1 && columns.to == 1) {
    for (int64_t r = 0; r < rows.size; ++r)
      std::memcpy(to + r * rows.to * size, from + r * rows.from * size, columns.size * size);
    return;
  }
  for (int64_t r0 = 0; r0 < rows.size; r0 += kTile) {
    for (int64_t c0 = 0; c0 < columns.size; c0 += kTile) {
      for (int64_t r = r0; r < std::min(rows.size, r0 + kTile); ++r) {
        for (int64_t c = c0; c < std::min(columns.size, c0 + kTile); ++c) {
          std::memcpy(to + (r * rows.to + c * columns.to) * size, from + (r * rows.from + c * columns.from) * size,
                      size);
        }
      }
    }
  }
}

size_t wholeBytes(ElementType type) {
  if (bitWidth(type) < 8) unsupported("a weight of type ", typeName(type), " cannot be rearranged");
  return bitWidth(type) / 8;
}

/// Fixed-size groups, which the compiler turns into vector code.
template <class T>
void multiply(T* __restrict values, int64_t count, const T* __restrict factors, int64_t stride) {
  constexpr int64_t kGroup = 8;
  int64_t i = 0;
  for (; stride == 0 && i + kGroup <= count; i += kGroup) {
    for (int64_t j = 0; j < kGroup; ++j) values[i + j] *= *factors;
  }
  for (; i < count; ++i) values[i] *= factors[i * stride];
}

template <class T>
void scale(const Tensor& source, const std::vector<T>& factors, const std::vector<Axis>& axes, std::byte* out) {
  const Axis inner = axes.back();
  const std::byte* data = source.bytes().data();
  const bool inPlace = kElementTypeOf<T> == source.type();
  std::array<T, kBlock> block{};
  forEachOffset(std::span(axes).first(axes.size() - 1), [&](int64_t factor, int64_t start) {
    for (int64_t done = 0; done < inner.size; done += kBlock) {
      const std::span<T> values(inPlace ? reinterpret_cast<T*>(out) + start + done : block.data(),
                                std::min(kBlock, inner.size - done));
      loadElements(source.type(), data, start + done, values);
      multiply(values.data(), std::ssize(values), &factors[factor + done * inner.from], inner.from);
      if (!inPlace) storeElements(std::span<const T>(values), source.type(), out, start + done);
    }
  });
}

template <class T>
void convertThrough(const Tensor& source, ElementType type, std::byte* out) {
  std::array<T, kBlock> block{};
  for (int64_t done = 0; done < source.size(); done += kBlock) {
    const auto values = std::span(block).first(std::min(kBlock, source.size() - done));
    loadElements(source.type(), source.bytes().data(), done, values);
    storeElements(std::span<const T>(values), type, out, done);
  }
}

/// An input that gives different parts of one source different sample hashes, and equal parts of a stored one the
/// same, so that they are found and merged.
Tensor markOfPart(const Tensor& source, size_t offset, size_t firstRunBytes) {
  if (source.isLazy()) return Tensor::of({}, Ints{static_cast<int64_t>(offset)});
  const auto head = source.bytes().subspan(offset, std::min<size_t>(firstRunBytes, 512));
  return Tensor::copyOf(ElementType::UInt8, {std::ssize(head)}, head);
}

}  // namespace

Ints denseStrides(const Shape& shape) {
  Ints strides(shape.size(), 1);
  for (size_t i = shape.size(); i > 1; --i) strides[i - 2] = strides[i - 1] * shape[i - 1];
  return strides;
}

void copyStrided(const Shape& shape, size_t elementSize, const std::byte* from, const Ints& fromStrides, std::byte* to,
                 const Ints& toStrides) {
  if (elementCount(shape) == 0) return;
  std::vector<Axis> axes = simplifyAxes(shape, fromStrides, toStrides);
  const auto contiguous = std::find_if(axes.begin(), axes.end() - 1, [](const Axis& axis) { return axis.from == 1; });
  if (contiguous != axes.end() - 1) std::iter_swap(contiguous, axes.end() - 2);
  const auto copy = elementSize == 4   ? copyPlane<4>
                    : elementSize == 2 ? copyPlane<2>
                    : elementSize == 1 ? copyPlane<1>
                    : elementSize == 8 ? copyPlane<8>
                                       : copyPlane<0>;
  const auto size = static_cast<int64_t>(elementSize);
  forEachOffset(std::span(axes).first(axes.size() - 2), [&](int64_t source, int64_t target) {
    copy(axes[axes.size() - 2], axes.back(), elementSize, from + source * size, to + target * size);
  });
}

Tensor transposed(const Tensor& source, const Ints& perm) {
  require(std::ssize(perm) == source.rank(), "perm ", perm, " does not fit the shape ", source.shape());
  const Ints dense = denseStrides(source.shape());
  Shape shape;
  Ints strides;
  int64_t lastMoved = -1;
  bool keepsOrder = true;
  for (const int64_t axis : perm) {
    shape.push_back(source.dim(axis));
    strides.push_back(dense.at(axis));
    if (shape.back() == 1) continue;
    keepsOrder = keepsOrder && axis > lastMoved;
    lastMoved = axis;
  }
  if (keepsOrder) return source.reshaped(shape);
  const size_t size = wholeBytes(source.type());
  return Tensor::lazy(source.type(), shape, {source}, [=](std::span<const Tensor> in, std::span<std::byte> out) {
    copyStrided(shape, size, in[0].bytes().data(), strides, out.data(), denseStrides(shape));
  });
}

Tensor concatenated(const std::vector<Tensor>& parts, int64_t axis) {
  const Tensor& first = parts.at(0);
  axis = normalizeAxis(axis, first.rank());
  Shape shape = first.shape();
  shape[axis] = 0;
  for (const Tensor& part : parts) {
    Shape expected = first.shape();
    expected[axis] = part.dim(axis);
    require(part.type() == first.type() && part.shape() == expected, describe(part), " cannot be joined to ",
            describe(first));
    shape[axis] = checkedAdd(shape[axis], part.dim(axis));
  }
  const size_t size = wholeBytes(first.type());
  return Tensor::lazy(first.type(), shape, parts, [=](std::span<const Tensor> in, std::span<std::byte> out) {
    const Ints strides = denseStrides(shape);
    int64_t offset = 0;
    for (const Tensor& part : in) {
      copyStrided(part.shape(), size, part.bytes().data(), denseStrides(part.shape()), out.data() + offset * size,
                  strides);
      offset += part.dim(axis) * strides[axis];
    }
  });
}

Tensor sliced(const Tensor& source, int64_t axis, int64_t start, int64_t count) {
  axis = normalizeAxis(axis, source.rank());
  require(start >= 0 && count >= 0 && count <= source.dim(axis) - start, describe(source), " has no ", count,
          " entries from ", start, " on along axis ", axis);
  Shape shape = source.shape();
  shape[axis] = count;
  if (elementCount(shape) == 0) return Tensor::copyOf(source.type(), shape, {});
  const size_t size = wholeBytes(source.type());
  const Ints strides = denseStrides(source.shape());
  const size_t offset = start * strides[axis] * size;
  const Tensor mark = markOfPart(source, offset, count * strides[axis] * size);
  return Tensor::lazy(source.type(), shape, {source, mark}, [=](std::span<const Tensor> in, std::span<std::byte> out) {
    copyStrided(shape, size, in[0].bytes().data() + offset, strides, out.data(), denseStrides(shape));
  });
}

Tensor scaled(const Tensor& source, const Tensor& factors) {
  Ints strides(source.rank());
  const Ints dense = denseStrides(factors.shape());
  for (int64_t back = 1; back <= factors.rank(); ++back) {
    if (factors.dim(-back) == 1) continue;
    require(back <= source.rank() && factors.dim(-back) == source.dim(-back), factors.shape(),
            " does not broadcast to ", source.shape());
    strides[source.rank() - back] = dense[factors.rank() - back];
  }
  if (source.size() == 0) return source;
  const std::vector<Axis> axes = simplifyAxes(source.shape(), strides, denseStrides(source.shape()));
  return Tensor::lazy(source.type(), source.shape(), {source, factors},
                      [axes](std::span<const Tensor> in, std::span<std::byte> out) {
                        if (in[0].type() == ElementType::Double)
                          return scale(in[0], in[1].toDoubles(), axes, out.data());
                        scale(in[0], in[1].toFloats(), axes, out.data());
                      });
}

Tensor converted(const Tensor& source, ElementType type) {
  if (source.type() == type) return source;
  return Tensor::lazy(type, source.shape(), {source}, [type](std::span<const Tensor> in, std::span<std::byte> out) {
    if (holdsAllValuesOf(ElementType::Float, in[0].type())) return convertThrough<float>(in[0], type, out.data());
    const bool exceedsInt64 = in[0].type() == ElementType::UInt64 && isFloating(type);
    if (isInteger(in[0].type()) && !exceedsInt64) return convertThrough<int64_t>(in[0], type, out.data());
    convertThrough<double>(in[0], type, out.data());
  });
}

}  // namespace onnxfold
