#include <algorithm>
#include <climits>
#include <numeric>

#include "core/base/error.h"
#include "io/naming_file.h"
#include "io/onnx/image_writer.h"
#include "io/onnx/load.h"
#include "io/onnx/neighbours.h"
#include "io/onnx/overwrite_guard.h"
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

void requireOneMessage(const FileImage& image) {
  if (image.size() <= kLargestMessage) return;
  unsupported("at ", formatBytes(image.size()),
              " the model is over protobuf's limit of 2 GiB, so it needs external data");
}

/// The file that a path leads to; empty if there is none.
fs::path target(const fs::path& path) {
  std::error_code ignored;
  return fs::canonical(path, ignored);
}

bool isTaken(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

bool isDataOf(const LoadedModel* source, const fs::path& path) {
  return source != nullptr && std::count(source->dataFiles.begin(), source->dataFiles.end(), target(path)) > 0;
}

/// In the name of a data file, ONNX refuses two dots in a row, a backslash reads as a slash, and the loader here
/// refuses a hidden file.
fs::path dataPath(const fs::path& destination, int number) {
  std::string name = cat(destination.filename().string(), number == 0 ? "" : cat(".", number), ".data");
  for (size_t i = 0; i + 1 < name.size(); ++i) {
    if (name[i] == '\\' || (name[i] == '.' && (i == 0 || name[i + 1] == '.'))) name[i] = '_';
  }
  return destination.parent_path() / name;
}

/// OUT.data, unless another model needs that name: the source once the destination is replaced, or one beside it.
fs::path chooseDataPath(const fs::path& destination, const LoadedModel* source) {
  const bool sourceStays = source != nullptr && target(source->path) != entryOf(destination);
  const Neighbours neighbours(destination);
  for (int number = 0;; ++number) {
    fs::path path = dataPath(destination, number);
    const bool isOfSource = sourceStays && (isDataOf(source, path) || target(path) == target(source->path));
    if (!isOfSource && !neighbours.userOf(path) && !(neighbours.hasUnreadable() && isTaken(path))) return path;
  }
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

fs::path unusedDataPath(const fs::path& destination, const Neighbours& neighbours) {
  int number = 1;
  while (isTaken(dataPath(destination, number)) || neighbours.userOf(dataPath(destination, number))) ++number;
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
    exported.emplace(source);
    const bool hadData = options.source != nullptr && !options.source->dataFiles.empty();
    const bool wantsData =
        options.externalData == ExternalData::Always || (options.externalData == ExternalData::Auto && hadData);
    // ONNX Runtime before 1.29 cannot load an attribute from external data, so those leave only if they must.
    std::vector<size_t> leaving = wantsData ? initializerStubs(exported->skeleton) : std::vector<size_t>();
    FileImage image = layOut(leaving);
    if (options.externalData == ExternalData::Never) requireOneMessage(image);
    if (image.size() > kLargestMessage) image = layOut(leaving = initializerStubs(exported->skeleton));
    if (image.size() > kLargestMessage) {
      leaving.resize(exported->weights.size());
      std::iota(leaving.begin(), leaving.end(), 0);
      image = layOut(leaving);
    }
    if (!leaving.empty()) {
      data = std::make_unique<AtomicFile>(chooseDataPath(model.destination(), options.source), model.destination());
      requireLinkSurvives(options.source, model.destination(), data->destination());
      writeImage(dataImage.file, *data, options.progress);
      bytes = dataImage.file.size() + referringTo(data->destination()).size();
      return writeImage(referringTo(data->temporaryPath()), model, {});
    }
    bytes = image.size();
    exported.reset();
    writeImage(image, model, options.progress);
  }

  /// Puts these weights into the data's image, and gives the model with room for the longest name of a data file.
  FileImage layOut(const std::vector<size_t>& leaving) {
    dataImage = layOutWeights(exported->weights, leaving);
    return referringTo(std::string(NAME_MAX, '_'));
  }

  FileImage referringTo(const fs::path& dataFile) const {
    return referToWeights(exported->skeleton, exported->weights, dataImage, dataFile.filename().string());
  }

  void writeReferringTo(const fs::path& dataFile, AtomicFile& file) const {
    writeImage(referringTo(dataFile), file, {});
    file.flush();
  }

  std::unique_ptr<AtomicFile> copyOfData(const Neighbours& neighbours) const {
    auto copy = std::make_unique<AtomicFile>(unusedDataPath(model.destination(), neighbours), data->temporaryPath());
    copy->copyFrom(*data);
    copy->flush();
    return copy;
  }

  /// Gives the data file.
  fs::path commitWithData() {
    // A backup may have been made while the model was verified.
    const Neighbours neighbours(model.destination());
    if (neighbours.userOf(data->destination())) data = copyOfData(neighbours);
    AtomicFile last(model.destination());
    writeReferringTo(data->destination(), last);
    data->flush();
    if (isTaken(model.destination()) && isTaken(data->destination())) return replaceBoth(last, *copyOfData(neighbours));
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
  fs::path replaceBoth(AtomicFile& last, AtomicFile& copy) {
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
  std::unique_ptr<AtomicFile> data;
  std::optional<Exported> exported;
  DataImage dataImage;
  uint64_t bytes = 0;
};

StagedModel::StagedModel(Model& model, const fs::path& destination, const SaveOptions& options) {
  namingFile(destination, [&] {
    std::vector<ModelFiles> inUse;
    if (options.source != nullptr) inUse.push_back({options.source->path, options.source->dataFiles});
    requireSafeToWrite(destination, FileContents::Model, inUse);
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

const fs::path& StagedModel::temporaryPath() const { return state_->model.temporaryPath(); }

LoadedModel StagedModel::loadBack() const {
  LoadedModel loaded = loadModel(temporaryPath());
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

std::string serializeModel(Model& model) {
  const Exported exported(model);
  const FileImage image = embedWeights(exported.skeleton, exported.weights);
  requireOneMessage(image);
  return imageBytes(image);
}

uint64_t savedSize(Model& model) {
  const Exported exported(model);
  return embedWeights(exported.skeleton, exported.weights).size();
}

}  // namespace onnxfold
