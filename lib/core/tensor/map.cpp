#include "core/tensor/map.h"

#include <map>

#include "core/base/checked.h"
#include "core/base/error.h"

namespace onnxfold {
namespace {

template <class Key>
Ints ascendingOrder(const std::vector<Key>& keys) {
  std::map<Key, int64_t> places;
  for (size_t i = 0; i < keys.size(); ++i) places[keys[i]] = i;
  Ints order;
  order.reserve(places.size());
  for (const auto& entry : places) order.push_back(entry.second);
  return order;
}

void requireWholeBytes(ElementType type) {
  if (bitWidth(type) % 8 != 0) unsupported("a map cannot hold ", typeName(type));
}

Tensor withColumns(const Tensor& table, const Ints& columns) {
  Shape shape = table.shape();
  shape.back() = std::ssize(columns);
  const auto pick = [&]<class T>(const std::vector<T>& all) {
    std::vector<T> picked;
    for (size_t row = 0; row < all.size(); row += table.dim(-1)) {
      for (const int64_t column : columns) picked.push_back(all[row + column]);
    }
    return picked;
  };
  if (table.type() == ElementType::String) return Tensor::ofStrings(shape, pick(table.strings()));
  return isFloating(table.type()) ? Tensor::ofDoubles(table.type(), shape, pick(table.toDoubles()))
                                  : Tensor::ofInts(table.type(), shape, pick(table.toInts()));
}

}  // namespace

Datum sortedMap(const Tensor& keys, const Tensor& values) {
  require(keys.rank() == 1 && values.dim(-1) == keys.size(), "a map needs one value for each key");
  requireWholeBytes(values.type());
  const Ints order =
      keys.type() == ElementType::String ? ascendingOrder(keys.strings()) : ascendingOrder(keys.toInts());
  return Datum::map(withColumns(keys, order), withColumns(values, order));
}

Datum sequenceOfMaps(const std::vector<Datum>& maps) {
  if (maps.empty()) return Datum::sequence(ElementType::Undefined, {});
  std::vector<Tensor> rows;
  for (const Datum& map : maps) {
    if (map.keys() != maps[0].keys()) unsupported("the maps of a sequence must have the same keys");
    rows.push_back(map.values());
  }
  return Datum::map(maps[0].keys(), joinedValues(rows, {std::ssize(maps), maps[0].keys().size()}));
}

Tensor joinedValues(const std::vector<Tensor>& parts, Shape shape) {
  const ElementType type = parts.empty() ? ElementType::Float : parts[0].type();
  std::vector<std::string> strings;
  std::vector<std::byte> bytes;
  int64_t count = 0;
  for (const Tensor& part : parts) {
    require(part.type() == type, "a map's values must have one type");
    count += part.size();
    if (type == ElementType::String) {
      strings.insert(strings.end(), part.strings().begin(), part.strings().end());
    } else {
      bytes.insert(bytes.end(), part.bytes().begin(), part.bytes().end());
    }
  }
  require(count == elementCount(shape), "a map needs one value for each key");
  if (type == ElementType::String) return Tensor::ofStrings(std::move(shape), std::move(strings));
  requireWholeBytes(type);
  return Tensor::copyOf(type, std::move(shape), bytes);
}

}  // namespace onnxfold
