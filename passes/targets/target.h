#pragma once

#include <filesystem>
#include <map>
#include <set>

#include "passes/targets/limits.h"

namespace onnxfold {

/// What rules write only for a target that prefers it. docs/targets.md explains each of these, and each fault.
enum class Form { FusedOps, ContribOps, ExplicitPads, Gathers, ImplicitBroadcasts, IntegerMoves, NonemptyInputs };
/// What some runtime gets wrong, so that rules must not write it.
enum class Fault {
  AttentionMaskedRows,
  GatherBeforeConv,
  NarrowConvGroups,
  PoolOverhang,
  PoolZeroPoint,
  RopeConstantTables
};
/// What quantizing does for a target. docs/quantizing.md explains each.
enum class Quantizing {
  Signed,
  IntegerResults,
  IntegerActivations,
  Dynamic,
  DepthwiseScales,
  PaddedDepthwise,
  BoundedPairs,
  FloatWeights,
  Timed
};

/// Where a model is to run. It is read from a profile, which is a TOML file.
struct Target {
  /// The built-in profile of this name, or else the file. Throws BadInput, with the line of a fault in the file.
  static Target named(const std::string& nameOrFile, const Strings& knownPasses = {});
  /// A built-in name has neither a dot nor a slash.
  static bool isFileName(std::string_view text) { return text.find_first_of("./") != std::string_view::npos; }
  /// The default one is the first.
  static const std::vector<Target>& builtIn();

  bool prefers(Form form) const { return forms.contains(form); }
  bool has(Fault fault) const { return faults.contains(fault); }
  bool wants(Quantizing trait) const { return quantizing.contains(trait); }

  std::string name, description;
  Limits accepts;
  std::set<Form> forms;
  std::set<Fault> faults;
  std::set<Quantizing> quantizing;
  /// Passes that the profile turns on or off.
  std::map<std::string, bool, std::less<>> passes;
  /// Empty for a built-in one.
  std::filesystem::path file;
};

}  // namespace onnxfold
