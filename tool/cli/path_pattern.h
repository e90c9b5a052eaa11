#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace onnxfold::tool {

/// A file, a folder with all below it, or a glob in which `**` stands for any number of folders. A glob without a
/// slash is held against a file's name, wherever the file is.
class PathPattern {
 public:
  PathPattern(const std::filesystem::path& folder, const std::string& text);

  bool matches(const std::filesystem::path& file) const;
  /// Whether the part before the first wildcard is there. If not, the pattern matches nothing.
  bool startExists() const;

 private:
  bool matchesBelowStart(const std::filesystem::path& relative) const;

  /// The longest leading part that exists; empty for a glob of names.
  std::filesystem::path start_;
  std::vector<std::string> globs_;
};

}  // namespace onnxfold::tool
