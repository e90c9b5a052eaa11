#include "tool/driver/run/run.h"

#include <algorithm>
#include <cmath>

#include "core/infer/infer.h"
#include "io/data/data_file.h"
#include "io/onnx/onnx_library.h"
#include "io/onnx/overwrite_guard.h"
#include "tool/driver/run/open_model.h"
#include "tool/driver/run/scan_elements.h"

namespace onnxfold {
namespace {

void addValues(const Tensor& tensor, OutputSummary& summary) {
  OutputSummary::Values values{INFINITY, 0, -INFINITY};
  scanElements(tensor, [&](int64_t, std::span<const double> piece) {
    for (const double value : piece) {
      if (!std::isfinite(value)) {
        ++summary.nonFinite;
        continue;
      }
      values.min = std::min(values.min, value);
      values.max = std::max(values.max, value);
      values.mean += value;
    }
  });
  const int64_t finite = tensor.size() - summary.nonFinite;
  if (finite == 0) return;
  values.mean /= static_cast<double>(finite);
  summary.values = values;
}

bool fitsNpy(const Datum& datum) {
  // The types after bfloat16 are the small floats and integers, none of which NumPy has.
  return datum.isTensor() && datum.tensor.type() < ElementType::BFloat16;
}

void writeOutputs(const LoadedModel& loaded, const std::vector<Datum>& data, const std::filesystem::path& folder,
                  OutputFormat format, std::vector<OutputSummary>& summaries) {
  const bool npy = format == OutputFormat::Npy;
  const auto fileOf = [&](size_t index) { return folder / cat("output_", index, npy ? ".npy" : ".pb"); };
  for (size_t i = 0; i < summaries.size(); ++i) {
    requireSafeToWrite(fileOf(i), FileContents::Other, {{loaded.file(), loaded.dataFiles}});
    if (npy && !fitsNpy(data[i])) {
      unsupported("a .npy file cannot hold the output ", quote(summaries[i].name), " (", summaries[i].type,
                  "); use --output-format pb");
    }
  }
  std::error_code failure;
  std::filesystem::create_directories(folder, failure);
  namingFile(folder, [&] { require(!failure, "cannot make the folder: ", failure.message()); });
  for (size_t i = 0; i < summaries.size(); ++i) {
    const std::filesystem::path file = fileOf(i);
    if (npy) {
      writeNpy(file, data[i].tensor);
    } else {
      writeProto(file, data[i], declaredKind(*loaded.model.graph->outputs()[i]), summaries[i].name);
    }
    summaries[i].file = file.string();
  }
}

void requireAllGiven(const Graph& graph, const InputOptions& inputs) {
  for (const Value* input : graph.inputs()) {
    require(input->initializer() != nullptr || inputs.tensors.contains(input->name()), "the input ",
            quote(input->name()), " is not given");
  }
}

RunResult runLoaded(const LoadedModel& loaded, const RunOptions& options) {
  const Graph& graph = *loaded.model.graph;
  const Samples samples = makeSamples(loaded.model, options.inputs);
  if (!options.generatesInputs) requireAllGiven(graph, options.inputs);
  RuntimeOptions runtime = options.runtime;
  runtime.seed = options.inputs.seed;
  runtime.shortLived = true;
  const std::unique_ptr<Runner> runner = openRunner(loaded, runtime);

  RunResult result;
  for (const auto& load : samples) {
    const Sample sample = load();
    const Stopwatch watch;
    std::vector<Datum> data = runner->run(sample.feed);
    SampleOutputs outputs{sample.label, {}, watch.ms()};
    for (size_t i = 0; i < graph.outputs().size(); ++i) {
      outputs.outputs.push_back(summarize(graph.outputs()[i]->name(), data.at(i)));
    }
    if (std::filesystem::path folder = options.outputFolder; !folder.empty()) {
      if (samples.size() > 1) folder /= cat("sample_", result.samples.size());
      writeOutputs(loaded, data, folder, options.format, outputs.outputs);
    }
    if (options.returnsOutputs) outputs.data = std::move(data);
    result.samples.push_back(std::move(outputs));
  }
  result.model = loaded.path.string();
  result.backend = backendLabel(runtime.backend);
  result.device = runner->device();
  result.threads = runner->threads();
  result.fallbacks = runner->fallbacks();
  result.warnings = loaded.warnings;
  return result;
}

}  // namespace

OutputSummary summarize(const std::string& name, const Datum& datum) {
  OutputSummary summary;
  summary.name = name;
  if (datum.isMap()) {
    const Tensor& values = datum.values();
    summary.type = cat(values.rank() > 1 ? cat("sequence of ", values.dim(0), ", each a ") : "", "map of ",
                       values.dim(-1), " keys");
    if (isRealType(values.type())) addValues(values, summary);
    return summary;
  }
  if (!datum.isTensor()) {
    summary.type = datum.isNone() ? "none" : cat("sequence of ", datum.items.size());
    return summary;
  }
  summary.type = describe(datum.tensor);
  if (isRealType(datum.tensor.type())) addValues(datum.tensor, summary);
  return summary;
}

ValueKind declaredKind(const Value& output) {
  const bool declared = output.declaration && output.declaration->facts.kind != ValueKind::Tensor;
  return declared ? output.declaration->facts.kind : output.facts().kind;
}

RunResult runModel(const ModelSource& source, RunOptions options) {
  LoadedModel loaded = loadModel(source);
  nameOnlyInput(options.inputs, loaded);
  return namingFile(source.path, [&] {
    inferFacts(loaded.model, &onnxSchemas());
    return runLoaded(loaded, options);
  });
}

}  // namespace onnxfold
