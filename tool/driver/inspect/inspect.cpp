#include "tool/driver/inspect/inspect.h"

#include <algorithm>

#include "core/infer/infer.h"
#include "core/ops/op_info.h"
#include "io/onnx/model_info.h"
#include "io/onnx/onnx_library.h"
#include "tool/driver/optimize/optimize.h"
#include "tool/driver/run/generate.h"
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

bool isDynamic(const Value* input) { return input->facts().isTensor() && !input->facts().staticShape(); }

/// Pins the dynamic inputs to the shapes that a run would use, and says which those are.
std::string pinInputs(Model& model, const std::map<std::string, Shape>& shapes) {
  const std::vector<Value*>& inputs = model.graph->inputs();
  if (shapes.empty() && std::none_of(inputs.begin(), inputs.end(), isDynamic)) return "";
  InputOptions options;
  options.shapes = shapes;
  const std::map<std::string, Shape> chosen = SampleGenerator(model, options).chooseShapes();
  SurgeryOptions surgery;
  std::vector<std::string> pinned;
  for (const Value* input : inputs) {
    const auto found = chosen.find(input->name());
    if (!isDynamic(input) || found == chosen.end()) continue;
    pinned.push_back(cat(input->name(), '=', surgery.inputShapes[input->name()] = found->second));
  }
  applySurgery(model, surgery, &onnxSchemas());
  inferFacts(model, &onnxSchemas());
  return join(pinned, ", ");
}

/// By operator, as ModelCounts names them.
std::map<std::string, double> countWork(const Model& model, InspectResult& result) {
  std::map<std::string, double> flops;
  for (const Node* node : model.graph->nodes()) {
    if (node->is(Op::Constant) || node->outputCount() == 0) continue;
    if (node->is(Op::Unknown) || node->hasSubgraphs() || !node->output().facts().staticShape()) {
      ++result.uncountedNodes;
    } else if (!hasTrait(*node, kReshaping) && !hasTrait(*node, kMovesData) && !node->output().facts().elements) {
      const double work = countFlops(*node);
      flops[std::string(node->type())] += work;
      result.flops += work;
    }
  }
  return flops;
}

void addOperators(Model& model, const InspectOptions& options, InspectResult& result) {
  try {
    inferFacts(model, &onnxSchemas());
    result.flopsAt = pinInputs(model, options.shapes);
  } catch (const Error& error) {
    if (!options.shapes.empty()) throw;
    result.warnings.push_back(cat("shapes could not be inferred: ", error.what()));
  }
  std::map<std::string, double> flops = countWork(model, result);
  for (const auto& [op, count] : result.counts.ops) result.operators.push_back({op, count, flops[op]});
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
    addOperators(model, options, result);
  });
  return result;
}

}  // namespace onnxfold
