#pragma once

#include <filesystem>

#include "passes/engine/options.h"
#include "tool/cli/flag.h"
#include "tool/cli/values.h"
#include "tool/driver/bench/bench.h"
#include "tool/driver/run/open_model.h"
#include "tool/driver/verify/verify.h"

/// Flags that several commands have. Each writes into the options that it is given.
namespace onnxfold::tool {

FlagGroup inputFlags(InputOptions& options);
FlagGroup runtimeFlags(RuntimeOptions& options);
std::vector<Flag> toleranceFlags(VerifyOptions& options);
/// --runs, --warmup, --max-time and --no-onnxruntime.
Flag generateFlag(VerifyOptions& options);
Flag strictInterfaceFlag(VerifyOptions& options);
FlagGroup timingFlags(BenchOptions& options);
Flag targetFlag(Target& target, std::string help);
Flag shapeFlag(std::string name, std::string help, std::map<std::string, Shape>& shapes);
Flag slowdownFlag(std::optional<double>& percent, std::string help);

template <class Int>
Flag integerFlag(std::string name, std::string help, Int& target, int64_t lowest, int64_t highest = INT32_MAX) {
  return {std::move(name), "N", std::move(help),
          [&target, lowest, highest](const std::string& text) { target = parseInteger(text, lowest, highest); }};
}

/// Gives a shape or a range that was typed without a name to the model's only input.
template <class Entry>
void nameUnnamed(std::map<std::string, Entry>& byInput, const std::filesystem::path& model) {
  if (auto entry = byInput.extract("")) byInput[onlyInput(loadModel(model))] = std::move(entry.mapped());
}

/// Names what was typed without an input's name, and seeds the runtime as the inputs are seeded.
void completeOptions(InputOptions& inputs, RuntimeOptions& runtime, const std::filesystem::path& model);

}  // namespace onnxfold::tool
