#pragma once

#include <string>

#include "tool/cli/command.h"

namespace onnxfold::tool {

std::string overview(report::TerminalStyle style);
std::string commandHelp(const CommandInfo& info, report::TerminalStyle style);
/// The flag's help, and whether it may be repeated.
std::string flagHelp(const Flag& flag);

}  // namespace onnxfold::tool
