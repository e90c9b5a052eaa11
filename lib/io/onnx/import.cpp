#include <limits>
#include <map>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "core/base/error.h"
#include "core/base/limits.h"
#include "core/ir/call_graph.h"
#include "io/onnx/proto.h"

namespace onnxfold {
namespace {

using onnx::AttributeProto;
template <class Message>
using Repeated = google::protobuf::RepeatedPtrField<Message>;

std::string plainDomain(const std::string& domain) { return isStandardDomain(domain) ? "" : domain; }

std::vector<OpsetImport> readOpsets(const Repeated<onnx::OperatorSetIdProto>& protos) {
  std::vector<OpsetImport> opsets;
  std::map<std::string, size_t> places;
  for (const onnx::OperatorSetIdProto& proto : protos) {
    const std::string domain = plainDomain(proto.domain());
    if (proto.version() < (domain.empty() ? 1 : 0) || proto.version() > std::numeric_limits<int>::max()) {
      badInput("it imports opset ", proto.version(), " of domain ", quote(proto.domain()), ", which cannot exist");
    }
    // Of two imports of one domain the later counts, as it does for ONNX's checker.
    const auto [place, isNew] = places.emplace(domain, opsets.size());
    if (isNew) opsets.push_back({domain});
    opsets[place->second].version = static_cast<int>(proto.version());
  }
  return opsets;
}

/// Before IR version 2 an attribute did not state its type.
AttributeProto::AttributeType typeOf(const AttributeProto& proto) {
  if (proto.type() != AttributeProto::UNDEFINED) return proto.type();
  if (proto.has_f()) return AttributeProto::FLOAT;
  if (proto.has_i()) return AttributeProto::INT;
  if (proto.has_s()) return AttributeProto::STRING;
  if (proto.has_t()) return AttributeProto::TENSOR;
  if (proto.has_g()) return AttributeProto::GRAPH;
  if (proto.floats_size() > 0) return AttributeProto::FLOATS;
  if (proto.ints_size() > 0) return AttributeProto::INTS;
  if (proto.strings_size() > 0) return AttributeProto::STRINGS;
  if (proto.tensors_size() > 0) return AttributeProto::TENSORS;
  if (proto.graphs_size() > 0) return AttributeProto::GRAPHS;
  badInput("attribute ", quote(proto.name()), " has no type and no value");
}

void clearContent(AttributeProto& proto) {
  proto.clear_f();
  proto.clear_i();
  proto.clear_s();
  proto.clear_g();
  proto.clear_floats();
  proto.clear_ints();
  proto.clear_strings();
  proto.clear_graphs();
  if (proto.type() != AttributeProto::TENSOR || proto.t().ByteSizeLong() == 0) proto.clear_t();
  if (proto.type() != AttributeProto::TENSORS) proto.clear_tensors();
}

std::shared_ptr<Declaration> readDeclaration(const onnx::ValueInfoProto& proto) {
  auto declaration = std::make_shared<Declaration>();
  try {
    declaration->facts = readType(proto.type());
  } catch (Error& error) {
    error.atNode(cat("value ", quote(proto.name())));
    throw;
  }
  onnx::ValueInfoProto rest = proto;
  rest.clear_name();
  declaration->opaque = rest.SerializeAsString();
  return declaration;
}

/// The names of one graph, inside those of the graphs around it.
struct Scope {
  Value* find(std::string_view name) const {
    for (const Scope* scope = this; scope != nullptr; scope = scope->outer) {
      if (const auto found = scope->values.find(name); found != scope->values.end()) return found->second;
    }
    return nullptr;
  }

  void define(Value& value) {
    require(values.emplace(value.name(), &value).second, "value ", quote(value.name()), " is defined twice");
  }

