#pragma once

#include "passes/engine/options.h"
#include "tool/cli/flag.h"
#include "tool/cli/values.h"
#include "tool/driver/bench/bench.h"
#include "tool/driver/verify/verify.h"

/// Flags that several commands have. Each writes into the options that it is given.
namespace onnxfold::tool {

FlagGroup inputFlags(InputOptions& options);
/// The same with --dim, for the commands that write no model.
FlagGroup inputFlagsWithDim(InputOptions& options);
FlagGroup runtimeFlags(RuntimeOptions& options);
std::vector<Flag> toleranceFlags(VerifyOptions& options);
Flag minCosineFlag(std::function<void(double)> set, std::string help);
Flag generateFlag(VerifyOptions& options);
Flag strictInterfaceFlag(VerifyOptions& options);
/// --runs, --warmup, --max-time and --no-onnxruntime.
FlagGroup timingFlags(BenchOptions& options);
Flag targetFlag(Target& target, std::string help);
Flag shapeFlag(std::string name, std::string help, std::map<std::string, Shape>& shapes);
Flag slowdownFlag(std::optional<double>& percent, std::string help);

template <class Int>
Flag integerFlag(std::string name, std::string help, Int& target, int64_t lowest, int64_t highest = INT32_MAX) {
  return {std::move(name), "N", std::move(help),
          [&target, lowest, highest](const std::string& text) { target = parseInteger(text, lowest, highest); }};
}

}  // namespace onnxfold::tool
