#include "tool/cli/config_file.h"

#include <algorithm>

#include "core/base/error.h"
#include "core/base/file.h"
#include "io/toml.h"
#include "passes/targets/target.h"

namespace onnxfold::tool {
namespace {

std::string keyOf(const Flag& flag) { return flag.isPositional() ? "models" : flag.name().substr(2); }

std::string scalarText(const toml::node& node) {
  if (node.is_string()) return node.as_string()->get();
  if (node.is_integer()) return cat(node.as_integer()->get());
  if (node.is_floating_point()) return cat(node.as_floating_point()->get());
  badInput("it must be a string or a number");
}

std::vector<std::string> valuesOf(const toml::node& node, const Flag& flag) {
  if (flag.isSwitch()) {
    require(node.is_boolean(), "it must be true or false");
    return std::vector<std::string>(node.as_boolean()->get() ? 1 : 0);
  }
  if (!node.is_array()) return {scalarText(node)};
  require(flag.has(Flag::kRepeatable), "it takes one value, not a list");
  std::vector<std::string> values;
  for (const toml::node& item : *node.as_array()) values.push_back(scalarText(item));
  return values;
}

const Given& findKey(std::string key, const std::vector<Given>& given) {
  std::replace(key.begin(), key.end(), '_', '-');
  std::vector<std::string> keys;
  for (const Given& each : given) {
    if (keys.emplace_back(keyOf(*each.flag)) == key) return each;
  }
  badInput("there is no such key", didYouMean(key, keys));
}

/// Resolves the path in NAME=FILE or FILE. Either part may hold a '='.
std::string inputFrom(const std::filesystem::path& folder, const std::string& value) {
  std::error_code ignored;
  if (std::filesystem::exists(folder / value, ignored)) return (folder / value).string();
  size_t start = value.find('=') + 1;
  for (size_t at = start; at != 0; at = value.find('=', at) + 1) {
    if (!std::filesystem::exists(folder / value.substr(at), ignored)) continue;
    start = at;
    break;
  }
  return value.substr(0, start) + (folder / value.substr(start)).string();
}

void addEntry(const std::filesystem::path& file, const std::string& key, const toml::node& node,
              const std::vector<Given>& given) {
  const Given& entry = findKey(key, given);
  const std::vector<std::string> values = valuesOf(node, *entry.flag);
  if (!entry.values.empty()) return;
  for (const std::string& value : values) {
    const bool isPath = entry.flag->has(Flag::kPath) || (entry.flag->names == "--target" && Target::isFileName(value));
    entry.flag->set(isPath                           ? (file.parent_path() / value).string()
                    : entry.flag->names == "--input" ? inputFrom(file.parent_path(), value)
                                                     : value);
  }
}

void addEntries(const std::filesystem::path& file, const std::vector<Given>& given) {
  const auto add = [&](const std::string& key, const toml::node& node) { addEntry(file, key, node, given); };
  forEachEntry(parseToml(readFile(file)), [&](const std::string& key, const toml::node& node) {
    key == "check" && node.is_table() ? forEachEntry(*node.as_table(), add) : add(key, node);
  });
}

}  // namespace

void applyConfigFile(const std::filesystem::path& file, const std::vector<Given>& given) {
  try {
    addEntries(file, given);
  } catch (Error& error) {
    error.inFile(file.string());
    throw;
  }
}

}  // namespace onnxfold::tool