  Scope* outer = nullptr;
  int depth = 0;
  std::unordered_map<std::string_view, Value*> values;
  /// Stand-ins for names that were used before any definition, in order of use.
  std::vector<Value*> awaited;
};

class Importer {
 public:
  Importer(const WeightReader& weights, int64_t irVersion, const std::vector<OpsetImport>& opsets)
      : weights_(&weights), irVersion_(irVersion) {
    for (const OpsetImport& opset : opsets) modelOpsets_[opset.domain] = opset.version;
  }

  std::unique_ptr<Graph> graph(onnx::GraphProto& proto, Scope* outer) {
    auto graph = std::make_unique<Graph>();
    Scope scope{.outer = outer, .depth = outer != nullptr ? outer->depth + 1 : 0};
    if (scope.depth > limits::kSubgraphDepth) {
      unsupported("its subgraphs are nested deeper than the limit of ", limits::kSubgraphDepth);
    }
    scope.values.reserve(proto.input_size() + proto.initializer_size() + proto.node_size());
    addSources(proto, *graph, scope);
    for (onnx::NodeProto& node : *proto.mutable_node()) addNode(node, *graph, scope);
    for (const onnx::ValueInfoProto& output : proto.output()) {
      Value* value = scope.find(output.name());
      require(value != nullptr || outer != nullptr, "no node produces the output ", quote(output.name()));
      graph->addOutput(use(output.name(), scope));
      if (value != nullptr && value->graph() == graph.get() && !value->isGraphInput()) {
        value->declaration = readDeclaration(output);
      }
    }
    declare(proto.value_info(), scope);
    resolveAwaited(scope);

    graph->name = proto.name();
    proto.clear_name();
    proto.clear_node();
    proto.clear_input();
    proto.clear_output();
    proto.clear_initializer();
    proto.clear_sparse_initializer();
    proto.clear_value_info();
    graph->opaque = proto.SerializeAsString();
    return graph;
  }

  Function function(onnx::FunctionProto& proto) {
    Function function{.domain = plainDomain(proto.domain()), .name = proto.name(), .overload = proto.overload()};
    function.parameters.assign(proto.attribute().begin(), proto.attribute().end());
    function.opsets = readOpsets(proto.opset_import());
    function.body = std::make_unique<Graph>();
    functionOpsets_.clear();
    for (const OpsetImport& opset : function.opsets) functionOpsets_[opset.domain] = opset.version;
    // Clones of a model share the defaults, so a graph among them must not read the body's values.
    Scope ofDefaults, scope;
    function.defaults = attributes(*proto.mutable_attribute_proto(), ofDefaults);
    resolveAwaited(ofDefaults);
    for (const Attribute& fallback : function.defaults.all()) {
      for (Graph* graph : fallback.graphs()) graph->sort();
    }
    for (const std::string& name : proto.input()) {
      Value& input = function.body->addInput(name, {});
      input.declaration = nullptr;
      scope.define(input);
    }
    for (onnx::NodeProto& node : *proto.mutable_node()) addNode(node, *function.body, scope);
    for (const std::string& name : proto.output()) function.body->addOutput(use(name, scope));
    declare(proto.value_info(), scope);
    resolveAwaited(scope);
    function.body->sort();

    proto.clear_domain();
    proto.clear_name();
    proto.clear_overload();
    proto.clear_attribute();
    proto.clear_attribute_proto();
    proto.clear_opset_import();
    proto.clear_input();
    proto.clear_output();
    proto.clear_node();
    proto.clear_value_info();
    function.opaque = proto.SerializeAsString();
    return function;
  }

  const std::set<std::string>& missingDomains() const { return missingDomains_; }
  /// A name that a node of a subgraph defines again, or nothing.
  const std::string& shadowed() const { return shadowed_; }
  bool sawUseBeforeDefinition() const { return !standIns_.empty(); }

  /// For a tensor that travels as opaque bytes: the data file will not travel with it.
  void embed(onnx::TensorProto& proto) const {
    if (proto.data_location() != onnx::TensorProto::EXTERNAL) return;
    const Tensor tensor = readTensor(proto, *weights_);
    clearElements(proto);
    writeTensor(tensor, proto);
  }

