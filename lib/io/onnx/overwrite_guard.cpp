#include "io/onnx/overwrite_guard.h"

#include <unistd.h>

#include <algorithm>

#include "io/naming_file.h"
#include "io/onnx/load.h"
#include "io/onnx/neighbours.h"

namespace onnxfold {
namespace {

namespace fs = std::filesystem;

/// Neither need exist yet.
bool isSameFile(const fs::path& a, const fs::path& b) {
  std::error_code ignored;
  if (fs::equivalent(a, b, ignored)) return true;
  const auto resolved = [&](const fs::path& path) {
    return fs::weakly_canonical(fs::absolute(path, ignored), ignored);
  };
  return !resolved(a).empty() && resolved(a) == resolved(b);
}

std::optional<fs::path> modelWithWeightsIn(const fs::path& file, FileContents contents,
                                           const std::vector<ModelFiles>& inUse) {
  std::error_code ignored;
  if (!fs::is_regular_file(file, ignored)) return std::nullopt;
  for (const ModelFiles& files : inUse) {
    if (std::ranges::any_of(files.data, [&](const fs::path& data) { return isSameFile(file, data); }))
      return files.model;
  }
  // The usual case is a model that is replaced, and then the folder need not be read.
  if (contents == FileContents::Model && access(file.c_str(), R_OK) == 0 && readLocations(file)) return std::nullopt;
  return Neighbours(file).userOf(file);
}

}  // namespace

void requireSafeToWrite(const fs::path& file, FileContents contents, const std::vector<ModelFiles>& inUse) {
  namingFile(file, [&] {
    for (const ModelFiles& files : inUse) {
      if (contents != FileContents::Model && isSameFile(file, files.model))
        badInput("cannot be written: it would overwrite the model ", printable(files.model.string()));
    }
    if (const std::optional<fs::path> model = modelWithWeightsIn(file, contents, inUse))
      badInput("cannot be written: it holds the weights of ", printable(model->string()));
  });
}

}  // namespace onnxfold
