#include "core/base/error.h"
#include "core/ir/names.h"
#include "io/onnx/proto.h"

namespace onnxfold {
namespace {

using onnx::AttributeProto;
template <class Message>
using Repeated = google::protobuf::RepeatedPtrField<Message>;

/// Whether nothing that is known of a value speaks against what the file said of it.
bool isStillTrue(const Value& value) {
  const Facts &declared = value.declaration->facts, &known = value.facts();
  if (known.type == ElementType::Undefined && !known.shape) return true;
  if (contradict(declared, known)) return false;
  if (!declared.shape || declared.rank() != known.rank()) return true;
  for (size_t i = 0; i < known.shape->size(); ++i) {
    const Dim& size = (*known.shape)[i];
    const bool followsInputs = !size.isConstant() && !size.hasFreshSymbol();
    if (followsInputs && (*declared.shape)[i].isConstant()) return false;
  }
  return true;
}

/// Of an input or an output. The model's own are its interface, and stay as they were declared.
bool isStale(const Value& value, const Graph& graph) {
  if (graph.owner() == nullptr || !value.declaration || value.type() == ElementType::Undefined) return false;
  // A branch that cannot run has no true shape, and ONNX's inference may find another once it knows more.
  const bool isUnfounded = graph.hasRefusedNode && graph.owner()->is(Op::If) && !value.shape();
  return isUnfounded || contradict(value.declaration->facts, value.facts());
}

void writeValueInfo(const Value& value, bool useDeclaration, onnx::ValueInfoProto& proto) {
  const Declaration* declaration = useDeclaration ? value.declaration.get() : nullptr;
  const bool isFromFile = declaration != nullptr && !declaration->opaque.empty();
  if (isFromFile) parseMessage(declaration->opaque, proto);
  const bool isDeclared = isFromFile || (declaration != nullptr && declaration->facts.type != ElementType::Undefined);
  const Facts& facts = isDeclared ? declaration->facts : value.facts();
  if (facts.type != ElementType::Undefined) writeType(facts, *proto.mutable_type());
  proto.set_name(value.name());
}

void addHint(const Value& value, Repeated<onnx::ValueInfoProto>& infos) {
  if (value.declaration && !value.name().empty() && isStillTrue(value)) writeValueInfo(value, true, *infos.Add());
}

void writeOpsets(const std::vector<OpsetImport>& opsets, Repeated<onnx::OperatorSetIdProto>& protos) {
  for (const OpsetImport& opset : opsets) {
    onnx::OperatorSetIdProto& proto = *protos.Add();
    proto.set_domain(opset.domain);
    proto.set_version(opset.version);
  }
}

class Exporter {
 public:
  Exporter(const ExportOptions& options, int64_t irVersion) : options_(options), irVersion_(irVersion) {}

  void write(const Graph& graph, onnx::GraphProto& proto) const {
    parseMessage(graph.opaque, proto);
    proto.set_name(graph.name.empty() ? "graph" : graph.name);
    for (const Value* input : graph.inputs()) writeValueInfo(*input, !isStale(*input, graph), *proto.add_input());
    for (const Value* initializer : graph.initializers()) {
      writeInitializer(*initializer, proto);
      if (initializer->isGraphInput()) continue;
      if (irVersion_ < 4) {
        writeValueInfo(*initializer, false, *proto.add_input());
      } else if (!initializer->isGraphOutput()) {
        addHint(*initializer, *proto.mutable_value_info());
      }
    }
    proto.mutable_node()->Reserve(static_cast<int>(graph.nodeCount()));
    for (const Node* node : graph.nodes()) {
      write(*node, *proto.add_node());
      for (size_t i = 0; i < node->outputCount(); ++i) {
        if (!node->output(i).isGraphOutput()) addHint(node->output(i), *proto.mutable_value_info());
      }
    }
    for (const Value* output : graph.outputs()) writeValueInfo(*output, !isStale(*output, graph), *proto.add_output());
  }

  void write(const Function& function, onnx::FunctionProto& proto) const {
    parseMessage(function.opaque, proto);
    proto.set_name(function.name);
    proto.set_domain(function.domain);
    if (!function.overload.empty()) proto.set_overload(function.overload);
    for (const std::string& parameter : function.parameters) proto.add_attribute(parameter);
    for (const Attribute& attribute : function.defaults.all()) write(attribute, *proto.add_attribute_proto());
    writeOpsets(function.opsets, *proto.mutable_opset_import());
    for (const Value* input : function.body->inputs()) {
      proto.add_input(input->name());
      if (input->declaration && !input->declaration->opaque.empty()) addHint(*input, *proto.mutable_value_info());
    }
    // A function has no initializers.
    for (const Value* constant : function.body->initializers()) {
      onnx::NodeProto& node = *proto.add_node();
      node.set_op_type("Constant");
      node.add_output(constant->name());
      write(Attribute{.name = "value", .content = *constant->initializer()}, *node.add_attribute());
    }
    for (const Node* node : function.body->nodes()) {
      write(*node, *proto.add_node());
      for (size_t i = 0; i < node->outputCount(); ++i) addHint(node->output(i), *proto.mutable_value_info());
    }
    for (const Value* output : function.body->outputs()) proto.add_output(output->name());
  }

  void write(const Node& node, onnx::NodeProto& proto) const {
    parseMessage(node.opaque, proto);
    for (size_t i = 0; i < node.inputCount(); ++i) proto.add_input(node.hasInput(i) ? node.input(i).name() : "");
    for (size_t i = 0; i < node.outputCount(); ++i) proto.add_output(node.output(i).name());
    if (!node.name.empty()) proto.set_name(node.name);
    proto.set_op_type(node.type());
    if (!node.domain().empty()) proto.set_domain(node.domain());
    if (!node.overload.empty()) proto.set_overload(node.overload);
    for (const Attribute& attribute : node.attributes().all()) write(attribute, *proto.add_attribute());
  }

