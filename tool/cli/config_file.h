#pragma once

#include <filesystem>
#include <memory>
#include <optional>

#include "tool/cli/flag.h"

namespace onnxfold::tool {

/// What onnxfold.toml says to one command: its table, and its part of each of the [[rules]]. Keys are flags without
/// their dashes, and `models` for a list of positional arguments. Paths count from the file's folder.
class ConfigFile {
 public:
  /// Indices of [[rules]], in the file's order.
  using Rules = std::vector<size_t>;
  static constexpr const char* kDefaultName = "onnxfold.toml";

  ConfigFile(const std::filesystem::path& file, const std::string& command);
  /// --config and --no-config. They do nothing when set, since `chosenBy` has read them before.
  static std::vector<Flag> flags();
  static std::optional<ConfigFile> chosenBy(const std::vector<Given>& given, const std::string& command);

  const std::filesystem::path& path() const;
  bool isEmpty() const;
  size_t ruleCount() const;
  Rules rulesFor(const std::filesystem::path& model) const;
  /// About rules that name a path which is not there.
  const std::vector<std::string>& warnings() const;

  /// Sets the flags that the command line left out. A key of a later rule replaces that of an earlier one, and of the
  /// command's table.
  void apply(const std::vector<Given>& given, const Rules& rules = {}) const;

 private:
  struct Contents;
  std::shared_ptr<const Contents> contents_;
};

}  // namespace onnxfold::tool
