#include "tool/cli/config_file.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <set>

#include "core/base/error.h"
#include "core/base/file.h"
#include "io/naming_file.h"
#include "io/toml.h"
#include "passes/targets/target.h"
#include "tool/cli/path_pattern.h"

namespace onnxfold::tool {
namespace {

namespace fs = std::filesystem;

const Strings kCommands = {"check", "optimize", "quantize"};
/// Each pair is one setting.
constexpr std::pair<std::string_view, std::string_view> kOpposites[] = {{"no-verify", "require-verify"},
                                                                        {"float16", "float32"}};

/// Keys and values of one table. The nodes belong to the document.
using Entries = std::vector<std::pair<std::string, const toml::node*>>;

struct Rule {
  std::vector<PathPattern> paths;
  Entries entries;
};

std::string keyOf(const Flag& flag) { return flag.isPositional() ? "models" : flag.name().substr(2); }

std::string scalarText(const toml::node& node) {
  if (node.is_string()) return node.as_string()->get();
  if (node.is_integer()) return cat(node.as_integer()->get());
  if (node.is_floating_point()) {
    std::array<char, 32> digits{};
    return {digits.data(), std::to_chars(digits.begin(), digits.end(), node.as_floating_point()->get()).ptr};
  }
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
    if (each.flag->has(Flag::kRequired)) continue;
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

void setFlag(const Flag& flag, const fs::path& folder, const std::string& value) {
  const bool isPath = flag.has(Flag::kPath) || (flag.names == "--target" && Target::isFileName(value));
  flag.set(isPath ? (folder / value).string() : flag.names == "--input" ? inputFrom(folder, value) : value);
}

/// Takes the entries of `node` if it is the table of `command`. False if it is no command's table.
bool addTable(const std::string& key, const toml::node& node, const std::string& command, Entries& entries) {
  if (std::ranges::count(kCommands, key) == 0) return false;
  require(node.is_table(), "it must be a table");
  if (key == command) {
    forEachEntry(*node.as_table(),
                 [&](const std::string& name, const toml::node& value) { entries.emplace_back(name, &value); });
  }
  return true;
}

}  // namespace

struct ConfigFile::Contents {
  void addTopLevel(const std::string& key, const toml::node& node) {
    if (key == "rules") {
      require(node.is_array_of_tables(), "each rule must start with [[rules]]");
      for (const toml::node& rule : *node.as_array()) atLineOf(rule, [&] { addRule(*rule.as_table()); });
    } else if (!addTable(key, node, command, entries)) {
      require(!node.is_table(), "there is no such table", didYouMean(key, kCommands));
      if (command == "check") entries.emplace_back(key, &node);
    }
  }

  void addRule(const toml::table& table) {
    Rule& rule = rules.emplace_back();
    forEachEntry(table, [&](const std::string& key, const toml::node& node) {
      if (key == "paths") return addPaths(node, rule);
      require(addTable(key, node, command, rule.entries),
              "a rule holds `paths`, and keys with their command, such as check.target or optimize.target");
    });
    require(!rule.paths.empty(), "the rule has no `paths`");
  }

  void addPaths(const toml::node& node, Rule& rule) {
    for (const std::string& text : valuesOf(node, {.names = "PATH", .traits = Flag::kRepeatable})) {
      if (rule.paths.emplace_back(file.parent_path(), text).startExists()) continue;
      warnings.push_back(cat(printable(file.string()), ": line ", node.source().begin.line, ": nothing matches ",
                             quote(text), ", since it is not there"));
    }
  }

  /// Leaves out the flags in `settled`, and adds its own to them.
  void applyEntries(const Entries& list, const std::vector<Given>& given, std::set<const Flag*>& settled) const {
    const std::set<const Flag*> before = settled;
    for (const auto& entry : list) {
      atLineOf(*entry.second, entry.first, [&] {
        const Flag& flag = *findKey(entry.first, given).flag;
        const bool isForTheRun = command == "check" && (flag.isPositional() || flag.names == "--report");
        require(&list == &entries || !isForTheRun, "it holds for the whole run, so it belongs in [check]");
        for (const std::string& value : valuesOf(*entry.second, flag)) {
          if (!before.contains(&flag)) setFlag(flag, file.parent_path(), value);
        }
        settled.insert(&flag);
      });
    }
  }

  fs::path file;
  std::string command;
  toml::table document;
  Entries entries;
  std::vector<Rule> rules;
  Strings warnings;
};

ConfigFile::ConfigFile(const fs::path& file, const std::string& command) {
  const auto contents = std::make_shared<Contents>();
  contents->file = file;
  contents->command = command;
  namingFile(file, [&] {
    contents->document = parseToml(readFile(file));
    forEachEntry(contents->document,
                 [&](const std::string& key, const toml::node& node) { contents->addTopLevel(key, node); });
  });
  contents_ = contents;
}

std::vector<Flag> ConfigFile::flags() {
  const auto ignore = [](const std::string&) {};
  return {
      {"--config", "FILE", "take settings from this file (default: onnxfold.toml, if it is there)", ignore,
       Flag::kPath},
      {"--no-config", "", "ignore onnxfold.toml", ignore},
      {"--ignore-key", "KEY", "ignore this key of it, such as a switch that it turns on", ignore, Flag::kRepeatable}};
}

std::optional<ConfigFile> ConfigFile::chosenBy(const std::vector<Given>& given, const std::string& command) {
  if (!valuesGiven(given, "--no-config").empty()) return std::nullopt;
  const Strings named = valuesGiven(given, "--config");
  const fs::path file = !named.empty() ? named.back() : fs::exists(kDefaultName) ? kDefaultName : "";
  return file.empty() ? std::nullopt : std::optional(ConfigFile(file, command));
}

const fs::path& ConfigFile::path() const { return contents_->file; }
size_t ConfigFile::ruleCount() const { return contents_->rules.size(); }
const std::vector<std::string>& ConfigFile::warnings() const { return contents_->warnings; }

bool ConfigFile::isEmpty() const {
  return contents_->entries.empty() && std::ranges::all_of(contents_->rules, &Entries::empty, &Rule::entries);
}

ConfigFile::Rules ConfigFile::rulesFor(const fs::path& model) const {
  Rules found;
  for (size_t i = 0; i < ruleCount(); ++i) {
    if (std::ranges::any_of(contents_->rules[i].paths, [&](const PathPattern& each) { return each.matches(model); }))
      found.push_back(i);
  }
  return found;
}

void ConfigFile::apply(const std::vector<Given>& given, const Rules& rules) const {
  std::set<const Flag*> settled;
  for (const Given& each : given) {
    if (!each.values.empty()) settled.insert(each.flag);
  }
  Strings ignored = valuesGiven(given, "--ignore-key");
  for (const auto& [one, other] : kOpposites) {
    for (const Given& each : given) {
      const std::string key = each.values.empty() ? "" : keyOf(*each.flag);
      if (key == one || key == other) ignored.emplace_back(key == one ? other : one);
    }
  }
  for (const Given& each : given) {
    if (std::ranges::count(ignored, keyOf(*each.flag)) > 0) settled.insert(each.flag);
  }
  namingFile(path(), [&] {
    for (auto rule = rules.rbegin(); rule != rules.rend(); ++rule)
      contents_->applyEntries(contents_->rules[*rule].entries, given, settled);
    contents_->applyEntries(contents_->entries, given, settled);
  });
}

}  // namespace onnxfold::tool
