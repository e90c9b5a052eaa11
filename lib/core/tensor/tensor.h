#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/base/memory.h"
#include "core/tensor/element_type.h"

namespace onnxfold {

using Ints = std::vector<int64_t>;
using Shape = std::vector<int64_t>;

class Storage;

/// Owns bytes that tensors only point to, such as a mapped file.
class ByteSource {
 public:
  virtual ~ByteSource() = default;
  /// The range will not be read soon: its pages may go. It stays readable.
  virtual void release(std::span<const std::byte> range) const = 0;
};

/// An immutable array in row-major order. Copies share their storage: a mapped range or a buffer.
/// A lazy tensor has neither: it is computed from other tensors, its inputs, when it is read.
class Tensor {
 public:
  /// Fills `out` from inputs that are in memory for the time of the call.
  using Compute = std::function<void(std::span<const Tensor> inputs, std::span<std::byte> out)>;

  /// No tensor at all: false as a bool.
  Tensor() = default;

  static Tensor owning(ElementType type, Shape shape, AlignedBuffer buffer);
  /// Throws unless `bytes` has the size that type and shape ask for. It need not be aligned.
  static Tensor borrowing(ElementType type, Shape shape, std::span<const std::byte> bytes,
                          std::shared_ptr<const ByteSource> source);
  /// Computed on demand, so that a writer holds few large weights at a time. Small ones are computed at once.
  static Tensor lazy(ElementType type, Shape shape, std::vector<Tensor> inputs, Compute compute);
  static Tensor copyOf(ElementType type, Shape shape, std::span<const std::byte> bytes);
  static Tensor ofStrings(Shape shape, std::vector<std::string> strings);
  /// These convert to `type`, which may be any real type.
  static Tensor ofDoubles(ElementType type, Shape shape, std::span<const double> values);
  static Tensor ofInts(ElementType type, Shape shape, std::span<const int64_t> values);
  static Tensor filled(ElementType type, Shape shape, double value);
  static Tensor scalar(ElementType type, double value) { return filled(type, {}, value); }
  /// int64, of rank 1.
  static Tensor list(const Ints& values);
  template <class T>
  static Tensor of(Shape shape, const std::vector<T>& values) {
    return copyOf(kElementTypeOf<T>, std::move(shape), std::as_bytes(std::span(values)));
  }

  explicit operator bool() const { return storage_ != nullptr; }
  ElementType type() const { return type_; }
  const Shape& shape() const { return shape_; }
  int64_t rank() const { return static_cast<int64_t>(shape_.size()); }
  /// A negative axis counts from the end. Throws if there is no such axis.
  int64_t dim(int64_t axis) const;
  int64_t size() const { return size_; }
  /// For strings, the sum of their lengths.
  size_t byteSize() const;

  /// Possibly unaligned. A lazy tensor's result stays in memory from then on; `materialized` avoids that.
  std::span<const std::byte> bytes() const;
  /// Copies once if the bytes are not aligned. T must have the element's size (uint16_t for float16).
  template <class T>
  std::span<const T> values() const {
    return {reinterpret_cast<const T*>(aligned(sizeof(T))), static_cast<size_t>(size_)};
  }
  const std::vector<std::string>& strings() const;
  /// Converted copies, from any real type. They leave nothing in memory.
  std::vector<double> toDoubles() const;
  std::vector<float> toFloats() const;
  Ints toInts() const;
  /// One element, converted. Throws if there is none at that index.
  double doubleAt(int64_t index) const;
  int64_t intAt(int64_t index) const;
  /// The value that all elements have, if there is one and the tensor is not empty. NaN equals nothing.
  std::optional<double> uniformValue() const;

  /// The same elements, for a short while: whatever reading them computes, copies or pages in goes with the result.
  /// Only a bounded cache may keep the result of a lazy tensor.
  Tensor materialized() const;
  /// Hands over the bytes piece by piece, and lets the pages of each piece go.
  void stream(const std::function<void(std::span<const std::byte>)>& sink) const;
  Tensor reshaped(Shape shape) const;

  /// Equal for tensors that share their storage, and stable while one of them lives.
  const void* identity() const { return storage_.get(); }
  /// Whether reading it would compute it.
  bool isLazy() const;
  /// Of type, shape and a sample of the bytes.
  uint64_t sampleHash() const;
  /// Same type, shape and bytes.
  bool operator==(const Tensor& other) const;

 private:
  Tensor(ElementType type, Shape shape, std::shared_ptr<Storage> storage);
  const std::byte* aligned(size_t elementSize) const;

  ElementType type_ = ElementType::Undefined;
  int64_t size_ = 0;
  Shape shape_;
  std::shared_ptr<Storage> storage_;
};

/// Room for a tensor's elements. Throws Unsupported above limits::kTensorBytes. Packed types start as zeros.
AlignedBuffer allocateElements(ElementType type, const Shape& shape);
/// "float[1,3,224,224]".
std::string describe(const Tensor& tensor);

}  // namespace onnxfold