  void embed(onnx::SparseTensorProto& proto) const {
    if (proto.has_values()) embed(*proto.mutable_values());
    if (proto.has_indices()) embed(*proto.mutable_indices());
  }

  void embed(onnx::GraphProto& proto) const {
    for (onnx::TensorProto& tensor : *proto.mutable_initializer()) embed(tensor);
    for (onnx::SparseTensorProto& sparse : *proto.mutable_sparse_initializer()) embed(sparse);
    for (onnx::NodeProto& node : *proto.mutable_node()) {
      for (AttributeProto& attribute : *node.mutable_attribute()) {
        if (attribute.has_t()) embed(*attribute.mutable_t());
        if (attribute.has_sparse_tensor()) embed(*attribute.mutable_sparse_tensor());
        if (attribute.has_g()) embed(*attribute.mutable_g());
      }
    }
  }

 private:
  void addSources(onnx::GraphProto& proto, Graph& graph, Scope& scope) {
    std::unordered_set<std::string_view> constants;
    if (irVersion_ < 4) {
      for (const onnx::TensorProto& initializer : proto.initializer()) constants.insert(initializer.name());
    }
    for (const onnx::ValueInfoProto& input : proto.input()) {
      if (constants.contains(input.name())) continue;
      require(!input.name().empty(), "an input has no name");
      std::shared_ptr<Declaration> declaration = readDeclaration(input);
      Facts trusted = declaration->facts;
      if (scope.outer != nullptr) trusted.shape.reset();
      Value& value = graph.addInput(input.name(), trusted);
      value.declaration = std::move(declaration);
      scope.define(value);
    }
    for (onnx::TensorProto& initializer : *proto.mutable_initializer()) {
      Value& value = addInitializer(initializer.name(), readTensor(initializer, *weights_), graph, scope);
      clearElements(initializer);
      initializer.clear_name();
      value.opaque = initializer.SerializeAsString();
    }
    for (onnx::SparseTensorProto& sparse : *proto.mutable_sparse_initializer()) {
      embed(sparse);
      Value& value = addInitializer(sparse.values().name(), readSparseTensor(sparse, *weights_), graph, scope);
      value.opaque = kSparseMark + sparse.SerializeAsString();
    }
  }

  static Value& addInitializer(const std::string& name, Tensor tensor, Graph& graph, Scope& scope) {
    require(!name.empty(), "an initializer has no name");
    const auto listed = scope.values.find(name);
    if (listed != scope.values.end() && listed->second->initializer() == nullptr) {
      graph.setDefault(*listed->second, std::move(tensor));
      return *listed->second;
    }
    Value& value = graph.addInitializer(name, std::move(tensor));
    scope.define(value);
    return value;
  }

  /// What a file says of inner values is a hint, so one that cannot be read is dropped.
  static void declare(const Repeated<onnx::ValueInfoProto>& infos, const Scope& scope) {
    for (const onnx::ValueInfoProto& info : infos) {
      const auto found = scope.values.find(info.name());
      if (found == scope.values.end() || found->second->declaration) continue;
      try {
        found->second->declaration = readDeclaration(info);
      } catch (const Error&) {
        continue;
      }
    }
  }

  Value& use(const std::string& name, Scope& scope) {
    if (Value* value = scope.find(name)) return *value;
    Value& standIn = *standIns_.emplace_back(Graph::createConstant(nothing_));
    standIn.setName(name);
    scope.awaited.push_back(&standIn);
    return standIn;
  }

