#include "passes/simplify/shape/size_index.h"

#include <algorithm>

#include "core/base/hash.h"

namespace onnxfold::shapes {
namespace {

constexpr size_t kMaxPerSize = 6;

bool isGone(const Value* value) { return value->producer() != nullptr && value->producer()->isRemoved(); }

uint64_t hashOf(const Dims& dims) {
  uint64_t hash = 0;
  for (const Dim& dim : dims) hash = hashCombine(hash, dim.hash());
  return hash;
}

void addIfRoom(Operands& entries, const Value& value) {
  std::erase_if(entries, isGone);
  const auto isAlike = [&](const Value* other) {
    return other->type() == value.type() && other->shape() == value.shape() &&
           other->facts().elements == value.facts().elements;
  };
  if (entries.size() < kMaxPerSize && std::none_of(entries.begin(), entries.end(), isAlike)) entries.push_back(&value);
}

}  // namespace

bool SizeIndex::holdsSizes(const Value& value) {
  return value.facts().elements && isInteger(value.type()) && !toNumbers(*value.facts().elements);
}

void SizeIndex::addSizes(const Value& value) {
  const Dims& elements = *value.facts().elements;
  addIfRoom(values_[hashOf(elements)], value);
  if (value.type() != ElementType::Int64 || value.rank() != 1) return;
  for (const Dim& size : elements) {
    if (!size.isConstant()) addIfRoom(lists_[size.hash()], value);
  }
}

void SizeIndex::addTensor(const Value& value) {
  if (!value.shape() || !value.facts().isTensor()) return;
  for (const Dim& size : *value.shape()) {
    if (!size.isConstant()) addIfRoom(tensors_[size.hash()], value);
  }
}

const Value* SizeIndex::find(ElementType type, const Dims& shape, const Dims& elements) const {
  const auto found = values_.find(hashOf(elements));
  if (found == values_.end()) return nullptr;
  for (const Value* value : found->second) {
    if (!isGone(value) && value->type() == type && value->shape() == shape && value->facts().elements == elements)
      return value;
  }
  return nullptr;
}

Operands SizeIndex::living(const Table& table, const Dim& size) {
  const auto found = table.find(size.hash());
  Operands values = found == table.end() ? Operands() : found->second;
  std::erase_if(values, isGone);
  return values;
}

}  // namespace onnxfold::shapes
