#include "runtime/reference/moves.h"

#include <algorithm>
#include <cstring>

#include "core/tensor/convert.h"

namespace onnxfold::reference {
namespace {

bool isPacked(ElementType type) { return type != ElementType::String && bitWidth(type) < 8; }

template <int Width>
void copyApart(std::byte* to, const std::byte* from, int64_t count, int64_t step) {
  for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * Width, from + i * step * Width, Width);
}

Tensor unpack(const Tensor& packed) {
  const int bits = bitWidth(packed.type());
  const Tensor held = packed.materialized();
  const std::byte* from = held.bytes().data();
  AlignedBuffer codes = allocateElements(ElementType::UInt8, packed.shape());
  for (int64_t i = 0; i < packed.size(); ++i) codes.data()[i] = static_cast<std::byte>(loadPattern(from, i, bits));
  return Tensor::owning(ElementType::UInt8, packed.shape(), std::move(codes));
}

AlignedBuffer pack(ElementType type, const Shape& shape, const std::byte* codes) {
  const int bits = bitWidth(type);
  AlignedBuffer packed = allocateElements(type, shape);
  for (int64_t i = 0, size = elementCount(shape); i < size; ++i)
    storePattern(std::to_integer<uint16_t>(codes[i]), packed.data(), i, bits);
  return packed;
}

}  // namespace

Carrier::Carrier(ElementType type)
    : type_(type), width_(type == ElementType::String ? sizeof(int64_t) : std::max(1, bitWidth(type) / 8)) {}

const std::byte* Carrier::open(const Tensor& tensor) {
  if (tensor.type() != type_) badInput("the element types differ: ", typeName(type_), " and ", typeName(tensor.type()));
  if (type_ == ElementType::String) {
    Integers tickets = Integers::filled(tensor.shape());
    for (int64_t i = 0; i < tensor.size(); ++i) {
      tickets[i] = std::ssize(tickets_);
      tickets_.push_back(&tensor.strings()[i]);
    }
    opened_.push_back(tensor);
    opened_.push_back(tickets.release());
  } else {
    opened_.push_back(isPacked(type_) ? unpack(tensor) : tensor.isLazy() ? tensor.materialized() : tensor);
  }
  return opened_.back().bytes().data();
}

AlignedBuffer Carrier::allocate(const Shape& shape) const {
  if (type_ == ElementType::String) return allocateElements(ElementType::Int64, shape);
  return allocateElements(isPacked(type_) ? ElementType::UInt8 : type_, shape);
}

Tensor Carrier::close(Shape shape, AlignedBuffer elements) const {
  if (type_ == ElementType::String) {
    const std::span tickets(elements.as<int64_t>(), elementCount(shape));
    // Copies of a long string can outgrow memory, and std::string would not say so.
    int64_t bytes = 0;
    for (const int64_t ticket : tickets) bytes = checkedAdd(bytes, sizeof(std::string) + tickets_[ticket]->size());
    allocateElements(ElementType::UInt8, {bytes});
    std::vector<std::string> strings;
    strings.reserve(tickets.size());
    for (const int64_t ticket : tickets) strings.push_back(*tickets_[ticket]);
    return Tensor::ofStrings(std::move(shape), std::move(strings));
  }
  if (isPacked(type_)) elements = pack(type_, shape, elements.data());
  return Tensor::owning(type_, std::move(shape), std::move(elements));
}

std::byte* Carrier::copy(std::byte* to, const std::byte* from, int64_t count, int64_t step) const {
  if (step == 1 && count > 1) {
    std::memcpy(to, from, count * width_);
  } else {
    switch (width_) {
      case 1: copyApart<1>(to, from, count, step); break;
      case 2: copyApart<2>(to, from, count, step); break;
      case 4: copyApart<4>(to, from, count, step); break;
      case 8: copyApart<8>(to, from, count, step); break;
      default: copyApart<16>(to, from, count, step);
    }
  }
  return to + count * width_;
}

