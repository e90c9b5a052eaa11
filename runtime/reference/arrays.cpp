#include "runtime/reference/arrays.h"

#include <algorithm>

#include "core/tensor/convert.h"

namespace onnxfold::reference {
namespace {

constexpr int64_t kChunk = 1024;

void requireReal(ElementType type) {
  if (!isFloating(type) && !isIntegral(type)) unsupported("it cannot compute with elements of type ", typeName(type));
}

/// Hands out the elements of a broadcast tensor in order, converted to T.
template <class T>
class BroadcastReader {
 public:
  BroadcastReader(const Tensor& tensor, const Shape& shape) : rows_(shape, broadcastStrides(tensor.shape(), shape)) {
    requireReal(tensor.type());
    tensor_ = tensor.materialized();
    bytes_ = tensor_.bytes().data();
  }

  void read(T* out, int64_t count) {
    while (count > 0) {
      const int64_t taken = std::min(count, rows_.length() - column_);
      if (rows_.step() == 0) {
        loadElements(tensor_.type(), bytes_, rows_.offset(), std::span(out, 1));
        std::fill(out + 1, out + taken, out[0]);
      } else {
        loadElements(tensor_.type(), bytes_, rows_.offset() + column_, std::span(out, taken));
      }
      out += taken;
      count -= taken;
      column_ += taken;
      if (column_ == rows_.length()) {
        column_ = 0;
        rows_.next();
      }
    }
  }

