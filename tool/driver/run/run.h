#pragma once

#include <filesystem>

#include "tool/driver/run/inputs.h"
#include "tool/driver/run/run_result.h"

namespace onnxfold {

enum class OutputFormat { Npy, Proto };

struct RunOptions {
  std::filesystem::path model;
  InputOptions inputs;
  RuntimeOptions runtime;
  /// Empty: nothing is written. With several samples, each gets a folder sample_N inside it.
  std::filesystem::path outputFolder;
  OutputFormat format = OutputFormat::Npy;
};

RunResult runModel(const RunOptions& options);

OutputSummary summarize(const std::string& name, const Datum& datum);
/// The kind of a graph output, as its file on disk has it.
ValueKind declaredKind(const Value& output);

}  // namespace onnxfold
