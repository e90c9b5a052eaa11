#pragma once

#include <filesystem>
#include <optional>
#include <vector>

namespace onnxfold {

/// The folder entry that a path names, which may be a link.
std::filesystem::path entryOf(const std::filesystem::path& path);
/// Whether the path is that folder entry, or a chain of links passes it.
bool leadsThrough(std::filesystem::path path, const std::filesystem::path& station);

/// The other models in the folder of a file that is about to be replaced. They are known by their contents, since
/// backups have all kinds of names.
class Neighbours {
 public:
  explicit Neighbours(const std::filesystem::path& destination);

  /// A model that takes weights from this entry of the folder, or would if it were there.
  std::optional<std::filesystem::path> userOf(const std::filesystem::path& file) const;
  /// Whether a model cannot be read, and so may use any file.
  bool hasUnreadable() const { return hasUnreadable_; }

 private:
  struct Use {
    std::filesystem::path model, data;
  };

  std::vector<Use> uses_;
  bool hasUnreadable_ = false;
};

}  // namespace onnxfold
