#include "passes/targets/target.h"

#include <algorithm>

#include "core/base/error.h"
#include "core/base/file.h"
#include "io/toml.h"

namespace onnxfold {
namespace {

/// Names and texts, the default one first. The build makes this of the TOML files in this folder.
constexpr std::pair<std::string_view, std::string_view> kProfiles[] = {
#include "target_profiles.inc"
};

size_t placeOf(const std::string& given, const Strings& known, std::string_view what) {
  const auto found = std::ranges::find(known, given);
  if (found != known.end()) return found - known.begin();
  const std::string guess = didYouMean(given, known);
  badInput("there is no ", what, ' ', quote(given),
           guess.empty() && known.size() < 16 ? "; there are " + join(known, ", ") : guess);
}

template <class T>
T valueOf(const toml::node& node, std::string_view expected) {
  const std::optional<T> value = node.value_exact<T>();
  require(value.has_value(), "it must be ", expected);
  return *value;
}

int countOf(const toml::node& node) {
  const auto count = valueOf<int64_t>(node, "a whole number");
  require(count >= 1 && count <= 1000, "it must lie between 1 and 1000");
  return static_cast<int>(count);
}

/// Each must be among `known`, unless that is empty or the name has a domain.
Strings namesOf(const toml::node& node, const Strings& known, std::string_view what) {
  require(node.is_array(), "it must be a list of strings");
  Strings names;
  for (const toml::node& item : *node.as_array()) {
    atLineOf(item, [&] {
      names.push_back(valueOf<std::string>(item, "a list of strings"));
      std::string& name = names.back();
      if (what == "domain" && name.empty()) name = "ai.onnx";
      const std::string plain = name.substr(name.starts_with("ai.onnx::") ? name.find("::") + 2 : 0);
      if (!known.empty() && (what != "operator" || plain.find("::") == std::string::npos)) placeOf(plain, known, what);
    });
  }
  return names;
}

void readLimit(const std::string& key, const toml::node& node, Limits& limits) {
  Strings ops, types;
  for (size_t op = 1; op < static_cast<size_t>(Op::Count); ++op) ops.emplace_back(opType(static_cast<Op>(op)));
  for (int type = 1; type <= static_cast<int>(ElementType::Float6E3M2); ++type)
    types.emplace_back(typeName(elementTypeFrom(type)));
  switch (placeOf(key, {"ops", "deny_ops", "domains", "types", "min_opset", "max_opset", "max_rank", "static_shapes"},
                  "key")) {
    case 0: limits.ops = namesOf(node, ops, "operator"); break;
    case 1: limits.deniedOps = namesOf(node, ops, "operator"); break;
    case 2: limits.domains = namesOf(node, {}, "domain"); break;
    case 3: limits.types = namesOf(node, types, "element type"); break;
    case 4: limits.minOpset = countOf(node); break;
    case 5: limits.maxOpset = countOf(node); break;
    case 6: limits.maxRank = countOf(node); break;
    default: limits.staticShapes = valueOf<bool>(node, "true or false");
  }
  require(!node.is_array() || !node.as_array()->empty() || key == "deny_ops", "an empty list would accept nothing");
  require(limits.minOpset <= kNewestOpset, "the newest opset is ", kNewestOpset);
  require(limits.minOpset <= limits.maxOpset.value_or(INT32_MAX), "min_opset is above max_opset");
}

/// The keys are in the order of the enumerators.
template <class Enum>
void readSwitch(const std::string& key, const toml::node& node, const Strings& keys, std::set<Enum>& chosen) {
  const auto item = static_cast<Enum>(placeOf(key, keys, "key"));
  chosen.erase(item);
  if (valueOf<bool>(node, "true or false")) chosen.insert(item);
}

void readEntry(const std::string& table, const std::string& key, const toml::node& node, const Strings& passes,
               Target& target) {
  if (table == "accepts") {
    readLimit(key, node, target.accepts);
  } else if (table == "prefers") {
    readSwitch(key, node,
               {"fused_ops", "contrib_ops", "explicit_pads", "gathers", "implicit_broadcasts", "integer_moves",
                "nonempty_inputs"},
               target.forms);
  } else if (table == "faults") {
    readSwitch(key, node,
               {"attention_masked_rows", "gather_before_conv", "narrow_conv_groups", "pool_overhang", "pool_zero_point",
                "rope_constant_tables"},
               target.faults);
  } else if (table == "quantize") {
    readSwitch(key, node,
               {"signed", "integer_results", "integer_activations", "dynamic", "depthwise_scales", "padded_depthwise",
                "bounded_pairs", "float_weights", "timed"},
               target.quantizing);
  } else {
    const bool enables = placeOf(key, {"enable", "skip"}, "key") == 0;
    for (const std::string& pass : namesOf(node, passes, "pass")) target.passes[pass] = enables;
  }
}

size_t placeOfBuiltIn(const std::string& name, std::string_view what) {
  Strings names;
  for (const auto& profile : kProfiles) names.emplace_back(profile.first);
  return placeOf(name, names, what);
}

Target findProfile(const std::string& nameOrFile, const std::filesystem::path& folder, const Strings& passes,
                   int depth);

/// `depth` counts the profiles that extend this one.
Target readProfile(std::string_view text, const std::filesystem::path& folder, const Strings& passes, int depth) {
  constexpr int kMaxDepth = 8;
  const toml::table root = parseToml(text);
  Target target;
  if (const toml::node* extends = root.get("extends")) {
    atLineOf(*extends, [&] {
      require(depth < kMaxDepth, "the profiles extend each other in a circle");
      target = findProfile(valueOf<std::string>(*extends, "a name or a path"), folder, passes, depth + 1);
    });
  } else if (text != kProfiles[0].second) {
    target = readProfile(kProfiles[0].second, {}, {}, 0);
  }
  forEachEntry(root, [&](const std::string& table, const toml::node& node) {
    placeOf(table, {"description", "extends", "accepts", "prefers", "faults", "quantize", "passes"}, "key or table");
    if (table == "description") target.description = valueOf<std::string>(node, "a string");
    if (table == "description" || table == "extends") return;
    require(node.is_table(), "it must be a table");
    forEachEntry(*node.as_table(), [&](const std::string& key, const toml::node& value) {
      readEntry(table, key, value, passes, target);
    });
  });
  return target;
}

Target findProfile(const std::string& nameOrFile, const std::filesystem::path& folder, const Strings& passes,
                   int depth) {
  if (!Target::isFileName(nameOrFile)) {
    Target target =
        readProfile(kProfiles[placeOfBuiltIn(nameOrFile, depth > 0 ? "built-in target" : "target")].second, {}, {}, 0);
    target.name = nameOrFile;
    return target;
  }
  const std::filesystem::path file = folder / nameOrFile;
  try {
    Target target = readProfile(readFile(file), file.parent_path(), passes, depth);
    target.name = file.stem().string();
    target.file = file;
    return target;
  } catch (Error& error) {
    error.inFile(file.string());
    throw;
  }
}

}  // namespace

const std::vector<Target>& Target::builtIn() {
  static const std::vector<Target> targets = [] {
    std::vector<Target> all;
    for (const auto& profile : kProfiles) all.push_back(named(std::string(profile.first)));
    return all;
  }();
  return targets;
}

Target Target::named(const std::string& nameOrFile, const Strings& knownPasses) {
  return findProfile(nameOrFile, {}, knownPasses, 0);
}

}  // namespace onnxfold
