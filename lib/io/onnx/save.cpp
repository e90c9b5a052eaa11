#include <algorithm>

#include "core/base/error.h"
#include "io/naming_file.h"
#include "io/onnx/image_writer.h"
#include "io/onnx/load.h"
#include "io/onnx/proto.h"

namespace onnxfold {
namespace {

namespace fs = std::filesystem;

struct Exported {
  explicit Exported(Model& model) {
    google::protobuf::Arena arena;
    onnx::ModelProto& proto = *google::protobuf::Arena::Create<onnx::ModelProto>(&arena);
    exportModel(model, proto, {.weights = &weights});
    if (proto.ByteSizeLong() > kLargestMessage) {
      unsupported("even without its weights the model is over protobuf's limit of 2 GiB");
    }
    skeleton = proto.SerializeAsString();
  }

  std::string skeleton;
  std::vector<Tensor> weights;
};

/// The file that a path leads to; empty if there is none.
fs::path target(const fs::path& path) {
  std::error_code ignored;
  return fs::canonical(path, ignored);
}

/// The folder entry that a path names, which may be a link.
fs::path entry(const fs::path& path) {
  return target(path.has_parent_path() ? path.parent_path() : ".") / path.filename();
}

bool isTaken(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

bool isDataOf(const LoadedModel* source, const fs::path& path) {
  return source != nullptr && std::count(source->dataFiles.begin(), source->dataFiles.end(), target(path)) > 0;
}

/// In the name of a data file, ONNX refuses two dots in a row, and a backslash reads as a slash.
fs::path dataPath(const fs::path& destination, int number) {
  std::string name = cat(destination.filename().string(), number == 0 ? "" : cat(".", number), ".data");
  for (size_t i = 0; i + 1 < name.size(); ++i) {
    if (name[i] == '\\' || (name[i] == '.' && name[i + 1] == '.')) name[i] = '_';
  }
  return destination.parent_path() / name;
}

/// OUT.data, unless the source model still needs that name once the destination is replaced.
fs::path chooseDataPath(const fs::path& destination, const LoadedModel* source) {
  const bool sourceStays = source != nullptr && target(source->path) != entry(destination);
  for (int number = 0;; ++number) {
    fs::path path = dataPath(destination, number);
    if (!sourceStays || (!isDataOf(source, path) && target(path) != target(source->path))) return path;
  }
}

/// Whether the path is that folder entry, or a chain of links passes it.
bool leadsThrough(fs::path path, const fs::path& station) {
  constexpr int kMostLinks = 40;
  std::error_code notALink;
  for (int hop = 0; hop <= kMostLinks && !notALink; ++hop) {
    path = entry(path);
    if (path == entry(station)) return true;
    path = path.parent_path() / fs::read_symlink(path, notALink);
  }
  return false;
}

/// A model's data is looked for beside the path that it is opened by, which for a link is not beside its target.
void requireLinkSurvives(const LoadedModel* source, const fs::path& destination, const fs::path& data) {
  if (source == nullptr || !leadsThrough(source->path, destination)) return;
  require(leadsThrough(source->path.parent_path() / data.filename(), data),
          "cannot be written with external data: ", printable(source->path.string()),
          " links to it from another folder, which has no link to ", printable(data.string()));
}

/// The text is built in memory and parsed back, which takes many times the bytes of the weights.
void requireRoomForText(Model& model) {
  constexpr uint64_t kGrowth = 16;
  uint64_t dense = 0;
  for (const Graph* graph : allGraphs(*model.graph)) {
    for (const Value* value : graph->initializers()) dense += value->initializer()->byteSize();
  }
  const uint64_t bytes = std::max(dense, savedSize(model));
  if (bytes > std::min(availableMemory() / kGrowth, kLargestMessage))
    unsupported("at ", formatBytes(bytes), " the model is too large to be text in this memory; write .onnx instead");
}

fs::path unusedDataPath(const fs::path& destination) {
  int number = 1;
  while (isTaken(dataPath(destination, number))) ++number;
  return dataPath(destination, number);
}

}  // namespace

struct StagedModel::State {
  explicit State(const fs::path& destination) : model(destination) {}

  void writeText(Model& source, const SaveOptions& options) {
    if (options.externalData == ExternalData::Always) unsupported("a model in text form cannot have external data");
    requireRoomForText(source);
    const std::string text = printModel(source);
    try {
      parseModel(text);
    } catch (const Error& error) {
      unsupported("ONNX's text syntax cannot express this model: ", error.cause());
    }
    model.append(text);
    bytes = text.size();
  }

