#pragma once

#include <filesystem>
#include <vector>

namespace onnxfold {

/// The files of a model that a command reads or writes. They need not exist yet.
struct ModelFiles {
  std::filesystem::path model;
  std::vector<std::filesystem::path> data;
};

enum class FileContents { Model, Other };

/// Throws BadInput, naming `file`, if it holds weights of a model in use or of one in its folder.
/// Only a model may replace a model in use.
void requireSafeToWrite(const std::filesystem::path& file, FileContents contents, const std::vector<ModelFiles>& inUse);

}  // namespace onnxfold
