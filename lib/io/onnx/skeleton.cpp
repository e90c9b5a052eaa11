#include "io/onnx/skeleton.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "core/base/error.h"
#include "core/base/limits.h"
#include "io/onnx/wire.h"

namespace onnxfold {
namespace {

/// ONNX's checker takes a location that starts with '#' for data in memory.
constexpr std::string_view kStubPrefix = "#onnxfold-weight-";
/// Smaller weights stay in the skeleton, and so are copied: reading them later touches no page of the file.
constexpr size_t kSmallestMappedWeight = 4096;

/// Fields of TensorProto.
constexpr uint32_t kDataType = 2, kFloatData = 4, kRawData = 9, kDoubleData = 10, kExternalData = 13,
                   kDataLocation = 14;

enum class Message { Model, Function, Graph, Node, Attribute, Tensor, SparseTensor, Training };

/// The fields that lead to the tensors that the IR models.
struct Nesting {
  Message parent;
  uint32_t field;
  Message child;
};
constexpr std::array<Nesting, 11> kNestings = {{
    {Message::Node, 5, Message::Attribute},
    {Message::Graph, 1, Message::Node},
    {Message::Graph, 5, Message::Tensor},
    {Message::Attribute, 5, Message::Tensor},
    {Message::Attribute, 6, Message::Graph},
    {Message::Attribute, 10, Message::Tensor},
    {Message::Attribute, 11, Message::Graph},
    {Message::Model, 7, Message::Graph},
    {Message::Model, 25, Message::Function},
    {Message::Function, 7, Message::Node},
    {Message::Function, 11, Message::Attribute},
}};

/// Those that lead to the tensors that travel as opaque bytes.
constexpr std::array<Nesting, 8> kOtherNestings = {{
    {Message::Graph, 15, Message::SparseTensor},
    {Message::Attribute, 22, Message::SparseTensor},
    {Message::Attribute, 23, Message::SparseTensor},
    {Message::SparseTensor, 1, Message::Tensor},
    {Message::SparseTensor, 2, Message::Tensor},
    {Message::Model, 20, Message::Training},
    {Message::Training, 1, Message::Graph},
    {Message::Training, 2, Message::Graph},
}};

std::optional<Message> childOf(Message parent, const wire::Field& field,
                               std::span<const Nesting> nestings = kNestings) {
  if (field.type != wire::Type::Bytes) return std::nullopt;
  for (const Nesting& nesting : nestings) {
    if (nesting.parent == parent && nesting.field == field.number) return nesting.child;
  }
  return std::nullopt;
}

/// Gets the kind of message that holds a tensor, and the location of the tensor's data.
using LocationVisitor = std::function<void(Message holder, std::string_view location)>;

void visitLocations(std::string_view message, Message kind, int depth, const LocationVisitor& visit) {
  // A subgraph is three messages deep: node, attribute and graph.
  if (depth > 3 * limits::kSubgraphDepth + 8) return;
  for (wire::Reader reader(message); const auto field = reader.next();) {
    std::optional<Message> child = childOf(kind, *field);
    if (!child) child = childOf(kind, *field, kOtherNestings);
    if (child != Message::Tensor) {
      if (child) visitLocations(field->payload, *child, depth + 1, visit);
      continue;
    }
    for (wire::Reader tensor(field->payload); const auto part = tensor.next();) {
      if (part->number != kExternalData || part->type != wire::Type::Bytes) continue;
      const wire::Entry entry = wire::readEntry(part->payload);
      if (entry.key == "location") visit(kind, entry.value);
    }
  }
}

using TensorRewriter = std::function<void(std::string_view tensor, FileImage& out)>;

/// Copies a message, has each tensor in it rewritten, and corrects the lengths around them.
void rewrite(std::string_view message, Message kind, int depth, const TensorRewriter& rewriter, FileImage& out) {
  if (kind == Message::Tensor) return rewriter(message, out);
  if (depth > limits::kSubgraphDepth) {
    unsupported("its subgraphs are nested deeper than the limit of ", limits::kSubgraphDepth);
  }
  for (wire::Reader reader(message); const auto field = reader.next();) {
    const std::optional<Message> child = childOf(kind, *field);
    if (!child) {
      out.bytes += field->whole;
      continue;
    }
    const size_t start = out.bytes.size(), firstInsert = out.inserts.size();
    const uint64_t sizeBefore = out.size();
    const bool isSubgraph = kind == Message::Attribute && *child == Message::Graph;
    rewrite(field->payload, *child, depth + (isSubgraph ? 1 : 0), rewriter, out);
    std::string header;
    wire::appendHeader(header, field->number, out.size() - sizeBefore);
    out.bytes.insert(start, header);
    for (size_t i = firstInsert; i < out.inserts.size(); ++i) out.inserts[i].at += header.size();
  }
}

FileImage rewriteTensors(std::string_view model, const TensorRewriter& rewriter) {
  FileImage out;
  rewrite(model, Message::Model, 0, rewriter, out);
  return out;
}

/// The one field that holds all of a large tensor's elements as they lie in memory.
std::optional<wire::Field> mappableField(std::string_view tensor) {
  if (tensor.size() < kSmallestMappedWeight) return std::nullopt;
  std::optional<wire::Field> found;
  auto type = ElementType::Undefined;
  for (wire::Reader reader(tensor); const auto field = reader.next();) {
    if (field->number == kDataType) type = static_cast<ElementType>(field->varint);
    if (field->number == kExternalData || (field->number == kDataLocation && field->varint != 0)) return std::nullopt;
    if (field->number != kRawData && field->number != kFloatData && field->number != kDoubleData) continue;
    if (found || field->type != wire::Type::Bytes) return std::nullopt;
    found = field;
  }
  if (!found || found->number == kRawData) return found;
  const bool holdsFloats = type == ElementType::Float || type == ElementType::Complex64;
  const bool holdsDoubles = type == ElementType::Double || type == ElementType::Complex128;
  return (found->number == kFloatData ? holdsFloats : holdsDoubles) ? found : std::nullopt;
}

/// Copies a tensor without the fields that make it a stub, and gives the stub's index.
std::optional<size_t> copyWithoutStub(std::string_view tensor, std::string& out) {
  std::optional<size_t> index;
  for (wire::Reader reader(tensor); const auto field = reader.next();) {
    if (field->number == kExternalData && field->type == wire::Type::Bytes) {
      index = stubIndex(wire::readEntry(field->payload).value);
    } else if (field->number != kDataLocation) {
      out += field->whole;
    }
  }
  return index;
}

/// Pages for a tensor that is worth mapping (Windows maps at multiples of 64 KiB), else a cache line.
uint64_t alignmentFor(uint64_t size) {
  if (size >= 1 << 20) return 64 << 10;
  return size >= 4096 ? 4096 : 64;
}

}  // namespace

std::string stubLocation(size_t index) { return cat(kStubPrefix, index); }

std::optional<size_t> stubIndex(std::string_view location) {
  if (!location.starts_with(kStubPrefix)) return std::nullopt;
  location.remove_prefix(kStubPrefix.size());
  size_t index = 0;
  const char* end = location.data() + location.size();
  const auto [stop, error] = std::from_chars(std::to_address(location.begin()), end, index);
  return error == std::errc() && stop == end ? std::optional(index) : std::nullopt;
}

ScannedModel scanModel(std::string_view bytes, const std::function<void(std::string_view)>& passed) {
  constexpr ptrdiff_t kRangeBytes = 4 << 20;
  ScannedModel scanned;
  const char* done = bytes.data();
  FileImage image = rewriteTensors(bytes, [&](std::string_view tensor, FileImage& out) {
    if (passed && tensor.data() - done > kRangeBytes) {
      passed(bytes.substr(done - bytes.data(), tensor.data() - done));
      done = tensor.data();
    }
    const std::optional<wire::Field> field = mappableField(tensor);
    if (!field) {
      out.bytes += tensor;
      return;
    }
    const size_t start = field->whole.data() - tensor.data();
    out.bytes += tensor.substr(0, start);
    out.bytes += tensor.substr(start + field->whole.size());
    wire::appendEntry(out.bytes, kExternalData, {"location", stubLocation(scanned.weights.size())});
    wire::appendVarintField(out.bytes, kDataLocation, 1);
    scanned.weights.push_back(field->payload);
  });
  if (passed) passed(bytes);
  scanned.skeleton = std::move(image.bytes);
  return scanned;
}

void FileImage::append(const Tensor& tensor) {
  inserts.push_back({bytes.size(), tensor});
  insertedBytes += tensor.byteSize();
}

FileImage embedWeights(std::string_view skeleton, const std::vector<Tensor>& weights) {
  return referToWeights(skeleton, weights, {}, "");
}

std::vector<size_t> initializerStubs(std::string_view skeleton) {
  std::vector<size_t> indices;
  visitLocations(skeleton, Message::Model, 0, [&](Message holder, std::string_view location) {
    const std::optional<size_t> index = stubIndex(location);
    if (index && holder == Message::Graph) indices.push_back(*index);
  });
  std::sort(indices.begin(), indices.end());
  return indices;
}

DataImage layOutWeights(const std::vector<Tensor>& weights, const std::vector<size_t>& chosen) {
  DataImage data;
  for (const size_t index : chosen) {
    const uint64_t alignment = alignmentFor(weights.at(index).byteSize());
    data.file.bytes.append((alignment - data.file.size() % alignment) % alignment, '\0');
    data.offsets[index] = data.file.size();
    data.file.append(weights[index]);
  }
  return data;
}

FileImage referToWeights(std::string_view skeleton, const std::vector<Tensor>& weights, const DataImage& data,
                         std::string_view location) {
  return rewriteTensors(skeleton, [&](std::string_view tensor, FileImage& out) {
    const std::optional<size_t> index = copyWithoutStub(tensor, out.bytes);
    if (!index) return;
    const Tensor& weight = weights.at(*index);
    if (const auto offset = data.offsets.find(*index); offset != data.offsets.end()) {
      wire::appendEntry(out.bytes, kExternalData, {"location", location});
      wire::appendEntry(out.bytes, kExternalData, {"offset", cat(offset->second)});
      wire::appendEntry(out.bytes, kExternalData, {"length", cat(weight.byteSize())});
      wire::appendVarintField(out.bytes, kDataLocation, 1);
    } else {
      wire::appendHeader(out.bytes, kRawData, weight.byteSize());
      out.append(weight);
    }
  });
}

std::optional<std::set<std::string>> findLocations(std::string_view bytes) {
  // Weights of one repeated byte may read as an endless row of fields.
  constexpr int kMaxFields = 1 << 20;
  std::set<std::string> locations;
  bool hasGraph = false;
  try {
    wire::Reader reader(bytes);
    for (int count = 0; count < kMaxFields; ++count) {
      const std::optional<wire::Field> field = reader.next();
      if (!field) break;
      visitLocations(field->whole, Message::Model, 0,
                     [&](Message, std::string_view location) { locations.emplace(location); });
      hasGraph = hasGraph || childOf(Message::Model, *field) == Message::Graph;
    }
  } catch (const Error&) {
    hasGraph = !locations.empty();
  }
  return hasGraph ? std::optional(locations) : std::nullopt;
}

}  // namespace onnxfold
