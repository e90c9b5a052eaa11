#pragma once

#include <memory>
#include <string>
#include <vector>

#include "tool/cli/console.h"
#include "tool/cli/flag.h"

namespace onnxfold::tool {

enum ExitStatus { kDone = 0, kCheckFailed = 1, kBadInput = 2, kUnsupported = 3 };

class Command {
 public:
  virtual ~Command() = default;
  /// The first group holds the positional arguments. The flags write into this object.
  virtual FlagGroups flags() = 0;
  /// May set flags that the command line left out.
  virtual void applyDefaults(const std::vector<Given>& /*given*/, Console& /*console*/) {}
  /// Asked once the flags are set; see allocator.h.
  virtual bool opensOpenCl() const { return false; }
  virtual ExitStatus run(Console& console) = 0;
};

struct CommandInfo {
  std::string name, usage, summary;
  /// Whole command lines. A test runs them.
  std::vector<std::string> examples;
  std::unique_ptr<Command> (*make)();
  bool isHidden = false;
};

template <class Concrete>
std::unique_ptr<Command> makeCommand() {
  return std::make_unique<Concrete>();
}

CommandInfo optimizeCommand();
CommandInfo quantizeCommand();
CommandInfo verifyCommand();
CommandInfo runCommand();
CommandInfo benchCommand();
CommandInfo checkCommand();
CommandInfo inspectCommand();
CommandInfo diffCommand();
CommandInfo passesCommand();
CommandInfo devicesCommand();
CommandInfo exampleCommand();
CommandInfo completionsCommand();
CommandInfo manualCommand();

/// In the order of the help.
const std::vector<CommandInfo>& allCommands();

}  // namespace onnxfold::tool
