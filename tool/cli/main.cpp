#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <new>

#include "core/base/error.h"
#include "core/base/machine.h"
#include "tool/cli/allocator.h"
#include "tool/cli/command.h"
#include "tool/cli/help.h"
#include "tool/cli/signals.h"
#include "version.h"

namespace onnxfold::tool {

const std::vector<CommandInfo>& allCommands() {
  static const std::vector<CommandInfo> commands = {
      optimizeCommand(), quantizeCommand(),    verifyCommand(), runCommand(),    benchCommand(),
      checkCommand(),    inspectCommand(),     diffCommand(),   passesCommand(), devicesCommand(),
      exampleCommand(),  completionsCommand(), manualCommand()};
  return commands;
}

namespace {

using Words = std::vector<std::string>;

bool hasFlag(const Words& words, std::string_view flag) {
  const auto end = std::find(words.begin(), words.end(), "--");
  return std::find(words.begin(), end, flag) != end;
}

const CommandInfo& findCommand(const std::string& name) {
  Words names;
  for (const CommandInfo& info : allCommands()) {
    if (info.name == name) return info;
    if (!info.isHidden) names.push_back(info.name);
  }
  std::string hint = didYouMean(name, names);
  if (name.ends_with(".onnx")) hint = cat("; did you mean 'onnxfold optimize ", printable(name), " -o OUT'?");
  badInput("there is no command ", quote(name), hint.empty() ? "; see 'onnxfold --help'" : hint);
}

/// Takes out the first word that is no flag. Empty if there is none.
std::string takeName(Words& words) {
  const auto found =
      std::find_if(words.begin(), words.end(), [](const std::string& word) { return !word.starts_with('-'); });
  if (found == words.end()) return "";
  std::string name = std::move(*found);
  words.erase(found);
  return name;
}

ExitStatus execute(const CommandInfo& info, const Words& words, Console& console) {
  const std::unique_ptr<Command> command = info.make();
  FlagGroups groups = command->flags();
  groups.push_back(console.flags());
  try {
    std::vector<Given> given = parseArguments(groups, words);
    // The last group's flags, such as -q, come first, since they bear on what the others print.
    const auto general = given.end() - static_cast<ptrdiff_t>(groups.back().flags.size());
    std::for_each(general, given.end(), applyValues);
    given.erase(general, given.end());
    command->applyDefaults(given, console);
    std::for_each(given.begin(), given.end(), applyValues);
  } catch (const Error& error) {
    badInput(error.what(), " (see 'onnxfold ", info.name, " --help')");
  }
  chosenMemoryLimit();  // A wrong setting is refused now, not at the first large tensor.
  usesMimalloc = !command->opensOpenCl();
  return command->run(console);
}

ExitStatus dispatch(Words words, Console& console) {
  // Known before parsing, so that a wrong call too gets its JSON.
  if (hasFlag(words, "--json")) console.useJson();
  bool wantsHelp = hasFlag(words, "--help") || hasFlag(words, "-h");
  std::string name = takeName(words);
  if (name == "help") {
    wantsHelp = true;
    name = takeName(words);
  }
  if (hasFlag(words, "--version")) {
    console.print(cat("onnxfold ", kVersion, "\n"));
  } else if (wantsHelp) {
    console.print(name.empty() ? overview(console.style()) : commandHelp(findCommand(name), console.style()));
  } else if (!name.empty()) {
    return execute(findCommand(name), words, console);
  } else {
    console.printAside(overview({}) + "\n");
    badInput("a command is missing");
  }
  return kDone;
}

int runTool(const Words& words) {
  Console console;
  try {
    return dispatch(words, console);
  } catch (const Error& error) {
    return console.fail(error.what(), error.kind() == Error::Kind::BadInput ? kBadInput : kUnsupported);
  } catch (const std::bad_alloc&) {
    return console.fail("out of memory", kUnsupported);
  } catch (const std::length_error&) {
    return console.fail("out of memory: a size is beyond what can be allocated", kUnsupported);
  } catch (const std::filesystem::filesystem_error& error) {
    return console.fail(cat(error.path1().string(), ": ", error.code().message()), kBadInput);
  } catch (const std::system_error& error) {
    return console.fail(cat("the system refused a resource, such as a thread: ", error.what()), kUnsupported);
  } catch (const std::exception& error) {
    return console.fail(cat("internal error, which is a bug in onnxfold: ", error.what()), kUnsupported);
  }
}

}  // namespace
}  // namespace onnxfold::tool

int main(int argc, char** argv) {
  onnxfold::tool::installSignalHandlers();
  const int status = onnxfold::tool::runTool({argv + 1, argv + argc});
#if defined(__SANITIZE_ADDRESS__)
  return status;
#else
  // All output is flushed. Tearing down ONNX's schemas and the drivers would only take time.
  std::_Exit(status);
#endif
}