  static void resolveAwaited(Scope& scope) {
    for (Value* standIn : scope.awaited) {
      if (const auto found = scope.values.find(standIn->name()); found != scope.values.end()) {
        Graph::replaceUses(*standIn, *found->second);
      } else if (scope.outer != nullptr) {
        scope.outer->awaited.push_back(standIn);
      } else {
        Error error(Error::Kind::BadInput, cat("value ", quote(standIn->name()), " is used but never defined"));
        if (standIn->isUsed() && standIn->uses()[0].node != nullptr) error.atNode(standIn->uses()[0].node->describe());
        throw Error(error);
      }
    }
  }

  int opsetOf(const std::string& domain) {
    if (const auto found = functionOpsets_.find(domain); found != functionOpsets_.end()) return found->second;
    if (const auto found = modelOpsets_.find(domain); found != modelOpsets_.end()) return found->second;
    require(!domain.empty(), "the model imports no opset of ai.onnx");
    missingDomains_.insert(domain);
    return 1;
  }

  void addNode(onnx::NodeProto& proto, Graph& graph, Scope& scope) {
    try {
      require(!proto.op_type().empty(), "it names no operator");
      Operands inputs;
      inputs.reserve(proto.input_size());
      for (const std::string& name : proto.input()) inputs.push_back(name.empty() ? nullptr : &use(name, scope));
      const std::string domain = plainDomain(proto.domain());
      std::unique_ptr<Node> created = Node::create(domain, proto.op_type(), opsetOf(domain), inputs,
                                                   attributes(*proto.mutable_attribute(), scope), proto.output_size());
      require(proto.output_size() > 0 || created->is(Op::Unknown), "it has no output");
      created->name = proto.name();
      created->overload = proto.overload();
      Node& node = graph.add(std::move(created));
      for (int i = 0; i < proto.output_size(); ++i) {
        node.output(i).setName(proto.output(i));
        if (proto.output(i).empty()) continue;
        if (scope.outer != nullptr && scope.outer->find(proto.output(i)) != nullptr) shadowed_ = proto.output(i);
        scope.define(node.output(i));
      }
      proto.clear_input();
      proto.clear_output();
      proto.clear_name();
      proto.clear_op_type();
      proto.clear_domain();
      proto.clear_overload();
      proto.clear_attribute();
      node.opaque = proto.SerializeAsString();
    } catch (Error& error) {
      const std::string& label = proto.name().empty() && proto.output_size() > 0 ? proto.output(0) : proto.name();
      error.atNode(cat(proto.op_type().empty() ? "node" : printable(proto.op_type()), " ", quote(label)));
      throw;
    }
  }

  Attributes attributes(Repeated<AttributeProto>& protos, Scope& scope) {
    Attributes attributes;
    std::set<std::string_view> names;
    for (const AttributeProto& proto : protos) {
      require(!proto.name().empty(), "an attribute has no name");
      if (!names.insert(proto.name()).second) badInput("attribute ", quote(proto.name()), " is given twice");
    }
    attributes.all().reserve(protos.size());
    for (AttributeProto& proto : protos) {
      Attribute attribute{.name = proto.name(), .reference = proto.ref_attr_name()};
      if (attribute.reference.empty()) attribute.content = content(proto, scope);
      clearContent(proto);
      proto.clear_name();
      proto.clear_ref_attr_name();
      if (!std::holds_alternative<std::monostate>(attribute.content)) proto.clear_type();
      attribute.opaque = proto.SerializeAsString();
      attributes.all().push_back(std::move(attribute));
    }
    return attributes;
  }

  Tensor takeTensor(onnx::TensorProto& proto) const {
    Tensor tensor = readTensor(proto, *weights_);
    clearElements(proto);
    return tensor;
  }

