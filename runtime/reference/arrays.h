#pragma once

#include <utility>

#include "core/base/checked.h"
#include "core/tensor/tensor.h"

/// Kernels compute in double or int64 whatever the element type, and round once at the end.
namespace onnxfold::reference {

/// Numbers to work on. T is double or int64_t.
template <class T>
class Array {
 public:
  /// A converted copy.
  explicit Array(const Tensor& tensor);
  static Array filled(Shape shape, T value = 0);

  const Shape& shape() const { return shape_; }
  int64_t size() const { return size_; }
  T* data() const { return buffer_.template as<T>(); }
  T* begin() const { return data(); }
  T* end() const { return data() + size_; }
  T& operator[](int64_t index) const { return data()[index]; }

  /// A converted copy.
  Tensor to(ElementType type) const;
  /// The numbers as they are, without a copy.
  Tensor release();

 private:
  Array() = default;

  Shape shape_;
  int64_t size_ = 0;
  AlignedBuffer buffer_;
};

extern template class Array<double>;
extern template class Array<int64_t>;
using Reals = Array<double>;
using Integers = Array<int64_t>;

/// Whether a kernel computes in int64: integers and bool. A uint64 keeps its bits.
bool isIntegral(ElementType type);
void requireSameType(const Tensor& a, const Tensor& b);
void requireMinimumRank(const Tensor& tensor, int64_t rank);
/// An index in [-size, size) as one in [0, size). Throws outside that range.
int64_t normalizeIndex(int64_t index, int64_t size);

inline int64_t wrappingAdd(int64_t a, int64_t b) { return static_cast<uint64_t>(a) + static_cast<uint64_t>(b); }
inline int64_t wrappingMul(int64_t a, int64_t b) { return static_cast<uint64_t>(a) * static_cast<uint64_t>(b); }
inline int64_t wrappingAbs(int64_t a) { return a < 0 ? wrappingMul(a, -1) : a; }
/// Unlike std::max and std::min, these give NaN if either operand is NaN.
inline double largerOf(double a, double b) { return a < b || __builtin_isnan(b) ? b : a; }
inline double smallerOf(double a, double b) { return b < a || __builtin_isnan(b) ? b : a; }

/// The axes from `first` up to `last`, or to the end.
Shape subShape(const Shape& shape, int64_t first, int64_t last = INT64_MAX);
Shape joined(Shape front, const Shape& back);
Shape withDim(Shape shape, int64_t axis, int64_t size);
/// Row-major strides; all 0 for an empty shape, whose other sizes may be too large to multiply.
Ints stridesOf(const Shape& shape);
Shape broadcastShape(const Shape& a, const Shape& b);
/// The strides that read an array of shape `from` as one of shape `to`. Throws unless it broadcasts to that.
Ints broadcastStrides(const Shape& from, const Shape& to);
/// The tensor itself, after checking that it broadcasts to `shape` without enlarging it.
Tensor fitting(const Tensor& tensor, const Shape& shape);
/// One number, or one for each index of `axis`, shaped so that it broadcasts to `shape`.
Tensor alongAxis(const Tensor& values, const Shape& shape, int64_t axis);
/// Steps to the next index in row-major order. After the last one it is all zeros again, and gives false.
bool nextIndex(Ints& index, const Shape& shape);

/// An array seen as [outer, length, inner]. A lane is the `length` elements that lie `inner` apart.
struct Lanes {
  /// `length` covers the axes from `first` up to `last`. An empty array has no lanes.
  Lanes(const Shape& shape, int64_t first, int64_t last);
  Lanes(const Shape& shape, int64_t axis) : Lanes(shape, axis, axis + 1) {}

  /// Calls visit(start, lane) with the offset of each lane's first element and the lane's number.
  template <class Visit>
  void forEach(Visit visit) const {
    for (int64_t o = 0; o < outer; ++o) {
      for (int64_t i = 0; i < inner; ++i) visit(o * length * inner + i, o * inner + i);
    }
  }

  int64_t outer = 0, length = 0, inner = 0;
};

/// Walks a strided array in row-major order, one row at a time. Rows are as long as the strides allow.
class RowWalker {
 public:
  RowWalker(const Shape& shape, const Ints& strides);

  bool done() const { return done_; }
  void next();
  /// The row's first element, the number of its elements, and the distance between them.
  int64_t offset() const { return offset_; }
  int64_t length() const { return length_; }
  int64_t step() const { return step_; }

 private:
  Ints sizes_, strides_, index_;
  int64_t offset_ = 0, length_ = 1, step_ = 0;
  bool done_ = false;
};

/// Overwrites operands[0] with the results for `count` elements.
template <class T>
using ChunkFunction = void (*)(const void* state, T* const* operands, int64_t count);

template <class T>
Tensor mapChunks(ElementType type, std::initializer_list<const Tensor*> inputs, ChunkFunction<T> function,
                 const void* state);

/// A tensor of `type` that holds function(elements...) of the inputs, broadcast and converted to T.
template <class T = double, class Function, class... Inputs>
Tensor mapElements(ElementType type, const Function& function, const Inputs&... inputs) {
  const auto chunk = []<size_t... I>(std::index_sequence<I...>) -> ChunkFunction<T> {
    return [](const void* state, T* const* operands, int64_t count) {
      const Function& apply = *static_cast<const Function*>(state);
      for (int64_t i = 0; i < count; ++i) operands[0][i] = static_cast<T>(apply(operands[I][i]...));
    };
  }(std::index_sequence_for<Inputs...>());
  return mapChunks<T>(type, {&inputs...}, chunk, &function);
}

}  // namespace onnxfold::reference
