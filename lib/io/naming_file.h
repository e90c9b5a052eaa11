#pragma once

#include <filesystem>

#include "core/base/error.h"

namespace onnxfold {

/// Does the work, and puts the file's name on any error that has none yet.
template <class Work>
auto namingFile(const std::filesystem::path& path, const Work& work) {
  try {
    return work();
  } catch (Error& error) {
    error.inFile(path.string());
    throw;
  }
}

}  // namespace onnxfold
