#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace onnxfold::opencl {

/// Byte strings by key, one file each. It only saves time, so it never fails: what cannot be read is missing, and
/// what cannot be written is dropped. Processes may share a folder.
class DiskCache {
 public:
  /// $ONNXFOLD_CACHE_DIR/opencl, or onnxfold/opencl in the user's cache; empty if there is neither.
  static std::string defaultRoot();

  /// `owner` names the device and its driver. With an empty `root` nothing is kept.
  DiskCache(const std::string& root, std::string_view owner);

  /// Nothing if the entry is missing, damaged, or of another owner or format version.
  std::optional<std::string> load(std::string_view kind, std::string_view key) const;
  void store(std::string_view kind, std::string_view key, std::string_view content) const;

 private:
  std::string pathOf(std::string_view kind, std::string_view key) const;
  std::string header(std::string_view key, std::string_view content) const;

  std::string owner_, folder_;
};

}  // namespace onnxfold::opencl
