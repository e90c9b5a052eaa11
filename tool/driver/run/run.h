#pragma once

#include <filesystem>

#include "io/onnx/model_file.h"
#include "tool/driver/run/inputs.h"
#include "tool/driver/run/run_result.h"

namespace onnxfold {

enum class OutputFormat { Npy, Proto };

struct RunOptions {
  InputOptions inputs;
  RuntimeOptions runtime;
  /// Empty: nothing is written. With several samples, each gets a folder sample_N inside it.
  std::filesystem::path outputFolder;
  OutputFormat format = OutputFormat::Npy;
  /// If false, `inputs.tensors` must hold every input that has no default.
  bool generatesInputs = true;
  /// Whether the result holds the outputs themselves. Some may point into the model's bytes.
  bool returnsOutputs = false;
};

RunResult runModel(const ModelSource& source, RunOptions options);

OutputSummary summarize(const std::string& name, const Datum& datum);
/// The kind of a graph output, as its file on disk has it.
ValueKind declaredKind(const Value& output);

}  // namespace onnxfold
