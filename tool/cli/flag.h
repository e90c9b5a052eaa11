#pragma once

#include <functional>
#include <string>
#include <vector>

/// Commands describe their flags as plain data. Parsing, help, completions, docs and onnxfold.toml all read it.
namespace onnxfold::tool {

struct Flag {
  enum Trait : unsigned { kRepeatable = 1, kRequired = 2, kPath = 4 };

  bool isPositional() const { return !names.starts_with('-'); }
  bool isSwitch() const { return !isPositional() && value.empty(); }
  bool has(Trait trait) const { return (traits & trait) != 0; }
  std::vector<std::string> spellings() const;
  /// The last spelling: "--output".
  std::string name() const { return spellings().back(); }
  /// "-o, --output OUT", or "MODEL..." for a positional argument.
  std::string synopsis() const;

  /// "-o,--output", or "MODEL" for a positional argument.
  std::string names;
  /// What help calls the value; empty for a switch.
  std::string value;
  std::string help;
  /// Called once per value, and with "" for a switch. Throws BadInput for a value that will not do.
  std::function<void(const std::string&)> set;
  unsigned traits = 0;
  /// For completions.
  std::vector<std::string> choices;
};

struct FlagGroup {
  std::string title;
  std::vector<Flag> flags;
};

using FlagGroups = std::vector<FlagGroup>;

/// A flag, and the values that the user gave it.
struct Given {
  const Flag* flag;
  std::vector<std::string> values;
};

/// One entry per flag, in their order. Throws BadInput for a word that fits none.
std::vector<Given> parseArguments(const FlagGroups& groups, const std::vector<std::string>& words);
/// Hands the values to their flags. Errors name the flag.
void applyValues(const Given& given);
/// `names` is as in the Flag.
std::vector<std::string> valuesGiven(const std::vector<Given>& given, const std::string& names);
/// The same values for the flags of another object of the same command.
std::vector<Given> sameValuesFor(const FlagGroups& groups, const std::vector<Given>& given);

Flag switchFlag(std::string names, std::string help, bool& target, bool whenGiven = true);
/// `choose` gets the index of the choice.
Flag choiceFlag(std::string names, std::vector<std::string> choices, std::string help,
                std::function<void(size_t)> choose);
/// Takes A,B,… and may be repeated.
Flag listFlag(std::string names, std::string help, std::vector<std::string>& target,
              std::vector<std::string> choices = {});

template <class Path>
Flag pathFlag(std::string names, std::string value, std::string help, Path& target, unsigned traits = 0) {
  return {std::move(names), std::move(value), std::move(help), [&target](const std::string& text) { target = text; },
          traits | Flag::kPath};
}

/// The choices are in the order of the enumerators.
template <class Enum>
Flag enumFlag(std::string names, std::vector<std::string> choices, std::string help, Enum& target) {
  return choiceFlag(std::move(names), std::move(choices), std::move(help),
                    [&target](size_t index) { target = static_cast<Enum>(index); });
}

}  // namespace onnxfold::tool