 private:
  void writeInitializer(const Value& value, onnx::GraphProto& graph) const {
    const bool wasSparse = value.opaque.starts_with(kSparseMark);
    if (wasSparse && options_.keepSparse) {
      onnx::SparseTensorProto& sparse = *graph.add_sparse_initializer();
      parseMessage(std::string_view(value.opaque).substr(1), sparse);
      sparse.mutable_values()->set_name(value.name());
      return;
    }
    onnx::TensorProto& proto = *graph.add_initializer();
    if (!wasSparse) parseMessage(value.opaque, proto);
    proto.set_name(value.name());
    // A few bytes of a sparse list of indices can put a MiB into the message, so their sum is limited.
    constexpr uint64_t kMaxDenseBytes = 16 << 20;
    const Tensor& tensor = *value.initializer();
    if (wasSparse && tensor.rank() <= 1 && isInteger(tensor.type())) denseBytes_ += tensor.byteSize();
    if (wasSparse && options_.weights != nullptr && denseBytes_ > kMaxDenseBytes) {
      writeStub(tensor, proto, *options_.weights);
    } else {
      writeTensor(tensor, proto, options_.weights);
    }
  }

  void write(const Attribute& attribute, AttributeProto& proto) const {
    parseMessage(attribute.opaque, proto);
    proto.set_name(attribute.name);
    if (!attribute.reference.empty()) proto.set_ref_attr_name(attribute.reference);
    const auto type = std::visit([&](const auto& content) { return fill(content, proto); }, attribute.content);
    if (type != AttributeProto::UNDEFINED) proto.set_type(type);
  }

  using Type = AttributeProto::AttributeType;
  static Type fill(std::monostate, AttributeProto&) { return AttributeProto::UNDEFINED; }
  static Type fill(int64_t number, AttributeProto& proto) {
    proto.set_i(number);
    return AttributeProto::INT;
  }
  static Type fill(float number, AttributeProto& proto) {
    proto.set_f(number);
    return AttributeProto::FLOAT;
  }
  static Type fill(const std::string& text, AttributeProto& proto) {
    proto.set_s(text);
    return AttributeProto::STRING;
  }
  static Type fill(const Ints& numbers, AttributeProto& proto) {
    proto.mutable_ints()->Assign(numbers.begin(), numbers.end());
    return AttributeProto::INTS;
  }
  static Type fill(const Floats& numbers, AttributeProto& proto) {
    proto.mutable_floats()->Assign(numbers.begin(), numbers.end());
    return AttributeProto::FLOATS;
  }
  static Type fill(const Strings& texts, AttributeProto& proto) {
    for (const std::string& text : texts) proto.add_strings(text);
    return AttributeProto::STRINGS;
  }
  Type fill(const Tensor& tensor, AttributeProto& proto) const {
    writeTensor(tensor, *proto.mutable_t(), options_.weights);
    return AttributeProto::TENSOR;
  }
  Type fill(const std::vector<Tensor>& tensors, AttributeProto& proto) const {
    if (proto.tensors_size() != tensors.size()) proto.clear_tensors();
    for (int i = 0; i < tensors.size(); ++i) {
      if (i == proto.tensors_size()) proto.add_tensors();
      writeTensor(tensors[i], *proto.mutable_tensors(i), options_.weights);
    }
    return AttributeProto::TENSORS;
  }
  Type fill(const GraphPtr& graph, AttributeProto& proto) const {
    write(*graph, *proto.mutable_g());
    return AttributeProto::GRAPH;
  }
  Type fill(const std::vector<GraphPtr>& graphs, AttributeProto& proto) const {
    for (const GraphPtr& graph : graphs) write(*graph, *proto.add_graphs());
    return AttributeProto::GRAPHS;
  }

  ExportOptions options_;
  int64_t irVersion_;
  mutable uint64_t denseBytes_ = 0;
};

/// ONNX wants a subgraph's outputs to be its own values.
void copyCapturedOutputs(Graph& graph, int opset) {
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    const Value& output = *graph.outputs()[i];
    if (output.graph() == &graph) continue;
    Value& copy = graph.add(Node::create(Op::Identity, opset, {&output})).output();
    copy.setName(output.name() + "_copy");
    copy.facts() = output.facts();
    copy.facts().constant = {};
    copy.declaration = output.declaration;
    graph.setOutput(i, copy);
  }
}

void prepare(Graph& graph, int opset) {
  for (Graph* inner : allGraphs(graph)) copyCapturedOutputs(*inner, opset);
  graph.sort();
  makeNamesUnique(graph);
}

}  // namespace

void exportModel(Model& model, onnx::ModelProto& proto, const ExportOptions& options) {
  parseMessage(model.opaque, proto);
  proto.set_ir_version(model.irVersion);
  // Below IR version 3 opset 1 goes without saying. A file that named another anyway must go on naming it.
  const bool isImplied = model.irVersion < 3 && model.opsets.size() == 1 && model.opset() == 1;
  if (!isImplied) writeOpsets(model.opsets, *proto.mutable_opset_import());
  const Exporter exporter(options, model.irVersion);
  prepare(*model.graph, model.opset());
  exporter.write(*model.graph, *proto.mutable_graph());
  for (Function& function : model.functions) {
    prepare(*function.body, model.opset());
    exporter.write(function, *proto.add_functions());
  }
}

void exportNode(const Node& node, onnx::NodeProto& proto, const ExportOptions& options) {
  Exporter(options, onnx::IR_VERSION).write(node, proto);
}

}  // namespace onnxfold