 private:
  RowWalker rows_;
  Tensor tensor_;
  const std::byte* bytes_ = nullptr;
  int64_t column_ = 0;
};

}  // namespace

template <class T>
Array<T>::Array(const Tensor& tensor) : shape_(tensor.shape()), size_(tensor.size()) {
  requireReal(tensor.type());
  buffer_ = allocateElements(kElementTypeOf<T>, shape_);
  if (size_ > 0) loadElements(tensor.type(), tensor.materialized().bytes().data(), 0, std::span(data(), size_));
}

template <class T>
Array<T> Array<T>::filled(Shape shape, T value) {
  Array result;
  result.buffer_ = allocateElements(kElementTypeOf<T>, shape);
  result.size_ = elementCount(shape);
  result.shape_ = std::move(shape);
  std::fill(result.begin(), result.end(), value);
  return result;
}

template <class T>
Tensor Array<T>::to(ElementType type) const {
  requireReal(type);
  AlignedBuffer buffer = allocateElements(type, shape_);
  if (size_ > 0) storeElements(std::span<const T>(data(), size_), type, buffer.data());
  return Tensor::owning(type, shape_, std::move(buffer));
}

template <class T>
Tensor Array<T>::release() {
  size_ = 0;
  return Tensor::owning(kElementTypeOf<T>, shape_, std::move(buffer_));
}

template class Array<double>;
template class Array<int64_t>;

bool isIntegral(ElementType type) { return isInteger(type) || type == ElementType::Bool; }

void requireSameType(const Tensor& a, const Tensor& b) {
  if (a.type() != b.type()) badInput("the element types differ: ", typeName(a.type()), " and ", typeName(b.type()));
}

void requireMinimumRank(const Tensor& tensor, int64_t rank) {
  require(tensor.rank() >= rank, "an input of shape ", tensor.shape(), " must have rank ", rank, " or more");
}

int64_t normalizeIndex(int64_t index, int64_t size) {
  require(index >= -size && index < size, "the index ", index, " is out of range for a size of ", size);
  return index < 0 ? index + size : index;
}

Shape subShape(const Shape& shape, int64_t first, int64_t last) {
  last = std::clamp<int64_t>(last, 0, std::ssize(shape));
  return {shape.begin() + std::clamp<int64_t>(first, 0, last), shape.begin() + last};
}

Shape joined(Shape front, const Shape& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

Shape withDim(Shape shape, int64_t axis, int64_t size) {
  shape[normalizeAxis(axis, std::ssize(shape))] = size;
  return shape;
}

Ints stridesOf(const Shape& shape) {
  Ints strides(shape.size());
  int64_t stride = elementCount(shape) > 0 ? 1 : 0;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

Shape broadcastShape(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return broadcastShape(b, a);
  Shape result = a;
  for (size_t i = 0; i < b.size(); ++i) {
    int64_t& size = result[a.size() - b.size() + i];
    require(size == b[i] || size == 1 || b[i] == 1, "the shapes ", a, " and ", b, " do not broadcast");
    if (size == 1) size = b[i];
  }
  return result;
}

Ints broadcastStrides(const Shape& from, const Shape& to) {
  require(broadcastShape(from, to) == to, "the shape ", from, " does not broadcast to ", to);
  Ints strides = stridesOf(from);
  for (size_t i = 0; i < from.size(); ++i) {
    if (from[i] == 1) strides[i] = 0;
  }
  return joined(Ints(to.size() - from.size()), strides);
}

Tensor fitting(const Tensor& tensor, const Shape& shape) {
  broadcastStrides(tensor.shape(), shape);
  return tensor;
}

Tensor alongAxis(const Tensor& values, const Shape& shape, int64_t axis) {
  if (values.size() == 1) return values.reshaped({});
  axis = normalizeAxis(axis, std::ssize(shape));
  require(values.size() == shape[axis], "the shape ", values.shape(), " does not fit axis ", axis, " of ", shape);
  return values.reshaped(withDim(Shape(shape.size() - axis, 1), 0, shape[axis]));
}

bool nextIndex(Ints& index, const Shape& shape) {
  for (size_t axis = index.size(); axis-- > 0;) {
    if (++index[axis] < shape[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

Lanes::Lanes(const Shape& shape, int64_t first, int64_t last) {
  require(first >= 0 && first <= last && last <= std::ssize(shape), "the shape ", shape, " has no axis ", first);
  length = elementCount(subShape(shape, first, last));
  if (elementCount(shape) == 0) return;
  outer = elementCount(subShape(shape, 0, first));
  inner = elementCount(subShape(shape, last));
}

RowWalker::RowWalker(const Shape& shape, const Ints& strides) : done_(elementCount(shape) == 0) {
  for (size_t axis = 0; axis < shape.size() && !done_; ++axis) {
    if (shape[axis] == 1) continue;
    if (length_ > 1 && step_ != wrappingMul(strides[axis], shape[axis])) {
      sizes_.push_back(length_);
      strides_.push_back(step_);
      length_ = 1;
    }
    length_ *= shape[axis];
    step_ = strides[axis];
  }
  index_.resize(sizes_.size());
}

void RowWalker::next() {
  for (size_t axis = sizes_.size(); axis-- > 0;) {
    offset_ += strides_[axis];
    if (++index_[axis] < sizes_[axis]) return;
    offset_ -= strides_[axis] * sizes_[axis];
    index_[axis] = 0;
  }
  done_ = true;
}

template <class T>
Tensor mapChunks(ElementType type, std::initializer_list<const Tensor*> inputs, ChunkFunction<T> function,
                 const void* state) {
  requireReal(type);
  Shape shape;
  for (const Tensor* input : inputs) shape = broadcastShape(shape, input->shape());
  AlignedBuffer result = allocateElements(type, shape);
  const int64_t size = elementCount(shape), chunk = std::min(size, kChunk);

  std::vector<T> space(inputs.size() * chunk);
  std::vector<T*> operands;
  std::vector<BroadcastReader<T>> readers;
  readers.reserve(inputs.size());
  for (const Tensor* input : inputs) {
    operands.push_back(space.data() + readers.size() * chunk);
    readers.emplace_back(*input, shape);
  }
  for (int64_t first = 0; first < size; first += chunk) {
    const int64_t count = std::min(chunk, size - first);
    for (size_t i = 0; i < readers.size(); ++i) readers[i].read(operands[i], count);
    function(state, operands.data(), count);
    storeElements(std::span<const T>(operands[0], count), type, result.data(), first);
  }
  return Tensor::owning(type, std::move(shape), std::move(result));
}

template Tensor mapChunks(ElementType, std::initializer_list<const Tensor*>, ChunkFunction<double>, const void*);
template Tensor mapChunks(ElementType, std::initializer_list<const Tensor*>, ChunkFunction<int64_t>, const void*);

}  // namespace onnxfold::reference
