#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/base/file.h"
#include "core/tensor/tensor.h"

namespace onnxfold {

/// The bytes that tensors point into: a mapped file, or memory that the caller keeps.
class WeightFile final : public ByteSource, public std::enable_shared_from_this<WeightFile> {
 public:
  explicit WeightFile(const std::filesystem::path& path) : file_(std::in_place, path), text_(file_->text()) {}
  explicit WeightFile(std::span<const std::byte> bytes)
      : text_(reinterpret_cast<const char*>(bytes.data()), bytes.size()) {}

  std::string_view text() const { return text_; }
  void release(std::span<const std::byte> range) const override {
    if (file_) file_->release(range);
  }
  Tensor tensor(ElementType type, Shape shape, std::string_view range) const;

 private:
  std::optional<MappedFile> file_;
  std::string_view text_;
};

/// A TensorProto's external_data, as the file spells it. Offset and length may be empty.
struct DataReference {
  std::string location, offset, length;
};

/// Models that were written on Windows have backslashes in their locations.
std::string withSlashes(std::string_view location);

/// The data files of one model. They must lie under the folder of the model as it was named, or under that of the
/// model with its links resolved; the second admits a Hugging Face cache. Below that folder nothing may be hidden.
class DataFiles {
 public:
  explicit DataFiles(std::filesystem::path model) : model_(std::move(model)) {}

  Tensor read(const DataReference& reference, ElementType type, Shape shape);
  /// With links resolved.
  std::vector<std::filesystem::path> paths() const;
  uint64_t bytes() const;

 private:
  std::filesystem::path resolve(const std::string& location) const;
  const WeightFile& open(const std::string& location);

  std::filesystem::path model_;
  std::map<std::string, const WeightFile*> byLocation_;
  std::map<std::filesystem::path, std::shared_ptr<WeightFile>> byPath_;
};

}  // namespace onnxfold
