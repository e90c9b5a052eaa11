#include "tool/cli/flag.h"

#include <algorithm>

#include "core/base/error.h"
#include "tool/cli/values.h"

namespace onnxfold::tool {

std::vector<std::string> Flag::spellings() const { return split(names, ','); }

std::string Flag::synopsis() const {
  if (isPositional()) return has(kRepeatable) ? names + "..." : names;
  return cat(join(spellings(), ", "), value.empty() ? "" : " ", value);
}

void applyValues(const Given& given) {
  const Flag& flag = *given.flag;
  require(!given.values.empty() || !flag.has(Flag::kRequired), flag.name(), " is missing");
  for (const std::string& value : given.values) {
    try {
      require(!value.empty() || flag.isSwitch(), "it is empty");
      flag.set(value);
    } catch (const Error& error) {
      badInput(flag.name(), ": ", error.what());
    }
  }
}

std::vector<std::string> valuesGiven(const std::vector<Given>& given, const std::string& names) {
  const auto found = std::ranges::find_if(given, [&](const Given& each) { return each.flag->names == names; });
  return found == given.end() ? std::vector<std::string>() : found->values;
}

std::vector<Given> sameValuesFor(const FlagGroups& groups, const std::vector<Given>& given) {
  std::vector<Given> same;
  for (const FlagGroup& group : groups) {
    for (const Flag& flag : group.flags) same.push_back({&flag, valuesGiven(given, flag.names)});
  }
  return same;
}

Flag switchFlag(std::string names, std::string help, bool& target, bool whenGiven) {
  return {std::move(names), "", std::move(help), [&target, whenGiven](const std::string&) { target = whenGiven; }};
}

Flag choiceFlag(std::string names, std::vector<std::string> choices, std::string help,
                std::function<void(size_t)> choose) {
  auto set = [choices, choose = std::move(choose)](const std::string& text) {
    const auto found = std::find(choices.begin(), choices.end(), text);
    require(found != choices.end(), quote(text), " is none of ", join(choices, ", "), didYouMean(text, choices));
    choose(found - choices.begin());
  };
  std::string value = join(choices, "|");
  return {std::move(names), std::move(value), std::move(help), std::move(set), 0, std::move(choices)};
}

Flag listFlag(std::string names, std::string help, std::vector<std::string>& target, std::vector<std::string> choices) {
  auto set = [&target](const std::string& text) {
    for (std::string& item : parseList(text)) target.push_back(std::move(item));
  };
  return {std::move(names), "A,B", std::move(help), std::move(set), Flag::kRepeatable, std::move(choices)};
}

}  // namespace onnxfold::tool
