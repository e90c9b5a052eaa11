#include <onnx/inliner/inliner.h>
#include <onnx/shape_inference/implementation.h>
#include <onnx/version_converter/convert.h>

#include <algorithm>
#include <unordered_map>

#include "core/base/checked.h"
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

/// ONNX's assertions read "file:line: function: Assertion `condition` failed: cause". The cause may be missing.
std::string causeOf(std::string_view message) {
  constexpr std::string_view kMark = " failed: ";
  const size_t mark = message.find(kMark);
  if (mark == std::string_view::npos && message.ends_with(" failed.")) return "one of its assertions failed";
  return printable(message.substr(mark == std::string_view::npos ? 0 : mark + kMark.size(), 300));
}

bool isSoftmaxKin(std::string_view type) { return type == "Softmax" || type == "LogSoftmax" || type == "Hardmax"; }

/// From this opset on, those work along one axis. Before it they cover all axes from that one on.
constexpr int kOneAxisOpset = 13;

/// Whether the converter must leave an operator as it is. On the way down it removes any Flatten before a Softmax and
/// any Reshape after it, and it has no way from ONNX Runtime's operators to the standard ones that took their place.
bool bypassesConverter(std::string_view type, int from, int to) {
  if (isSoftmaxKin(type)) return from >= kOneAxisOpset && to < kOneAxisOpset;
  if (type != "LayerNormalization" && type != "ThresholdedRelu") return false;
  return from < std::min(to, firstOpset(findOp("", type)));
}

void forEachNode(onnx::GraphProto& graph, const std::function<void(onnx::NodeProto&)>& visit) {
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    visit(node);
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) forEachNode(*attribute.mutable_g(), visit);
    }
  }
}

std::string convertedBytes(onnx::ModelProto& model, int from, int to) {
  // The converter passes over other domains.
  constexpr std::string_view kAside = "onnxfold.aside";
  // The converter does not look into functions.
  if (model.functions_size() > 0) onnx::inliner::InlineLocalFunctions(model, /*convert_version=*/true);
  onnx::shape_inference::InferShapes(model);
  model.add_opset_import()->set_domain(kAside);
  forEachNode(*model.mutable_graph(), [&](onnx::NodeProto& node) {
    if (node.domain().empty() && bypassesConverter(node.op_type(), from, to)) node.set_domain(kAside);
  });
  onnx::ModelProto converted = onnx::version_conversion::ConvertVersion(model, to);
  forEachNode(*converted.mutable_graph(), [&](onnx::NodeProto& node) {
    if (node.domain() == kAside) node.clear_domain();
  });
  auto& imports = *converted.mutable_opset_import();
  imports.erase(
      std::find_if(imports.begin(), imports.end(), [&](const auto& each) { return each.domain() == kAside; }));
  return converted.SerializeAsString();
}

Model convertedByOnnx(Model model, int opset) {
  std::vector<Tensor> weights;
  onnx::ModelProto proto;
  exportModel(model, proto, {.weights = &weights, .keepSparse = false});
  try {
    const auto convert = [&] { return convertedBytes(proto, model.opset(), opset); };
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

/// Gives each Softmax and its kin the axis that it had, which must mean the same in the older opset.
void keepSoftmaxAxes(Model& converted) {
  const std::vector<Node*> nodes = allNodes(*converted.graph);
  Model inferred = converted.clone();
  for (Node* node : allNodes(*inferred.graph)) {
    if (isSoftmaxKin(node->type()) && !node->attributes().has("axis")) node->attributes().setInt("axis", -1);
  }
  inferFacts(inferred, &onnxSchemas());
  const std::vector<Node*> counterparts = allNodes(*inferred.graph);
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (nodes[i]->is(Op::Unknown) || !isSoftmaxKin(nodes[i]->type())) continue;
    int64_t axis = counterparts[i]->attributes().getInt("axis");
    // Negative axes came with opset 11.
    bool isLast = axis == -1 && converted.opset() >= 11;
    if (const std::optional<Dims>& shape = counterparts[i]->input(0).shape()) {
      axis = normalizeAxis(axis, std::ssize(*shape));
      isLast = std::all_of(shape->begin() + axis + 1, shape->end(), [](const Dim& size) { return size == 1; });
    }
    if (!isLast) {
      unsupported(nodes[i]->describe(), " cannot be converted to opset ", converted.opset(), ": it works along axis ",
                  axis, " alone, but below opset ", kOneAxisOpset,
                  " it would also cover any axes after that one; convert to opset ", kOneAxisOpset, " or later");
    }
    nodes[i]->attributes().setInt("axis", axis);
  }
}

/// On the way up a Softmax is put between a Flatten and a Reshape, which would take an empty axis for one to copy.
void keepEmptyAxes(const Graph& graph) {
  for (Node* node : allNodes(graph)) {
    const Node* shape = node->is(Op::Reshape) && node->hasInput(1) ? node->input(1).producerIf(Op::Shape) : nullptr;
    const Node* softmax = shape != nullptr ? node->input(0).producer() : nullptr;
    const Node* flatten =
        softmax != nullptr && isSoftmaxKin(softmax->type()) ? softmax->input(0).producerIf(Op::Flatten) : nullptr;
    if (flatten != nullptr && &flatten->input(0) == &shape->input(0)) node->attributes().setInt("allowzero", 1);
  }
}

void requireConvertibleFunctions(const Model& model) {
  for (const Function& function : model.functions) {
    for (const Node* node : allNodes(*function.body)) {
      // The inliner would convert it to the model's opset.
      if (!node->is(Op::Unknown) && isSoftmaxKin(node->type()) && node->opset() >= kOneAxisOpset &&
          model.opset() < kOneAxisOpset)
        unsupported("function ", quote(function.name), " cannot be converted: its ", node->type(), " of opset ",
                    node->opset(), " means something else in the model's opset ", model.opset());
    }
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
  requireConvertibleFunctions(original);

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
  if (from >= kOneAxisOpset && opset < kOneAxisOpset) keepSoftmaxAxes(converted);
  if (from < kOneAxisOpset && opset >= 14) keepEmptyAxes(*converted.graph);

  const std::vector<OnnxFinding> findings = checkWithOnnx(converted, false);
  if (!findings.empty() && checkWithOnnx(model, false).empty()) {
    unsupported("ONNX's conversion from opset ", from, " to ", opset, " gives an invalid model: ", findings[0].message);
  }
  return converted;
}

}  // namespace onnxfold
