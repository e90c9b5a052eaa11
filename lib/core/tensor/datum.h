#pragma once

#include <vector>

#include "core/tensor/tensor.h"

namespace onnxfold {

/// What flows along an edge at run time. An optional that holds something is just that thing.
struct Datum {
  enum class Kind { None, Tensor, Sequence, Map };

  /// An absent input, or an empty optional.
  Datum() = default;
  Datum(Tensor value) : kind(Kind::Tensor), tensor(std::move(value)) {}
  static Datum sequence(ElementType type, std::vector<Tensor> items) {
    Datum result;
    result.kind = Kind::Sequence;
    result.itemType = type;
    result.items = std::move(items);
    return result;
  }
  /// Keys [K] in ascending order. Values [K] make one map, and [N, K] a sequence of N maps, as ZipMap gives.
  static Datum map(Tensor keys, Tensor values) {
    Datum result;
    result.kind = Kind::Map;
    result.items = {std::move(keys), std::move(values)};
    return result;
  }

  bool isNone() const { return kind == Kind::None; }
  bool isTensor() const { return kind == Kind::Tensor; }
  bool isSequence() const { return kind == Kind::Sequence; }
  bool isMap() const { return kind == Kind::Map; }
  const Tensor& keys() const { return items.at(0); }
  const Tensor& values() const { return items.at(1); }

  Kind kind = Kind::None;
  Tensor tensor;
  std::vector<Tensor> items;
  ElementType itemType = ElementType::Undefined;
};

}  // namespace onnxfold
