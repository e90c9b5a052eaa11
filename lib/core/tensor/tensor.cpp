#include "core/tensor/tensor.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "core/base/checked.h"
#include "core/base/hash.h"
#include "core/base/limits.h"
#include "core/tensor/convert.h"
#include "core/tensor/storage.h"

namespace onnxfold {
namespace {

/// Up to this size a lazy tensor costs more than its result, and letting pages go costs more than keeping them.
constexpr size_t kSmallBytes = 16 << 10;
/// Deeper lazy tensors are computed at once, so that a long chain of rewrites cannot overflow the stack.
constexpr int kMaxLazyDepth = 16;
/// Likewise those that repeat too much, since shared inputs would otherwise take exponential time.
constexpr int64_t kMaxRepeatedRuns = 64, kMaxRunsPerTensor = 4;
constexpr size_t kStreamPiece = 4 << 20;

template <class T>
std::vector<T> convertAll(const Tensor& tensor) {
  std::vector<T> values(tensor.size());
  loadElements(tensor.type(), tensor.materialized().bytes().data(), 0, std::span(values));
  return values;
}

template <class T>
T convertOne(const Tensor& tensor, int64_t index) {
  require(index >= 0 && index < tensor.size(), "a tensor of shape ", tensor.shape(), " has no element ", index);
  T value{};
  loadElements(tensor.type(), tensor.bytes().data(), index, std::span(&value, 1));
  return value;
}

template <class T>
Tensor storeAll(ElementType type, Shape shape, std::span<const T> values) {
  require(elementCount(shape) == std::ssize(values), values.size(), " values do not fill the shape ", shape);
  AlignedBuffer buffer = allocateElements(type, shape);
  storeElements(values, type, buffer.data());
  return Tensor::owning(type, std::move(shape), std::move(buffer));
}

bool repeatsTooMuch(const Storage& storage) {
  return storage.runs > kMaxRepeatedRuns && storage.runs > kMaxRunsPerTensor * storage.countLazyTensors();
}

/// As with a small part of a large buffer, where waiting would cost more memory than it saves.
bool holdsTooMuch(const Storage& storage) { return storage.heldBytes / 2 > storage.byteSize; }

uint64_t bytesHeldThrough(const Storage& input) {
  if (input.fill) return input.heldBytes;
  return input.source ? 0 : input.byteSize;
}

void requireByteSize(ElementType type, const Shape& shape, size_t given) {
  const size_t needed = storageBytes(type, elementCount(shape));
  require(given == needed, typeName(type), shape, " needs ", needed, " bytes, but its data has ", given);
}

}  // namespace

Tensor::Tensor(ElementType type, Shape shape, std::shared_ptr<Storage> storage)
    : type_(type), size_(elementCount(shape)), shape_(std::move(shape)), storage_(std::move(storage)) {}

Tensor Tensor::owning(ElementType type, Shape shape, AlignedBuffer buffer) {
  auto storage = std::make_shared<Storage>();
  storage->byteSize = storageBytes(type, elementCount(shape));
  if (buffer.size() < storage->byteSize) requireByteSize(type, shape, buffer.size());
  storage->data = buffer.data();
  storage->buffer = std::move(buffer);
  return {type, std::move(shape), std::move(storage)};
}

Tensor Tensor::borrowing(ElementType type, Shape shape, std::span<const std::byte> bytes,
                         std::shared_ptr<const ByteSource> source) {
  if (bytes.empty()) return copyOf(type, std::move(shape), bytes);
  requireByteSize(type, shape, bytes.size());
  auto storage = std::make_shared<Storage>();
  storage->byteSize = bytes.size();
  storage->data = bytes.data();
  storage->source = std::move(source);
  return {type, std::move(shape), std::move(storage)};
}

Tensor Tensor::lazy(ElementType type, Shape shape, std::vector<Tensor> inputs, Compute compute) {
  auto storage = std::make_shared<Storage>();
  storage->byteSize = storageBytes(type, elementCount(shape));
  for (const Tensor& input : inputs) {
    if (!input) continue;
    storage->depth = std::max(storage->depth, input.storage_->depth);
    storage->runs += input.storage_->runs;
    storage->heldBytes += bytesHeldThrough(*input.storage_);
    ++input.storage_->uses;
  }
  ++storage->depth;
  ++storage->runs;
  storage->inputs = std::move(inputs);
  storage->fill = std::move(compute);
  if (storage->byteSize <= kSmallBytes || storage->depth > kMaxLazyDepth || holdsTooMuch(*storage) ||
      repeatsTooMuch(*storage)) {
    return owning(type, std::move(shape), storage->compute());
  }
  return {type, std::move(shape), std::move(storage)};
}

Tensor Tensor::copyOf(ElementType type, Shape shape, std::span<const std::byte> bytes) {
  requireByteSize(type, shape, bytes.size());
  AlignedBuffer buffer(bytes.size());
  std::copy(bytes.begin(), bytes.end(), buffer.data());
  return owning(type, std::move(shape), std::move(buffer));
}

Tensor Tensor::ofStrings(Shape shape, std::vector<std::string> strings) {
  require(elementCount(shape) == std::ssize(strings), strings.size(), " values do not fill the shape ", shape);
  auto storage = std::make_shared<Storage>();
  uint64_t bytes = 0;
  for (const std::string& text : strings) bytes += sizeof(std::string) + text.size();
  storage->stringBytes.emplace(bytes);
  storage->strings = std::move(strings);
  return {ElementType::String, std::move(shape), std::move(storage)};
}

Tensor Tensor::ofDoubles(ElementType type, Shape shape, std::span<const double> values) {
  return storeAll(type, std::move(shape), values);
}

Tensor Tensor::ofInts(ElementType type, Shape shape, std::span<const int64_t> values) {
  return storeAll(type, std::move(shape), values);
}

Tensor Tensor::filled(ElementType type, Shape shape, double value) {
  const int64_t count = elementCount(shape);
  return lazy(type, std::move(shape), {}, [=](std::span<const Tensor>, std::span<std::byte> out) {
    std::array<double, 64> block{};
    block.fill(value);
    for (int64_t first = 0; first < count; first += block.size()) {
      const auto length = std::min<size_t>(block.size(), count - first);
      storeElements(std::span<const double>(block).first(length), type, out.data(), first);
    }
  });
}

Tensor Tensor::list(const Ints& values) { return of({std::ssize(values)}, values); }

int64_t Tensor::dim(int64_t axis) const { return shape_[normalizeAxis(axis, rank())]; }

size_t Tensor::byteSize() const {
  if (!storage_) return 0;
  size_t total = storage_->byteSize;
  for (const std::string& text : storage_->strings) total += text.size();
  return total;
}

std::span<const std::byte> Tensor::bytes() const {
  require(storage_ != nullptr, "a tensor is missing");
  return storage_->bytes();
}

const std::byte* Tensor::aligned(size_t elementSize) const {
  require(storage_ != nullptr, "a tensor is missing");
  require(static_cast<size_t>(bitWidth(type_)) == 8 * elementSize, "a tensor of type ", typeName(type_),
          " is not allowed here");
  return storage_->aligned(elementSize);
}

const std::vector<std::string>& Tensor::strings() const {
  require(type_ == ElementType::String, "a tensor of type ", typeName(type_), " stands where strings are needed");
  return storage_->strings;
}

std::vector<double> Tensor::toDoubles() const { return convertAll<double>(*this); }
std::vector<float> Tensor::toFloats() const { return convertAll<float>(*this); }
Ints Tensor::toInts() const { return convertAll<int64_t>(*this); }
double Tensor::doubleAt(int64_t index) const { return convertOne<double>(*this, index); }
int64_t Tensor::intAt(int64_t index) const { return convertOne<int64_t>(*this, index); }

std::optional<double> Tensor::uniformValue() const {
  if (size_ == 0 || !isRealType(type_)) return std::nullopt;
  const Tensor view = materialized();
  const double first = view.doubleAt(0);
  // A double cannot tell the largest integers apart.
  const bool wide = isInteger(type_) && (first > 0x1p52 || first < -0x1p52);
  for (int64_t i = 0; i < size_; ++i) {
    if (wide ? view.intAt(i) != view.intAt(0) : view.doubleAt(i) != first) return std::nullopt;
  }
  return first;
}

Tensor Tensor::materialized() const {
  if (!storage_) return *this;
  if (isLazy()) return {type_, shape_, storage_->result()};
  if (!storage_->source || storage_->releasesPages || storage_->byteSize <= kSmallBytes) return *this;
  Tensor view = borrowing(type_, shape_, bytes(), storage_->source);
  view.storage_->releasesPages = true;
  return view;
}

void Tensor::stream(const std::function<void(std::span<const std::byte>)>& sink) const {
  const Tensor view = isLazy() ? materialized() : *this;
  for (std::span<const std::byte> rest = view.bytes(); !rest.empty();) {
    const auto piece = rest.first(std::min(rest.size(), kStreamPiece));
    sink(piece);
    if (storage_->source && storage_->byteSize > kSmallBytes) storage_->source->release(piece);
    rest = rest.subspan(piece.size());
  }
}

Tensor Tensor::reshaped(Shape shape) const {
  require(elementCount(shape) == size_, "the shape ", shape_, " cannot be reshaped to ", shape);
  return {type_, std::move(shape), storage_};
}

bool Tensor::isLazy() const { return storage_ && storage_->fill && storage_->data == nullptr; }

uint64_t Tensor::sampleHash() const {
  constexpr size_t kSample = 512;
  const uint64_t form = hashBytes(std::as_bytes(std::span(shape_)), static_cast<uint64_t>(type_));
  if (!storage_ || size_ == 0) return form;
  if (type_ == ElementType::String) return hashText(strings().front(), form);
  uint64_t sample = storage_->sample;
  if (sample == 0 && storage_->fill) {
    // What it is made of stands for it, so that it need not be computed.
    for (const Tensor& input : storage_->inputs) sample = hashCombine(sample, input.sampleHash());
  } else if (sample == 0) {
    const Tensor view = materialized();
    const auto all = view.bytes();
    sample = all.size() <= 2 * kSample ? hashBytes(all) : hashBytes(all.last(kSample), hashBytes(all.first(kSample)));
  }
  storage_->sample = sample;
  return hashCombine(form, sample);
}

bool Tensor::operator==(const Tensor& other) const {
  if (type_ != other.type_ || shape_ != other.shape_) return false;
  if (storage_ == other.storage_) return true;
  if (!storage_ || !other.storage_) return false;
  if (type_ == ElementType::String) return strings() == other.strings();
  return size_ == 0 || std::memcmp(materialized().bytes().data(), other.materialized().bytes().data(), byteSize()) == 0;
}

AlignedBuffer allocateElements(ElementType type, const Shape& shape) {
  const size_t size = storageBytes(type, elementCount(shape));
  if (size > limits::kTensorBytes) {
    unsupported(typeName(type), shape, " takes ", formatBytes(size), ", which exceeds the limit of ",
                formatBytes(limits::kTensorBytes), " for one tensor");
  }
  AlignedBuffer buffer(size);
  if (bitWidth(type) < 8) std::memset(buffer.data(), 0, size);
  return buffer;
}

std::string describe(const Tensor& tensor) { return cat(typeName(tensor.type()), tensor.shape()); }

}  // namespace onnxfold
