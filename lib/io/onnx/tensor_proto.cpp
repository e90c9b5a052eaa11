#include <google/protobuf/io/coded_stream.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "core/base/checked.h"
#include "core/base/limits.h"
#include "core/tensor/convert.h"
#include "io/onnx/proto.h"
#include "io/onnx/skeleton.h"

namespace onnxfold {
namespace {

static_assert(std::endian::native == std::endian::little, "weights are mapped as the file has them");

Shape readShape(const google::protobuf::RepeatedField<int64_t>& dims) {
  if (dims.size() > limits::kRank) unsupported("its rank of ", dims.size(), " is over the limit of ", limits::kRank);
  return {dims.begin(), dims.end()};
}

/// Each number of a typed field holds one element, or one byte of packed ones, in its low bytes.
template <class Number>
Tensor readNumbers(const google::protobuf::RepeatedField<Number>& numbers, ElementType type, Shape shape) {
  const size_t width = std::clamp<size_t>(bitWidth(type) / 8, 1, sizeof(Number));
  const size_t count = storageBytes(type, elementCount(shape)) / width;
  require(numbers.size() == count, "it has ", numbers.size(), " values, but ", typeName(type), shape, " takes ", count);
  AlignedBuffer buffer = allocateElements(type, shape);
  for (size_t i = 0; i < count; ++i) std::memcpy(buffer.data() + i * width, numbers.data() + i, width);
  return Tensor::owning(type, std::move(shape), std::move(buffer));
}

/// Unlike the other packed types, those of 6 bits have a number for each element.
Tensor readSixBitNumbers(const google::protobuf::RepeatedField<int32_t>& numbers, ElementType type, Shape shape) {
  const int64_t count = elementCount(shape);
  require(numbers.size() == count, "it has ", numbers.size(), " values, but ", typeName(type), shape, " takes ", count);
  AlignedBuffer buffer = allocateElements(type, shape);
  for (int i = 0; i < count; ++i) {
    require(numbers[i] >= 0 && numbers[i] < 64, "its value ", numbers[i], " is no pattern of 6 bits");
    storePattern(numbers[i], buffer.data(), i, 6);
  }
  return Tensor::owning(type, std::move(shape), std::move(buffer));
}

Tensor readTypedField(const onnx::TensorProto& proto, ElementType type, Shape shape) {
  switch (type) {
    case ElementType::Float:
    case ElementType::Complex64: return readNumbers(proto.float_data(), type, std::move(shape));
    case ElementType::Double:
    case ElementType::Complex128: return readNumbers(proto.double_data(), type, std::move(shape));
    case ElementType::Int64: return readNumbers(proto.int64_data(), type, std::move(shape));
    case ElementType::UInt32:
    case ElementType::UInt64: return readNumbers(proto.uint64_data(), type, std::move(shape));
    case ElementType::Float6E2M3:
    case ElementType::Float6E3M2: return readSixBitNumbers(proto.int32_data(), type, std::move(shape));
    default: return readNumbers(proto.int32_data(), type, std::move(shape));
  }
}

DataReference readReference(const onnx::TensorProto& proto) {
  DataReference reference;
  for (const onnx::StringStringEntryProto& entry : proto.external_data()) {
    if (entry.key() == "location") reference.location = entry.value();
    if (entry.key() == "offset") reference.offset = entry.value();
    if (entry.key() == "length") reference.length = entry.value();
  }
  return reference;
}

/// A C++ bool must be 0 or 1, but a file's may be any byte.
Tensor withPlainBools(const Tensor& tensor) {
  return Tensor::lazy(tensor.type(), tensor.shape(), {tensor}, [](auto sources, std::span<std::byte> out) {
    const std::span<const std::byte> bytes = sources[0].bytes();
    for (size_t i = 0; i < out.size(); ++i) out[i] = std::min(bytes[i], std::byte{1});
  });
}

Tensor readElements(const onnx::TensorProto& proto, const WeightReader& weights) {
  const ElementType type = elementTypeFrom(proto.data_type());
  require(type != ElementType::Undefined, "it has no element type");
  if (proto.has_segment()) unsupported("tensors that are stored in segments are not supported");
  Shape shape = readShape(proto.dims());
  const int64_t count = elementCount(shape);
  if (type == ElementType::String) {
    const auto& strings = proto.string_data();
    require(strings.size() == count, "it has ", strings.size(), " values, but string", shape, " takes ", count);
    return Tensor::ofStrings(std::move(shape), {strings.begin(), strings.end()});
  }
  if (proto.data_location() == onnx::TensorProto::EXTERNAL) {
    require(static_cast<bool>(weights), "it has external data, which only a model in a file may have");
    return weights(readReference(proto), type, std::move(shape));
  }
  if (proto.raw_data().empty()) return readTypedField(proto, type, std::move(shape));
  checkByteCount(proto.raw_data().size(), type, shape);
  return Tensor::copyOf(type, std::move(shape), std::as_bytes(std::span(proto.raw_data())));
}

/// Shape inference reads lists of sizes and indices, and cannot read them from outside the message.
bool staysInMessage(const Tensor& tensor) {
  const bool isIndexList =
      tensor.rank() <= 1 && (tensor.type() == ElementType::Int64 || tensor.type() == ElementType::Int32);
  return tensor.byteSize() < (isIndexList ? 1 << 20 : 256);
}

void writeTypeAndShape(const Tensor& tensor, onnx::TensorProto& proto) {
  proto.set_data_type(static_cast<int32_t>(tensor.type()));
  proto.mutable_dims()->Assign(tensor.shape().begin(), tensor.shape().end());
}

/// The row-major place of each value of a sparse tensor.
Ints sparsePlaces(const Tensor& indices, const Shape& shape, int64_t count) {
  const bool isFlat = indices.shape() == Shape{count};
  const Shape bounds = isFlat ? Shape{elementCount(shape)} : shape;
  const auto rank = static_cast<int64_t>(bounds.size());
  require(isInteger(indices.type()) && (isFlat || indices.shape() == Shape{count, rank}), "its indices, ",
          describe(indices), ", do not fit its ", count, " values");
  const Ints numbers = indices.toInts();
  Ints places(count, 0);
  for (size_t i = 0; i < numbers.size(); ++i) {
    require(numbers[i] >= 0 && numbers[i] < bounds[i % rank], "its index ", numbers[i], " lies outside ", shape);
    places[i / rank] = checkedAdd(checkedMul(places[i / rank], bounds[i % rank]), numbers[i]);
  }
  return places;
}

/// Exporters write these for any size that they do not know, so two of them need not be equal.
bool isPlaceholder(const onnx::TensorShapeProto::Dimension& proto) {
  if (proto.has_dim_value()) return proto.dim_value() < 0;
  const std::string_view name = proto.dim_param();
  return name.empty() || name == "?" || name == "-1" || name == "None";
}

Dim readDimension(const onnx::TensorShapeProto::Dimension& proto) {
  if (isPlaceholder(proto)) return Dim::fresh();
  return proto.has_dim_value() ? Dim(proto.dim_value()) : Dim::symbol(proto.dim_param());
}

void writeDimension(const Dim& dim, onnx::TensorShapeProto::Dimension& proto) {
  if (dim.isConstant()) {
    proto.set_dim_value(dim.value());
  } else if (const auto name = dim.symbolName()) {
    proto.set_dim_param(std::string(*name));
  } else if (!isPlaceholder(proto)) {
    proto.clear_value();
  }
}

}  // namespace

void parseMessage(std::string_view bytes, google::protobuf::MessageLite& message) {
  if (bytes.empty()) return;
  if (bytes.size() > kLargestMessage) unsupported("apart from its mapped weights it is over protobuf's limit of 2 GiB");
  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(bytes.data()),
                                                static_cast<int>(bytes.size()));
  // A subgraph is three messages deep: node, attribute and graph.
  stream.SetRecursionLimit(3 * limits::kSubgraphDepth + 32);
  if (!message.MergeFromCodedStream(&stream) || !stream.ConsumedEntireMessage()) {
    badInput("is corrupt or nested too deeply: its bytes do not parse as ", std::string_view(message.GetTypeName()));
  }
}

