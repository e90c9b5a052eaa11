#include <onnx/onnx-data.pb.h>

#include "core/base/error.h"
#include "core/tensor/map.h"
#include "io/data/data_file.h"
#include "io/data/foreign_file.h"
#include "io/naming_file.h"
#include "io/onnx/proto.h"

namespace onnxfold {
namespace {

Datum readSequence(const onnx::SequenceProto& proto, const WeightReader& weights) {
  if (proto.elem_type() != onnx::SequenceProto::TENSOR && proto.elem_type() != onnx::SequenceProto::UNDEFINED) {
    unsupported("only sequences of tensors are supported");
  }
  std::vector<Tensor> items;
  for (const onnx::TensorProto& item : proto.tensor_values()) {
    items.push_back(readTensor(item, weights));
    require(items.back().type() == items.front().type(), "the sequence's tensors differ in element type");
  }
  const ElementType type = items.empty() ? ElementType::Undefined : items.front().type();
  return Datum::sequence(type, std::move(items));
}

Datum readOptional(const onnx::OptionalProto& proto, const WeightReader& weights) {
  if (proto.has_tensor_value()) return readTensor(proto.tensor_value(), weights);
  if (proto.has_sequence_value()) return readSequence(proto.sequence_value(), weights);
  if (proto.has_map_value() || proto.has_optional_value() || proto.has_sparse_tensor_value()) {
    unsupported("only optional tensors and sequences are supported");
  }
  return {};
}

/// ONNX's helpers store a map's values as a sequence of scalars.
Datum readMap(const onnx::MapProto& proto, const WeightReader& weights) {
  const Strings names(proto.string_keys().begin(), proto.string_keys().end());
  const Tensor keys = names.empty() ? Tensor::list({proto.keys().begin(), proto.keys().end()})
                                    : Tensor::ofStrings({std::ssize(names)}, names);
  return sortedMap(keys, joinedValues(readSequence(proto.values(), weights).items, {keys.size()}));
}

/// Each map of a sequence has the same keys, as ZipMap gives them.
Datum readMaps(const onnx::SequenceProto& proto, const WeightReader& weights) {
  std::vector<Datum> maps;
  for (const onnx::MapProto& map : proto.map_values()) maps.push_back(readMap(map, weights));
  return sequenceOfMaps(maps);
}

void writeMap(const Datum& datum, int64_t row, onnx::MapProto& proto) {
  const Tensor &keys = datum.keys(), &values = datum.values();
  proto.set_key_type(static_cast<int32_t>(keys.type()));
  proto.mutable_values()->set_elem_type(onnx::SequenceProto::TENSOR);
  for (int64_t i = 0; i < keys.size(); ++i) {
    keys.type() == ElementType::String ? proto.add_string_keys(keys.strings()[i]) : proto.add_keys(keys.intAt(i));
    const int64_t at = row * keys.size() + i;
    const size_t width = storageBytes(values.type(), 1);
    writeTensor(values.type() == ElementType::String
                    ? Tensor::ofStrings({}, {values.strings()[at]})
                    : Tensor::copyOf(values.type(), {}, values.bytes().subspan(at * width, width)),
                *proto.mutable_values()->add_tensor_values());
  }
}

template <class Proto>
Proto parseNamed(std::string_view bytes, std::string* name) {
  Proto proto;
  parseMessage(bytes, proto);
  if (name != nullptr) *name = proto.name();
  return proto;
}

Datum decode(std::string_view bytes, ValueKind kind, std::string* name, const WeightReader& weights) {
  if (const auto verdict = nameFailedDownload(bytes)) badInput(*verdict);
  switch (kind) {
    case ValueKind::Tensor:
      require(!bytes.empty(), "is empty (0 bytes)");
      return readTensor(parseNamed<onnx::TensorProto>(bytes, name), weights);
    case ValueKind::Sequence: return readSequence(parseNamed<onnx::SequenceProto>(bytes, name), weights);
    case ValueKind::OptionalTensor:
    case ValueKind::OptionalSequence: return readOptional(parseNamed<onnx::OptionalProto>(bytes, name), weights);
    default: break;
  }
  // The declared kind does not tell a map from a sequence of maps, but only the latter has this field.
  onnx::SequenceProto maps;
  if (maps.ParseFromString(bytes) && maps.map_values_size() > 0)
    return readMaps(parseNamed<onnx::SequenceProto>(bytes, name), weights);
  return readMap(parseNamed<onnx::MapProto>(bytes, name), weights);
}

void writeSequence(const Datum& datum, onnx::SequenceProto& proto) {
  proto.set_elem_type(onnx::SequenceProto::TENSOR);
  for (const Tensor& item : datum.items) writeTensor(item, *proto.add_tensor_values());
}

template <class Proto>
std::string serializeNamed(Proto& proto, const std::string& name) {
  proto.set_name(name);
  if (proto.ByteSizeLong() > kLargestMessage) unsupported("it is over protobuf's limit of 2 GiB; write .npy instead");
  return proto.SerializeAsString();
}

std::string encode(const Datum& datum, ValueKind kind, const std::string& name) {
  if (datum.isNone() || kind == ValueKind::OptionalTensor || kind == ValueKind::OptionalSequence) {
    const bool holdsSequence = datum.isSequence() || (datum.isNone() && kind == ValueKind::OptionalSequence);
    onnx::OptionalProto proto;
    proto.set_elem_type(holdsSequence ? onnx::OptionalProto::SEQUENCE : onnx::OptionalProto::TENSOR);
    if (datum.isTensor()) writeTensor(datum.tensor, *proto.mutable_tensor_value());
    if (datum.isSequence()) writeSequence(datum, *proto.mutable_sequence_value());
    return serializeNamed(proto, name);
  }
  if (datum.isMap() && datum.values().rank() == 1) {
    onnx::MapProto proto;
    writeMap(datum, 0, proto);
    return serializeNamed(proto, name);
  }
  if (datum.isMap()) {
    onnx::SequenceProto proto;
    proto.set_elem_type(onnx::SequenceProto::MAP);
    for (int64_t row = 0; row < datum.values().dim(0); ++row) writeMap(datum, row, *proto.add_map_values());
    return serializeNamed(proto, name);
  }
  if (datum.isSequence()) {
    onnx::SequenceProto proto;
    writeSequence(datum, proto);
    return serializeNamed(proto, name);
  }
  onnx::TensorProto proto;
  writeTensor(datum.tensor, proto);
  return serializeNamed(proto, name);
}

}  // namespace

Datum readProto(const std::filesystem::path& path, ValueKind kind, std::string* name) {
  return namingFile(path, [&] {
    DataFiles dataFiles(path);
    const WeightReader weights = [&](const DataReference& reference, ElementType type, Shape shape) {
      return dataFiles.read(reference, type, std::move(shape));
    };
    return decode(MappedFile(path).text(), kind, name, weights);
  });
}

void writeProto(const std::filesystem::path& path, const Datum& datum, ValueKind kind, const std::string& name) {
  namingFile(path, [&] { writeFile(path, encode(datum, kind, name)); });
}

}  // namespace onnxfold
