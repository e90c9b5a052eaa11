#include <CLI/CLI.hpp>

#include "core/base/error.h"
#include "tool/cli/flag.h"

/// The only file that includes CLI11, which is slow to compile.
namespace onnxfold::tool {
namespace {

CLI::Option* declare(CLI::App& app, const Flag& flag) {
  if (flag.isSwitch()) return app.add_flag(flag.names)->disable_flag_override();
  CLI::Option* option = app.add_option(flag.names)->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  if (flag.isPositional() && flag.has(Flag::kRepeatable)) return option->expected(1, -1)->allow_extra_args();
  return option;
}

[[noreturn]] void refuse(const std::string& word, const FlagGroups& groups) {
  std::vector<std::string> names;
  for (const FlagGroup& group : groups) {
    for (const Flag& flag : group.flags) {
      if (!flag.isPositional()) names.push_back(flag.name());
    }
  }
  if (word.starts_with('-'))
    badInput("there is no flag ", quote(word), didYouMean(word.substr(0, word.find('=')), names));
  const bool hasOutput = std::find(names.begin(), names.end(), "--output") != names.end();
  badInput(quote(word), " is one argument too many", hasOutput ? "; the file to write goes after -o" : "");
}

}  // namespace

std::vector<Given> parseArguments(const FlagGroups& groups, const std::vector<std::string>& words) {
  CLI::App app;
  app.set_help_flag();
  app.allow_extras();
  std::vector<std::pair<const Flag*, const CLI::Option*>> options;
  for (const FlagGroup& group : groups) {
    for (const Flag& flag : group.flags) options.emplace_back(&flag, declare(app, flag));
  }
  try {
    app.parse(std::vector<std::string>(words.rbegin(), words.rend()));
  } catch (const CLI::ArgumentMismatch& error) {
    // CLI11 starts this message with the flag, whose value is missing, or with a switch's bare name.
    const std::string_view message = error.what(), name = message.substr(0, message.find_first_of(": "));
    badInput(name.starts_with('-') ? cat(printable(name), " needs a value")
                                   : cat("--", printable(name), " takes no value"));
  } catch (const CLI::ParseError& error) {
    badInput(printable(error.what()));
  }
  for (const std::string& word : app.remaining()) {
    if (word != "--") refuse(word, groups);
  }

  std::vector<Given> given;
  for (const auto& [flag, option] : options) {
    std::vector<std::string> values = option->results();
    if (flag->isSwitch()) values.assign(values.size(), "");
    // As is usual, the last one wins, so that a script's defaults can be overridden.
    if (!flag->has(Flag::kRepeatable) && values.size() > 1) values.erase(values.begin(), values.end() - 1);
    given.push_back({flag, std::move(values)});
  }
  return given;
}

}  // namespace onnxfold::tool
