#include <onnx/checker.h>
#include <onnx/shape_inference/implementation.h>

#include <algorithm>

#include "core/base/text.h"
#include "io/onnx/confined.h"
#include "io/onnx/onnx_library.h"
#include "io/onnx/proto.h"
#include "io/onnx/registry.h"

namespace onnxfold {
namespace {

/// Without the context that ONNX appends, which may be a dump of the node.
std::string firstLine(std::string_view message) {
  return printable(message.substr(0, message.find('\n')).substr(0, 500));
}

/// ONNX would compute with the -1 that some exporters write for an unknown size.
void forgetNegativeSizes(onnx::TypeProto& type) {
  if (type.has_sequence_type()) forgetNegativeSizes(*type.mutable_sequence_type()->mutable_elem_type());
  if (type.has_optional_type()) forgetNegativeSizes(*type.mutable_optional_type()->mutable_elem_type());
  if (!type.tensor_type().has_shape()) return;
  for (auto& dim : *type.mutable_tensor_type()->mutable_shape()->mutable_dim()) {
    if (dim.dim_value() < 0) dim.clear_dim_value();
  }
}

void prepareForOnnx(onnx::GraphProto& graph) {
  for (auto* values : {graph.mutable_input(), graph.mutable_output(), graph.mutable_value_info()}) {
    for (onnx::ValueInfoProto& value : *values) {
      if (value.has_type()) forgetNegativeSizes(*value.mutable_type());
    }
  }
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    // ONNX names only nodes that have a name.
    if (node.name().empty() && node.output_size() > 0) node.set_name(node.output(0));
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) prepareForOnnx(*attribute.mutable_g());
    }
  }
}

/// ONNX's checker stops at the first fault, so each node is shown to it alone.
void checkNodes(const onnx::ModelProto& model, std::vector<OnnxFinding>& findings) {
  onnx::checker::CheckerContext context;
  context.set_ir_version(static_cast<int>(model.ir_version()));
  std::unordered_map<std::string, int> opsets = {{"", 1}};
  for (const auto& opset : model.opset_import()) opsets[opset.domain()] = static_cast<int>(opset.version());
  context.set_opset_imports(std::move(opsets));
  onnx::checker::LexicalScopeContext scope;
  for (const auto& input : model.graph().input()) scope.add(input.name());
  for (const auto& initializer : model.graph().initializer()) scope.add(initializer.name());
  for (const onnx::NodeProto& node : model.graph().node()) {
    try {
      onnx::checker::check_node(node, context, scope);
    } catch (const std::exception& error) {
      findings.push_back({node.name(), firstLine(error.what())});
    }
    for (const std::string& output : node.output()) scope.add(output);
  }
}

/// One line per fault: "(op_type:Add, node name: sum): [ShapeInferenceError] cause".
std::string inferenceFaults(onnx::ModelProto& model) {
  try {
    const onnx::ShapeInferenceOptions strict(/*check_type_val=*/true, /*strict_mode_val=*/1);
    onnx::shape_inference::InferShapes(model, onnx::OpSchemaRegistry::Instance(), strict);
    return "";
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    return error.what();
  }
}

void addInferenceFaults(std::string_view message, std::vector<OnnxFinding>& findings) {
  constexpr std::string_view kNameStart = ", node name: ", kNameEnd = "): ";
  for (const std::string& line : split(message, '\n')) {
    const size_t start = line.find(kNameStart), end = line.find(kNameEnd, start);
    if (end != std::string::npos) {
      const size_t name = start + kNameStart.size();
      findings.push_back({line.substr(name, end - name), firstLine(line.substr(end + kNameEnd.size()))});
    } else if (!line.empty()) {
      findings.push_back({"", firstLine(line)});
    }
  }
}

/// After a fault, the nodes behind it fail too, for want of their inputs' types.
void dropConsequences(std::vector<OnnxFinding>& findings) {
  const auto isConsequence = [](const OnnxFinding& finding) {
    return finding.message.find("expected to have type but instead is null") != std::string::npos;
  };
  if (findings.empty()) return;
  findings.erase(std::remove_if(findings.begin() + 1, findings.end(), isConsequence), findings.end());
}

}  // namespace

bool declaresNegativeSize(const Value& value) {
  if (!value.declaration) return false;
  onnx::ValueInfoProto proto;
  parseMessage(value.declaration->opaque, proto);
  // A size that was pinned since is written in place of the file's.
  if (value.declaration->facts.type != ElementType::Undefined)
    writeType(value.declaration->facts, *proto.mutable_type());
  return std::ranges::any_of(proto.type().tensor_type().shape().dim(),
                             [](const auto& dim) { return dim.dim_value() < 0; });
}

std::vector<OnnxFinding> checkWithOnnx(const Model& model, bool inferShapes) {
  fillRegistry();
  Model copy = model.clone();
  std::vector<Tensor> weights;
  onnx::ModelProto proto;
  exportModel(copy, proto, {.weights = &weights, .keepSparse = false});
  prepareForOnnx(*proto.mutable_graph());

  std::vector<OnnxFinding> findings;
  checkNodes(proto, findings);
  if (!findings.empty()) return findings;
  try {
    onnx::checker::check_model(proto);
  } catch (const std::exception& error) {
    return {{"", firstLine(error.what())}};
  }
  if (!inferShapes) return findings;
  const auto infer = [&] { return inferenceFaults(proto); };
  addInferenceFaults(runConfined("ONNX's shape inference", model, proto.ByteSizeLong(), infer), findings);
  dropConsequences(findings);
  return findings;
}

}  // namespace onnxfold