Tensor zeroOf(ElementType type) {
  if (type == ElementType::String) return Tensor::ofStrings({}, {""});
  static constexpr std::byte kZeros[16] = {};
  return Tensor::copyOf(type, {}, std::span(kZeros, storageBytes(type, 1)));
}

Tensor stridedCopy(const Tensor& source, Shape shape, const Ints& strides, int64_t offset) {
  Carrier carrier(source.type());
  const std::byte* from = carrier.open(source);
  AlignedBuffer result = carrier.allocate(shape);
  std::byte* to = result.data();
  for (RowWalker row(shape, strides); !row.done(); row.next()) {
    to = carrier.copy(to, from + (offset + row.offset()) * carrier.width(), row.length(), row.step());
  }
  return carrier.close(std::move(shape), std::move(result));
}

namespace {

/// Takes the runs at `offsets` (in units of `unit` elements) from each of the source's blocks in turn.
Tensor takeFromBlocks(const Tensor& source, Shape shape, const Integers& offsets, int64_t unit, int64_t length,
                      int64_t blockSize, const Tensor& fill) {
  Carrier carrier(source.type());
  const std::byte* block = carrier.open(source);
  const std::byte* filler = fill ? carrier.open(fill) : nullptr;
  AlignedBuffer result = carrier.allocate(shape);
  const std::byte* end = result.data() + elementCount(shape) * carrier.width();
  for (std::byte* to = result.data(); to < end; block += blockSize * carrier.width()) {
    for (const int64_t offset : offsets) {
      to = offset < 0 ? carrier.copy(to, filler, length, 0)
                      : carrier.copy(to, block + offset * unit * carrier.width(), length);
    }
  }
  return carrier.close(std::move(shape), std::move(result));
}

}  // namespace

Tensor takeRuns(const Tensor& source, Shape shape, const Integers& offsets, int64_t length, const Tensor& fill) {
  return takeFromBlocks(source, std::move(shape), offsets, 1, length, 0, fill);
}

Tensor takeAlong(const Tensor& source, int64_t axis, const Integers& indices, const Tensor& fill) {
  const int64_t inner = elementCount(subShape(source.shape(), axis + 1));
  return takeFromBlocks(source, withDim(source.shape(), axis, indices.size()), indices, inner, inner,
                        checkedMul(inner, source.dim(axis)), fill);
}

Integers checkedIndices(const Tensor& indices, int64_t size) {
  require(isInteger(indices.type()), "indices must be integers");
  Integers result(indices);
  for (int64_t& index : result) index = normalizeIndex(index, size);
  return result;
}

Tensor gatherAlong(const Tensor& source, int64_t axis, const Tensor& indices) {
  const Shape shape =
      joined(joined(subShape(source.shape(), 0, axis), indices.shape()), subShape(source.shape(), axis + 1));
  return takeAlong(source, axis, checkedIndices(indices, source.dim(axis))).reshaped(shape);
}

Tensor growTo(Tensor source, const Shape& shape) {
  for (int64_t axis = std::ssize(shape); axis-- > 0;) {
    require(source.rank() == std::ssize(shape) && source.dim(axis) <= shape[axis], "the shape ", source.shape(),
            " does not fit into ", shape);
    const Shape missing = withDim(source.shape(), axis, shape[axis] - source.dim(axis));
    if (missing[axis] > 0) source = concatenate({source, expand(zeroOf(source.type()), missing)}, axis);
  }
  return source;
}

Tensor permute(const Tensor& source, const Ints& perm) {
  require(std::ssize(perm) == source.rank(), "the permutation ", perm, " does not fit the shape ", source.shape());
  const Ints dense = stridesOf(source.shape());
  Ints shape, strides, seen(perm.size());
  for (const int64_t axis : perm) {
    require(axis >= 0 && axis < source.rank() && seen[axis]++ == 0, perm, " is no permutation");
    shape.push_back(source.dim(axis));
    strides.push_back(dense[axis]);
  }
  return stridedCopy(source, std::move(shape), strides);
}

