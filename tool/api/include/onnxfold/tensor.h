#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <map>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "onnxfold/error.h"

namespace onnxfold::api {

/// An input or output of a model.
struct Tensor {
  /// T is float, double or an integer type. Tensors of other types are given by their fields.
  template <class T>
  static Tensor of(std::vector<int64_t> shape, const std::vector<T>& values) {
    const auto* first = reinterpret_cast<const std::byte*>(values.data());
    return {typeNameOf<T>(), std::move(shape), {first, first + values.size() * sizeof(T)}, {}};
  }

  /// A copy of the elements. Throws unless they are of type T.
  template <class T>
  std::vector<T> values() const {
    if (elementType != typeNameOf<T>())
      throw Error(Error::Kind::BadInput, "the tensor is of type " + elementType + ", not " + typeNameOf<T>());
    std::vector<T> copy(bytes.size() / sizeof(T));
    if (!copy.empty()) std::memcpy(copy.data(), bytes.data(), copy.size() * sizeof(T));
    return copy;
  }

  /// As ONNX's text syntax spells it, such as "float", "int64" or "string".
  std::string elementType;
  std::vector<int64_t> shape;
  /// The elements in row-major order, as in a TensorProto's raw_data.
  std::vector<std::byte> bytes;
  /// In place of `bytes`, for the type "string".
  std::vector<std::string> strings;

 private:
  template <class T>
  static std::string typeNameOf() {
    if constexpr (std::is_same_v<T, float> || std::is_same_v<T, double>) {
      return std::is_same_v<T, float> ? "float" : "double";
    } else {
      static_assert(std::is_integral_v<T> && !std::is_same_v<T, bool>, "T is float, double or an integer type");
      return (std::is_signed_v<T> ? "int" : "uint") + std::to_string(8 * sizeof(T));
    }
  }
};

/// By name.
using Tensors = std::map<std::string, Tensor>;

}  // namespace onnxfold::api