WeightReader stubReader(const std::vector<Tensor>& weights) {
  return [&weights](const DataReference& reference, ElementType, const Shape&) {
    return weights.at(stubIndex(reference.location).value_or(weights.size()));
  };
}

void checkByteCount(size_t bytes, ElementType type, const Shape& shape) {
  const size_t size = storageBytes(type, elementCount(shape));
  require(bytes == size, "it has ", bytes, " bytes of data, but ", typeName(type), shape, " takes ", size);
}

Tensor readTensor(const onnx::TensorProto& proto, const WeightReader& weights) {
  try {
    Tensor tensor = readElements(proto, weights);
    return tensor.type() == ElementType::Bool ? withPlainBools(tensor) : tensor;
  } catch (Error& error) {
    if (!proto.name().empty()) error.atNode(cat("tensor ", quote(proto.name())));
    throw;
  }
}

void clearElements(onnx::TensorProto& proto) {
  proto.clear_dims();
  proto.clear_data_type();
  proto.clear_raw_data();
  proto.clear_float_data();
  proto.clear_double_data();
  proto.clear_int32_data();
  proto.clear_int64_data();
  proto.clear_uint64_data();
  proto.clear_string_data();
  proto.clear_external_data();
  proto.clear_data_location();
}

void writeStub(const Tensor& tensor, onnx::TensorProto& proto, std::vector<Tensor>& weights) {
  writeTypeAndShape(tensor, proto);
  proto.set_data_location(onnx::TensorProto::EXTERNAL);
  onnx::StringStringEntryProto& entry = *proto.add_external_data();
  entry.set_key("location");
  entry.set_value(stubLocation(weights.size()));
  weights.push_back(tensor);
}