Tensor expand(const Tensor& source, const Shape& shape) {
  return source.shape() == shape ? source : stridedCopy(source, shape, broadcastStrides(source.shape(), shape));
}

Tensor narrow(const Tensor& source, int64_t axis, int64_t start, int64_t count) {
  axis = normalizeAxis(axis, source.rank());
  require(start >= 0 && count >= 0 && count <= source.dim(axis) - start, "axis ", axis, " of the shape ",
          source.shape(), " has no ", count, " elements from ", start, " on");
  const Ints strides = stridesOf(source.shape());
  return stridedCopy(source, withDim(source.shape(), axis, count), strides, start * strides[axis]);
}

Tensor sliceAt(const Tensor& source, int64_t axis, int64_t index) {
  axis = normalizeAxis(axis, source.rank());
  const Shape& shape = source.shape();
  return narrow(source, axis, index, 1).reshaped(joined(subShape(shape, 0, axis), subShape(shape, axis + 1)));
}

std::vector<Tensor> splitAlong(const Tensor& source, int64_t axis, const Ints& sizes) {
  std::vector<Tensor> parts;
  int64_t start = 0;
  for (const int64_t size : sizes) {
    parts.push_back(narrow(source, axis, start, size));
    start += size;
  }
  require(start == source.dim(axis), "the sizes ", sizes, " do not add up to ", source.dim(axis));
  return parts;
}

Tensor concatenate(const std::vector<Tensor>& parts, int64_t axis) {
  require(!parts.empty(), "there is nothing to join");
  axis = normalizeAxis(axis, parts[0].rank());
  Carrier carrier(parts[0].type());
  const Shape others = withDim(parts[0].shape(), axis, 0);
  Shape shape = others;
  std::vector<const std::byte*> sources;
  for (const Tensor& part : parts) {
    require(part.rank() == parts[0].rank() && withDim(part.shape(), axis, 0) == others, "the shapes ", parts[0].shape(),
            " and ", part.shape(), " cannot be joined along axis ", axis);
    shape[axis] = checkedAdd(shape[axis], part.dim(axis));
    sources.push_back(carrier.open(part));
  }
  AlignedBuffer result = carrier.allocate(shape);
  std::byte* to = result.data();
  const Lanes lanes(shape, axis);
  for (int64_t block = 0; block < lanes.outer; ++block) {
    for (size_t i = 0; i < parts.size(); ++i) {
      const int64_t length = parts[i].shape()[axis] * lanes.inner;
      to = carrier.copy(to, sources[i] + block * length * carrier.width(), length);
    }
  }
  return carrier.close(std::move(shape), std::move(result));
}

Tensor stack(std::vector<Tensor> parts, int64_t axis) {
  for (Tensor& part : parts) {
    Shape shape = part.shape();
    shape.insert(shape.begin() + normalizeAxis(axis, part.rank() + 1), 1);
    part = part.reshaped(std::move(shape));
  }
  return concatenate(parts, axis);
}

Tensor choose(const Tensor& condition, const Tensor& ifTrue, const Tensor& ifFalse) {
  require(condition.type() == ElementType::Bool, "the condition must be bool");
  Shape shape = broadcastShape(condition.shape(), broadcastShape(ifTrue.shape(), ifFalse.shape()));
  Carrier carrier(ifTrue.type());
  const std::byte* sources[] = {carrier.open(expand(ifFalse, shape)), carrier.open(expand(ifTrue, shape))};
  const Tensor flags = expand(condition, shape);
  AlignedBuffer result = carrier.allocate(shape);
  int64_t offset = 0;
  for (const std::byte flag : flags.bytes()) {
    carrier.copy(result.data() + offset, sources[flag != std::byte{0} ? 1 : 0] + offset, 1);
    offset += carrier.width();
  }
  return carrier.close(std::move(shape), std::move(result));
}

Tensor offsetsOf(const Shape& shape) {
  Integers offsets = Integers::filled(shape);
  for (int64_t i = 0; i < offsets.size(); ++i) offsets[i] = i;
  return offsets.release();
}

}  // namespace onnxfold::reference