  Attribute::Content content(AttributeProto& proto, Scope& scope) {
    switch (typeOf(proto)) {
      case AttributeProto::FLOAT: return proto.f();
      case AttributeProto::INT: return proto.i();
      case AttributeProto::STRING: return proto.s();
      case AttributeProto::TENSOR: return takeTensor(*proto.mutable_t());
      case AttributeProto::GRAPH: return GraphPtr(graph(*proto.mutable_g(), &scope));
      case AttributeProto::FLOATS: return Floats(proto.floats().begin(), proto.floats().end());
      case AttributeProto::INTS: return Ints(proto.ints().begin(), proto.ints().end());
      case AttributeProto::STRINGS: return Strings(proto.strings().begin(), proto.strings().end());
      case AttributeProto::TENSORS: {
        std::vector<Tensor> tensors;
        for (onnx::TensorProto& tensor : *proto.mutable_tensors()) tensors.push_back(takeTensor(tensor));
        return tensors;
      }
      case AttributeProto::GRAPHS: {
        std::vector<GraphPtr> graphs;
        for (onnx::GraphProto& subgraph : *proto.mutable_graphs()) graphs.emplace_back(graph(subgraph, &scope));
        return graphs;
      }
      default:
        if (proto.has_sparse_tensor()) embed(*proto.mutable_sparse_tensor());
        for (onnx::SparseTensorProto& sparse : *proto.mutable_sparse_tensors()) embed(sparse);
        return std::monostate();
    }
  }

  const WeightReader* weights_;
  int64_t irVersion_;
  std::map<std::string, int> modelOpsets_, functionOpsets_;
  std::set<std::string> missingDomains_;
  std::string shadowed_;
  Tensor nothing_ = Tensor::list({});
  std::vector<std::unique_ptr<Value>> standIns_;
};

}  // namespace

Model importModel(onnx::ModelProto& proto, const WeightReader& weights, std::vector<std::string>& warnings) {
  require(proto.has_graph(), "has no graph: it is not an ONNX model, or it is cut off");
  require(proto.ir_version() > 0, "has no IR version: it is not an ONNX model");
  Model model;
  model.irVersion = proto.ir_version();
  model.opsets = readOpsets(proto.opset_import());
  if (model.opsets.empty()) {
    require(model.irVersion < 3, "imports no opset: it is invalid, or it is cut off");
    model.opsets.push_back({"", 1});
  }
  if (model.opset() > kNewestOpset) {
    warnings.push_back(cat("opset ", model.opset(), " is newer than ", kNewestOpset,
                           ", the newest that is known here, so its operators are neither rewritten nor run"));
  }

  Importer importer(weights, model.irVersion, model.opsets);
  model.graph = importer.graph(*proto.mutable_graph(), nullptr);
  model.graph->sort();
  for (onnx::FunctionProto& function : *proto.mutable_functions()) {
    model.functions.add(importer.function(function));
  }
  checkCallGraph(model);
  if (importer.sawUseBeforeDefinition()) {
    warnings.emplace_back("the nodes are not in topological order, which ONNX asks for; they were sorted");
  }
  if (!importer.shadowed().empty()) {
    warnings.push_back(cat("a subgraph defines the outer name ", quote(importer.shadowed()),
                           " again, which ONNX forbids; its nodes read the nearest definition above them"));
  }
  for (const std::string& domain : importer.missingDomains()) {
    warnings.push_back(cat("the model uses the domain ", quote(domain), " but does not import it"));
  }
  for (onnx::TrainingInfoProto& training : *proto.mutable_training_info()) {
    if (training.has_algorithm()) importer.embed(*training.mutable_algorithm());
    if (training.has_initialization()) importer.embed(*training.mutable_initialization());
  }
  if (proto.training_info_size() > 0) {
    warnings.emplace_back("training_info is kept as it is, and may name values that a rewrite removes");
  }

  proto.clear_ir_version();
  proto.clear_opset_import();
  proto.clear_graph();
  proto.clear_functions();
  model.opaque = proto.SerializeAsString();
  return model;
}

Function importFunction(onnx::FunctionProto& proto, const std::vector<OpsetImport>& modelOpsets) {
  const WeightReader none;
  return Importer(none, onnx::IR_VERSION, modelOpsets).function(proto);
}

}  // namespace onnxfold