void writeTensor(const Tensor& tensor, onnx::TensorProto& proto, std::vector<Tensor>* weights) {
  writeTypeAndShape(tensor, proto);
  if (tensor.type() == ElementType::String) {
    for (const std::string& text : tensor.strings()) proto.add_string_data(text);
  } else if (weights != nullptr && !staysInMessage(tensor)) {
    writeStub(tensor, proto, *weights);
  } else {
    std::string& raw = *proto.mutable_raw_data();
    tensor.stream([&](auto piece) { raw.append(reinterpret_cast<const char*>(piece.data()), piece.size()); });
  }
}

Tensor readSparseTensor(const onnx::SparseTensorProto& proto, const WeightReader& weights) {
  try {
    const Tensor values = readTensor(proto.values(), weights);
    const Shape shape = readShape(proto.dims());
    const size_t width = bitWidth(values.type()) / 8;
    if (width == 0) unsupported("sparse tensors of ", typeName(values.type()), " are not supported");
    if (storageBytes(values.type(), elementCount(shape)) > limits::kTensorBytes) {
      unsupported("its dense form is over the limit of ", formatBytes(limits::kTensorBytes));
    }
    Ints places;
    if (values.size() > 0) places = sparsePlaces(readTensor(proto.indices(), weights), shape, values.size());
    return Tensor::lazy(values.type(), shape, {values}, [places, width](auto sources, std::span<std::byte> out) {
      std::fill(out.begin(), out.end(), std::byte{0});
      const std::byte* from = sources[0].bytes().data();
      for (size_t i = 0; i < places.size(); ++i) std::memcpy(&out[places[i] * width], from + i * width, width);
    });
  } catch (Error& error) {
    error.atNode(cat("sparse tensor ", quote(proto.values().name())));
    throw;
  }
}

Facts readType(const onnx::TypeProto& proto) {
  const bool isOptional = proto.has_optional_type();
  const onnx::TypeProto& held = isOptional ? proto.optional_type().elem_type() : proto;
  const bool isSequence = held.has_sequence_type();
  const onnx::TypeProto& item = isSequence ? held.sequence_type().elem_type() : held;

  Facts facts;
  if (isSequence) facts.kind = ValueKind::Sequence;
  if (isOptional) facts.kind = isSequence ? ValueKind::OptionalSequence : ValueKind::OptionalTensor;
  if (!item.has_tensor_type()) {
    if (item.value_case() != onnx::TypeProto::VALUE_NOT_SET) facts.kind = ValueKind::Other;
    // A map has the type of its values.
    if (proto.has_map_type()) facts.type = elementTypeFrom(proto.map_type().value_type().tensor_type().elem_type());
    return facts;
  }
  facts.type = elementTypeFrom(item.tensor_type().elem_type());
  if (!item.tensor_type().has_shape()) return facts;
  const auto& dims = item.tensor_type().shape().dim();
  if (dims.size() > limits::kRank) unsupported("its rank of ", dims.size(), " is over the limit of ", limits::kRank);
  facts.shape.emplace().reserve(dims.size());
  for (const auto& dim : dims) facts.shape->push_back(readDimension(dim));
  return facts;
}

void writeType(const Facts& facts, onnx::TypeProto& proto) {
  if (facts.kind == ValueKind::Other) return;
  onnx::TypeProto* type = &proto;
  if (facts.kind == ValueKind::OptionalTensor || facts.kind == ValueKind::OptionalSequence) {
    type = type->mutable_optional_type()->mutable_elem_type();
  }
  if (facts.kind == ValueKind::Sequence || facts.kind == ValueKind::OptionalSequence) {
    type = type->mutable_sequence_type()->mutable_elem_type();
  }
  type->mutable_tensor_type()->set_elem_type(static_cast<int32_t>(facts.type));
  if (!facts.shape) return;
  onnx::TensorShapeProto& shape = *type->mutable_tensor_type()->mutable_shape();
  for (int axis = 0; axis < facts.shape->size(); ++axis)
    writeDimension((*facts.shape)[axis], axis < shape.dim_size() ? *shape.mutable_dim(axis) : *shape.add_dim());
}

}  // namespace onnxfold