  void writeBinary(Model& source, const SaveOptions& options) {
    Exported exported(source);
    const bool hadData = options.source != nullptr && !options.source->dataFiles.empty();
    const bool wantsData =
        options.externalData == ExternalData::Always || (options.externalData == ExternalData::Auto && hadData);
    if (!wantsData || exported.weights.empty()) {
      const FileImage image = embedWeights(exported.skeleton, exported.weights);
      bytes = image.size();
      if (bytes <= kLargestMessage) return writeImage(image, model, options.progress);
      if (options.externalData == ExternalData::Never) {
        unsupported("at ", formatBytes(bytes),
                    " the model is over protobuf's limit of 2 GiB, so it needs external data");
      }
    }
    data.emplace(chooseDataPath(model.destination(), options.source), model.destination());
    requireLinkSurvives(options.source, model.destination(), data->destination());
    skeleton = std::move(exported.skeleton);
    dataImage = layOutWeights(exported.weights);
    writeImage(dataImage, *data, options.progress);
    model.append(referringTo(data->temporaryPath()));
    bytes = dataImage.size() + referringTo(data->destination()).size();
  }

  std::string referringTo(const fs::path& dataFile) const {
    return referToWeights(skeleton, dataImage, dataFile.filename().string());
  }

  void writeReferringTo(const fs::path& dataFile, AtomicFile& file) const {
    file.append(referringTo(dataFile));
    file.flush();
  }

  /// Gives the data file.
  fs::path commitWithData() {
    AtomicFile last(model.destination());
    writeReferringTo(data->destination(), last);
    data->flush();
    if (isTaken(model.destination()) && isTaken(data->destination())) return replaceBoth(last);
    const Uninterrupted guard;
    data->commit();
    try {
      last.commit();
    } catch (const Error&) {
      std::error_code ignored;
      fs::remove(data->destination(), ignored);
      throw;
    }
    return data->destination();
  }

  /// Two renames are not atomic, so the model first moves to a copy of its data under an unused name. A hard link
  /// would be cheaper, but ONNX refuses data that has two names, and a kill would leave it so.
  fs::path replaceBoth(AtomicFile& last) {
    AtomicFile copy(unusedDataPath(model.destination()), data->temporaryPath());
    copy.copyFrom(*data);
    copy.flush();
    AtomicFile interim(model.destination());
    writeReferringTo(copy.destination(), interim);
    const Uninterrupted guard;
    std::error_code ignored;
    copy.commit();
    try {
      interim.commit();
    } catch (const Error&) {
      fs::remove(copy.destination(), ignored);
      throw;
    }
    try {
      data->commit();
      last.commit();
    } catch (const Error&) {
      return copy.destination();  // The new model is whole by now; only its data lacks the usual name.
    }
    fs::remove(copy.destination(), ignored);
    return data->destination();
  }

  /// With external data, this refers to the data's temporary name and is never committed itself.
  AtomicFile model;
  std::optional<AtomicFile> data;
  std::string skeleton;
  FileImage dataImage;
  uint64_t bytes = 0;
};

StagedModel::StagedModel(Model& model, const fs::path& destination, const SaveOptions& options) {
  namingFile(destination, [&] {
    require(!isDataOf(options.source, destination), "cannot be written: it holds the weights of the input model");
    AtomicFile::removeAbandoned(destination);
    state_ = std::make_unique<State>(destination);
    if (namesTextModel(destination)) {
      state_->writeText(model, options);
    } else {
      state_->writeBinary(model, options);
    }
  });
}

StagedModel::~StagedModel() = default;

LoadedModel StagedModel::loadBack() const {
  LoadedModel loaded = loadModel(state_->model.temporaryPath());
  loaded.bytes = state_->bytes;
  return loaded;
}

uint64_t StagedModel::bytes() const { return state_->bytes; }

std::vector<fs::path> StagedModel::commit() {
  if (!state_->data) {
    state_->model.commit();
    return {state_->model.destination()};
  }
  return {state_->model.destination(), state_->commitWithData()};
}

std::vector<fs::path> saveModel(Model& model, const fs::path& destination, const SaveOptions& options) {
  return StagedModel(model, destination, options).commit();
}

uint64_t savedSize(Model& model) {
  const Exported exported(model);
  return embedWeights(exported.skeleton, exported.weights).size();
}

}  // namespace onnxfold
