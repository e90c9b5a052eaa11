#include <onnx/inliner/inliner.h>
#include <onnx/version_converter/convert.h>

#include <algorithm>
#include <unordered_map>

#include "core/base/error.h"
#include "core/infer/infer.h"
#include "core/ir/names.h"
#include "core/ir/versions.h"
#include "io/onnx/confined.h"
#include "io/onnx/onnx_library.h"
#include "io/onnx/proto.h"

namespace onnxfold {
namespace {

int64_t lowestIrVersion(int opset) { return opset < 9 ? 3 : irVersionFor(opset); }

/// ONNX's assertions read "file:line: function: Assertion `condition` failed: cause".
std::string causeOf(std::string_view message) {
  constexpr std::string_view kMark = " failed: ";
  const size_t mark = message.find(kMark);
  return printable(message.substr(mark == std::string_view::npos ? 0 : mark + kMark.size(), 300));
}

std::string convertedBytes(onnx::ModelProto& model, int opset) {
  // The converter does not look into functions.
  if (model.functions_size() > 0) onnx::inliner::InlineLocalFunctions(model, /*convert_version=*/true);
  return onnx::version_conversion::ConvertVersion(model, opset).SerializeAsString();
}

Model convertedByOnnx(Model model, int opset) {
  std::vector<Tensor> weights;
  onnx::ModelProto proto;
  exportModel(model, proto, {.weights = &weights, .keepSparse = false});
  try {
    const auto convert = [&] { return convertedBytes(proto, opset); };
    const std::string bytes = runConfined("its converter", model, proto.ByteSizeLong(), convert);
    proto.Clear();
    parseMessage(bytes, proto);
    std::vector<std::string> warnings;
    return importModel(proto, stubReader(weights), warnings);
  } catch (const std::exception& error) {
    unsupported("ONNX cannot convert the model from opset ", model.opset(), " to ", opset, ": ", causeOf(error.what()));
  }
}

std::vector<Value*> valuesOf(Graph& root) {
  std::vector<Value*> values;
  for (const Graph* graph : allGraphs(root)) {
    values.insert(values.end(), graph->inputs().begin(), graph->inputs().end());
    for (Value* initializer : graph->initializers()) values.push_back(initializer);
    for (Node* node : graph->nodes()) {
      for (size_t i = 0; i < node->outputCount(); ++i) values.push_back(&node->output(i));
    }
  }
  return values;
}

/// The converter picks its rewrites by the declared shapes, which may be stale, so it is told what is proved. With
/// `keepsHints` it also gets the declarations that nothing speaks against. A body's signature always does.
Model withProvedShapes(const Model& model, bool keepsHints) {
  Model proved = model.clone();
  inferFacts(proved, &onnxSchemas());
  for (Value* value : valuesOf(*proved.graph)) {
    const bool isOfBody = value->graph() != proved.graph.get() && (value->isGraphInput() || value->isGraphOutput());
    const bool isKnown = value->type() != ElementType::Undefined && value->facts().kind != ValueKind::Other;
    if (const Declaration* declared = value->declaration.get()) {
      const bool isPlausible = !isKnown || !contradict(declared->facts, value->facts());
      if (declared->facts.kind == ValueKind::Other || ((keepsHints || isOfBody) && isPlausible)) continue;
    }
    value->declaration = isKnown ? std::make_shared<Declaration>(Declaration{value->facts(), {}}) : nullptr;
  }
  for (const Function& function : proved.functions) {
    for (Value* value : valuesOf(*function.body)) {
      if (value->graph() == function.body.get()) value->declaration = nullptr;
    }
  }
  return proved;
}

/// The converter drops doc strings and metadata, and writes the shapes that it inferred over the declared ones.
void restoreWhatWasDropped(Model& original, Model& converted) {
  converted.opaque = original.opaque;
  converted.graph->opaque = original.graph->opaque;
  // Null for a name that several subgraphs use.
  std::unordered_map<std::string_view, const Value*> originals;
  for (const Value* value : valuesOf(*original.graph)) {
    const auto [place, isNew] = originals.emplace(value->name(), value);
    if (!isNew && place->second != value) place->second = nullptr;
  }
  for (Value* value : valuesOf(*converted.graph)) {
    const auto found = originals.find(value->name());
    if (found == originals.end() || found->second == nullptr) {
      if (!value->isGraphInput() && !value->isGraphOutput()) value->declaration = nullptr;
      continue;
    }
    const Value& old = *found->second;
    value->declaration = old.declaration;
    if (value->initializer() != nullptr && old.initializer() != nullptr) value->opaque = old.opaque;
    if (value->producer() != nullptr && old.producer() != nullptr) value->producer()->opaque = old.producer()->opaque;
  }
}

/// Opset 10 rounds up along an axis that shrinks, and down along one that grows. Later opsets have one mode for all.
std::string_view oldRounding(const Node& resize) {
  const Tensor* scales = resize.constantInput(2);
  if (scales == nullptr)
    unsupported(resize.describe(), " of opset 10 cannot be converted: its scales are not constant");
  bool shrinks = false, grows = false;
  for (const double scale : scales->toDoubles()) {
    shrinks |= scale < 1;
    grows |= scale > 1;
  }
  if (shrinks && grows) unsupported(resize.describe(), " of opset 10 cannot be converted: it both shrinks and grows");
  return shrinks ? "ceil" : "floor";
}

/// Before opset 11 a Resize worked as these attributes say, but the converter leaves the new defaults.
void keepOldResizing(const Graph& graph, int from) {
  for (Node* node : allNodes(graph)) {
    if (!node->is(Op::Resize)) continue;
    Attributes& attributes = node->attributes();
    attributes.setString("coordinate_transformation_mode", "asymmetric");
    if (attributes.getString("mode", "nearest") != "nearest") continue;
    attributes.setString("nearest_mode", from == 10 ? oldRounding(*node) : "floor");
  }
}

}  // namespace

Model convertOpset(const Model& model, int opset) {
  Model original = model.clone();
  const int from = model.opset();
  if (opset < 1 || opset > kNewestOpset || from > kNewestOpset) {
    unsupported("cannot convert from opset ", from, " to ", opset, ": the known opsets are 1 to ", kNewestOpset);
  }
  if (from == opset || from == 0) return original;
  for (const Node* node : allNodes(*original.graph)) {
    // The converter drops or adds the axis in the declarations alone.
    if (node->is(Op::Scan) && (from < 9) != (opset < 9))
      unsupported(node->describe(), " cannot be converted: only in opset 8 does it have a batch axis");
  }

  original.irVersion = std::max(original.irVersion, lowestIrVersion(opset));
  // Declarations find their way back by name, so the names must be final.
  makeNamesUnique(*original.graph);
  Model converted;
  try {
    converted = convertedByOnnx(withProvedShapes(original, false), opset);
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::Unsupported) throw;
    // Some conversions, such as that of opset 6's broadcasting, refuse a value whose shape is not given.
    converted = convertedByOnnx(withProvedShapes(original, true), opset);
  }
  converted.irVersion = original.irVersion;
  restoreWhatWasDropped(original, converted);
  if (from < 11 && opset >= 11) keepOldResizing(*converted.graph, from);

  const std::vector<OnnxFinding> findings = checkWithOnnx(converted, false);
  if (!findings.empty() && checkWithOnnx(model, false).empty()) {
    unsupported("ONNX's conversion from opset ", from, " to ", opset, " gives an invalid model: ", findings[0].message);
  }
  return converted;
}

}  // namespace onnxfold
