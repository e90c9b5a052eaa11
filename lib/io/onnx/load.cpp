#include "io/onnx/load.h"

#include "core/base/checked.h"
#include "io/data/foreign_file.h"
#include "io/naming_file.h"
#include "io/onnx/proto.h"
#include "io/onnx/skeleton.h"

namespace onnxfold {
namespace {

/// No binary model starts so: neither sign is a tag that protobuf writes there.
bool startsAsText(std::string_view bytes) {
  const std::string_view text = withoutBom(bytes);
  const size_t first = text.find_first_not_of(" \t\r\n");
  return first != std::string_view::npos && (text[first] == '<' || text[first] == '#') &&
         text.substr(0, 1 << 16).find("ir_version") != std::string_view::npos;
}

bool isText(const std::filesystem::path& path, std::string_view bytes) {
  return startsAsText(bytes) || (namesTextModel(path) && !bytes.starts_with('\x08'));
}

/// A binary model whose large weights were left where they are.
class Skeleton {
 public:
  Skeleton(std::string_view bytes, onnx::ModelProto& proto, const std::function<void(std::string_view)>& passed) {
    try {
      ScannedModel scanned = scanModel(bytes, passed);
      parseMessage(scanned.skeleton, proto);
      weights_ = std::move(scanned.weights);
    } catch (const Error& error) {
      // Every exporter writes the IR version first.
      if (error.kind() == Error::Kind::Unsupported || bytes.starts_with('\x08')) throw;
      badInput("is not an ONNX model: its bytes do not parse as protobuf");
    }
  }

  /// Nothing for a reference to a data file.
  std::optional<std::string_view> find(const DataReference& reference, ElementType type, const Shape& shape) const {
    const std::optional<size_t> index = stubIndex(reference.location);
    if (!index || *index >= weights_.size()) return std::nullopt;
    checkByteCount(weights_[*index].size(), type, shape);
    return weights_[*index];
  }

 private:
  std::vector<std::string_view> weights_;
};

LoadedModel load(const ModelSource& source) {
  const std::filesystem::path& path = source.path;
  const auto file = source.bytes ? std::make_shared<WeightFile>(std::as_bytes(std::span(*source.bytes)))
                                 : std::make_shared<WeightFile>(path);
  const std::string_view bytes = file->text();
  if (const auto verdict = nameForeignFile(bytes)) badInput(*verdict);

  google::protobuf::Arena arena;
  onnx::ModelProto& proto = *google::protobuf::Arena::Create<onnx::ModelProto>(&arena);
  std::optional<Skeleton> skeleton;
  if (isText(path, bytes)) {
    parseText(bytes, proto);
  } else {
    skeleton.emplace(bytes, proto, [&](std::string_view passed) { file->release(std::as_bytes(std::span(passed))); });
  }

  DataFiles dataFiles(path);
  const WeightReader weights = [&](const DataReference& reference, ElementType type, Shape shape) {
    const auto range = skeleton ? skeleton->find(reference, type, shape) : std::nullopt;
    require(range || !source.bytes, "it has external data, which only a model in a file may have");
    return range ? file->tensor(type, std::move(shape), *range) : dataFiles.read(reference, type, std::move(shape));
  };
  LoadedModel loaded{.path = path, .matchesFile = !source.bytes};
  loaded.model = importModel(proto, weights, loaded.warnings);
  loaded.dataFiles = dataFiles.paths();
  loaded.bytes = bytes.size() + dataFiles.bytes();
  return loaded;
}

}  // namespace

bool namesTextModel(const std::filesystem::path& path) {
  return path.extension() == ".onnxtxt" || path.extension() == ".onnxtext";
}

LoadedModel loadModel(const ModelSource& source) {
  return namingFile(source.path, [&] { return load(source); });
}

std::optional<std::set<std::string>> readLocations(const std::filesystem::path& path) {
  const MappedFile file(path);
  if (!isText(path, file.text())) return findLocations(file.text());
  if (file.text().find("\"location\"") == std::string_view::npos) return std::set<std::string>();
  try {
    onnx::ModelProto proto;
    parseText(file.text(), proto);
    return findLocations(proto.SerializeAsString());
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace onnxfold
