#include "tool/driver/inspect/inspect.h"

#include <algorithm>

#include "core/infer/infer.h"
#include "io/onnx/model_info.h"
#include "io/onnx/onnx_library.h"
#include "tool/driver/optimize/flops.h"
#include "tool/driver/optimize/optimize.h"
#include "tool/driver/outline/outline.h"
#include "tool/driver/run/model_contents.h"
#include "tool/driver/run/open_model.h"

namespace onnxfold {
namespace {

std::vector<PortSummary> describePorts(const std::vector<Value*>& values) {
  std::vector<PortSummary> ports;
  ports.reserve(values.size());
  for (const Value* value : values) {
    const Facts& facts = value->declaration ? value->declaration->facts : value->facts();
    ports.push_back({value->name(), describe(facts), value->isGraphInput() && value->initializer() != nullptr});
  }
  return ports;
}

void addShapes(const std::vector<Value*>& values, std::vector<PortSummary>& ports) {
  for (size_t i = 0; i < values.size(); ++i) {
    const Facts& facts = values[i]->facts();
    if (!facts.isTensor() || !facts.shape) continue;
    auto& shape = ports[i].shape.emplace();
    for (const Dim& size : *facts.shape) shape.push_back(size.constant());
  }
}

void addOperators(Model& model, const InspectOptions& options, InspectResult& result) {
  Work work;
  try {
    inferFacts(model, &onnxSchemas());
    addShapes(model.graph->inputs(), result.inputs);
    addShapes(model.graph->outputs(), result.outputs);
    InputShapes shapes = shapesToCountAt(model, options.shapes);
    work = shapes.empty() ? countWork(model) : countWorkAt(model, shapes);
    for (const Value* input : model.graph->inputs()) {
      if (input->facts().staticShape()) shapes.erase(input->name());
    }
    result.flopsAt = describeShapes(shapes);
  } catch (const Error& error) {
    if (!options.shapes.empty()) throw;
    result.warnings.push_back(cat("shapes could not be inferred: ", error.what()));
  }
  result.flops = work.flops;
  result.uncountedNodes = work.uncountedNodes;
  for (const auto& [op, count] : result.counts.ops) result.operators.push_back({op, count, work.byOperator[op]});
  std::stable_sort(result.operators.begin(), result.operators.end(),
                   [](const OperatorSummary& a, const OperatorSummary& b) { return a.count > b.count; });
}

}  // namespace

InspectResult inspect(const ModelSource& source, InspectOptions options) {
  LoadedModel loaded = loadModel(source);
  nameOnlyInput(options.shapes, loaded);
  Model& model = loaded.model;
  const ModelInfo info = readModelInfo(model);
  InspectResult result{source.path.string(), model.irVersion, info.producerName, info.metadata};
  if (!info.producerVersion.empty()) result.producer += " " + info.producerVersion;
  for (const OpsetImport& opset : model.opsets) result.opsets.emplace_back(domainLabel(opset.domain), opset.version);
  result.inputs = describePorts(model.graph->inputs());
  result.outputs = describePorts(model.graph->outputs());
  result.counts = countModel(model, loaded.bytes);
  result.functions = model.functions.size();
  for (const Weight& weight : everyWeight(model)) {
    result.parameters += weight.tensor.size();
    result.parameterBytes += weight.tensor.byteSize();
  }
  for (const std::filesystem::path& file : loaded.dataFiles) result.dataFiles.push_back(file.string());
  result.warnings = loaded.warnings;
  namingFile(source.path, [&] {
    if (options.text) result.text = printModel(model, true);
    if (options.outline) result.graphs = {outlineOf(model)};
    addOperators(model, options, result);
  });
  return result;
}

}  // namespace onnxfold
