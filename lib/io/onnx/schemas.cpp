#include <onnx/checker.h>
#include <onnx/defs/schema.h>

#include <algorithm>
#include <set>

#include "core/base/limits.h"
#include "core/ir/clone.h"
#include "io/onnx/onnx_library.h"
#include "io/onnx/proto.h"
#include "io/onnx/registry.h"

namespace onnxfold {
namespace {

/// Inference reads sizes and indices, never weights.
constexpr int64_t kLargestInspectedConstant = 4096;

const onnx::OpSchema* schemaOf(const Node& node) {
  if (node.hasSubgraphs() || (isStandardDomain(node.domain()) && node.opset() > kNewestOpset)) return nullptr;
  return findSchema(node.type(), node.opset(), isStandardDomain(node.domain()) ? "" : node.domain());
}

/// This runs in our own process, so the faults that ONNX's inference of the operators without a rule overlooks are
/// kept from it: it adds a dimension per element of a list of sizes, and reads the length of a scalar.
bool wouldBreakInference(const OpView& view) {
  if (view.op() == Op::AffineGrid || view.op() == Op::Col2Im) {
    for (size_t i = 1; i < view.inputCount(); ++i) {
      if (view.input(i).dim(0).value_or(0).constant().value_or(0) > limits::kRank) return true;
    }
  }
  const Attribute* leaves = view.attributes().find("leaf_weights");
  const Tensor* weights = leaves == nullptr ? nullptr : std::get_if<Tensor>(&leaves->content);
  return weights != nullptr && weights->shape().empty();
}

/// One node as ONNX's callbacks want to see it. Sizes that are not numbers go in as numbered symbols.
class Call final : public onnx::InferenceContext {
 public:
  explicit Call(const OpView& view)
      : inputs_(view.inputCount()), constants_(view.inputCount()), outputs_(view.outputCount()) {
    exportNode(view.node(), node_, {});
    for (int i = 0; i < node_.input_size(); ++i) {
      if (!view.has(i)) continue;
      node_.set_input(i, cat("input", i));
      if (view.input(i).type != ElementType::Undefined) writeType(numbered(view.input(i)), inputs_[i]);
      if (const Tensor constant = contents(view.input(i))) writeTensor(constant, constants_[i]);
    }
    for (int i = 0; i < node_.output_size(); ++i) {
      // A node of no graph is still being made, and has no names yet.
      if (i == 0 || view.node().graph() == nullptr || view.node().usesOutput(i) || !node_.output(i).empty())
        node_.set_output(i, cat("output", i));
    }
  }

  const onnx::NodeProto& node() const { return node_; }
  const std::vector<onnx::TypeProto>& inputTypes() const { return inputs_; }

  bool knowsAllInputTypes() const {
    for (int i = 0; i < node_.input_size(); ++i) {
      if (!node_.input(i).empty() && getInputType(i) == nullptr) return false;
    }
    return true;
  }

  std::vector<Facts> outputFacts() const {
    std::vector<Facts> outputs;
    for (const onnx::TypeProto& type : outputs_) {
      Facts& facts = outputs.emplace_back(readType(type));
      if (!facts.shape) continue;
      for (Dim& dim : *facts.shape) {
        if (!dim.isConstant()) dim = original(dim);
      }
    }
    return outputs;
  }

  const onnx::AttributeProto* getAttribute(const std::string& name) const override {
    for (const onnx::AttributeProto& attribute : node_.attribute()) {
      if (attribute.name() == name) return &attribute;
    }
    return nullptr;
  }
  size_t getNumInputs() const override { return inputs_.size(); }
  const onnx::TypeProto* getInputType(size_t index) const override {
    return inputs_.at(index).value_case() == onnx::TypeProto::VALUE_NOT_SET ? nullptr : &inputs_[index];
  }
  const onnx::TensorProto* getInputData(size_t index) const override {
    return constants_.at(index).has_data_type() ? &constants_[index] : nullptr;
  }
  size_t getNumOutputs() const override { return outputs_.size(); }
  onnx::TypeProto* getOutputType(size_t index) override { return &outputs_.at(index); }
  onnx::GraphInferencer* getGraphAttributeInferencer(const std::string& /*name*/) override { return nullptr; }
  const onnx::SparseTensorProto* getInputSparseData(size_t /*index*/) const override { return nullptr; }
  const onnx::TensorShapeProto* getSymbolicInput(size_t /*index*/) const override { return nullptr; }

 private:
  static Dim symbolFor(size_t index) { return Dim::symbol(cat("#", index)); }

  static Tensor contents(const Facts& facts) {
    if (facts.constant) return facts.constant.size() <= kLargestInspectedConstant ? facts.constant : Tensor();
    const std::optional<Ints> numbers = facts.ints();
    const std::optional<Shape> shape = facts.staticShape();
    return numbers && shape && isInteger(facts.type) ? Tensor::ofInts(facts.type, *shape, *numbers) : Tensor();
  }

  Facts numbered(Facts facts) {
    if (!facts.shape) return facts;
    for (Dim& dim : *facts.shape) {
      if (dim.isConstant()) continue;
      const size_t index = std::find(symbols_.begin(), symbols_.end(), dim) - symbols_.begin();
      if (index == symbols_.size()) symbols_.push_back(dim);
      dim = symbolFor(index);
    }
    return facts;
  }

  Dim original(const Dim& symbol) const {
    for (size_t i = 0; i < symbols_.size(); ++i) {
      if (symbol == symbolFor(i)) return symbols_[i];
    }
    return Dim::fresh();
  }

  onnx::NodeProto node_;
  std::vector<onnx::TypeProto> inputs_;
  std::vector<onnx::TensorProto> constants_;
  std::vector<onnx::TypeProto> outputs_;
  Dims symbols_;
};

/// An operator may be older than the operators that its body is written in.
int bodyOpset(const std::vector<int>& versions, int opset) { return std::max(opset, versions.front()); }

bool buildFunction(const onnx::OpSchema& schema, const Call& call, int opset, onnx::FunctionProto& function) {
  if (schema.HasContextDependentFunction()) {
    const onnx::FunctionBodyBuildContextImpl context(call.node(), call.inputTypes());
    const int version = bodyOpset(schema.context_dependent_function_opset_versions(), opset);
    return call.knowsAllInputTypes() && schema.BuildContextDependentFunction(context, function, version);
  }
  const onnx::FunctionProto* fixed = schema.GetFunction(bodyOpset(schema.function_opset_versions(), opset));
  if (fixed != nullptr) function = *fixed;
  return fixed != nullptr;
}

/// A body leaves out the optional outputs that its call does not ask for, and knows no defaults of attributes.
void complete(const onnx::OpSchema& schema, int outputCount, onnx::FunctionProto& function) {
  while (function.output_size() > outputCount) function.mutable_output()->RemoveLast();
  std::set<std::string> defined(function.input().begin(), function.input().end());
  for (const onnx::NodeProto& node : function.node()) defined.insert(node.output().begin(), node.output().end());
  for (const std::string& output : function.output()) {
    if (defined.contains(output)) continue;
    onnx::NodeProto& filler = *function.add_node();
    filler.set_op_type("Constant");
    filler.add_output(output);
    onnx::AttributeProto& value = *filler.add_attribute();
    value.set_name("value");
    writeTensor(Tensor::list({}), *value.mutable_t());
  }
  for (const auto& [name, attribute] : schema.attributes()) {
    if (attribute.default_value.has_name()) *function.add_attribute_proto() = attribute.default_value;
  }
}

/// Why a value cannot stand at this place among the inputs or the outputs; empty if it can.
std::string misfit(const std::vector<onnx::OpSchema::FormalParameter>& formals, size_t index, const Facts& facts) {
  if (facts.type == ElementType::Undefined || facts.kind == ValueKind::Other || formals.empty()) return "";
  onnx::TypeProto type;
  writeType({.kind = facts.kind, .type = facts.type}, type);
  const onnx::DataType given = onnx::Utils::DataTypeUtils::ToType(type);
  return formals[std::min(index, formals.size() - 1)].GetTypes().contains(given) ? "" : "it takes no " + *given;
}

class OnnxSchemas final : public Schemas {
 public:
  std::unique_ptr<Graph> functionBody(const OpView& view) const override {
    const onnx::OpSchema* schema = schemaOf(view.node());
    if (schema == nullptr || (!schema->HasFunction() && !schema->HasContextDependentFunction())) return nullptr;
    const Call call(view);
    onnx::FunctionProto function;
    try {
      schema->Verify(call.node());
      if (!buildFunction(*schema, call, view.opset(), function)) return nullptr;
    } catch (const onnx::checker::ValidationError& error) {
      // Other tools have given these names other meanings.
      if (isOfOnnxRuntime(*schema)) return nullptr;
      badInput(printable(error.what()));
    } catch (const std::exception&) {
      return nullptr;
    }
    complete(*schema, call.node().output_size(), function);
    return instantiate(importFunction(function, {{"", view.opset()}}), view.node());
  }

  std::vector<Facts> inferOutputs(const OpView& view) const override {
    const onnx::OpSchema* schema = schemaOf(view.node());
    if (schema == nullptr || !schema->has_type_and_shape_inference_function() || wouldBreakInference(view)) return {};
    try {
      Call call(view);
      if (!call.knowsAllInputTypes()) return {};
      schema->Verify(call.node());
      schema->CheckInputOutputType(call);
      schema->GetTypeAndShapeInferenceFunction()(call);
      return call.outputFacts();
    } catch (const std::exception&) {
      return {};
    }
  }

  int revisionOf(std::string_view type, int opset) const override {
    const onnx::OpSchema* schema = findSchema(type, opset);
    return schema != nullptr && !schema->Deprecated() ? schema->SinceVersion() : 0;
  }

  Attributes attributesOf(std::string_view type, int opset) const override {
    Attributes attributes;
    const onnx::OpSchema* schema = findSchema(type, opset);
    if (schema == nullptr) return attributes;
    for (const auto& [name, attribute] : schema->attributes()) {
      const onnx::AttributeProto& fallback = attribute.default_value;
      attributes.set({name});
      if (fallback.has_i()) attributes.setInt(name, fallback.i());
      if (fallback.has_f()) attributes.setFloat(name, fallback.f());
      if (fallback.has_s()) attributes.setString(name, fallback.s());
    }
    return attributes;
  }

  bool takesType(std::string_view type, int opset, size_t input, ElementType element) const override {
    const onnx::OpSchema* schema = findSchema(type, opset);
    return schema != nullptr && misfit(schema->inputs(), input, Facts::tensor(element)).empty();
  }

  std::string objectionTo(const Node& node) const override {
    const onnx::OpSchema* schema = schemaOf(node);
    if (schema == nullptr) return "";
    try {
      schema->Verify(Call(node).node());
    } catch (const std::exception& error) {
      return printable(error.what());
    }
    std::string objection;
    for (size_t i = 0; i < node.inputCount() && objection.empty(); ++i)
      objection = node.hasInput(i) ? misfit(schema->inputs(), i, node.input(i).facts()) : "";
    std::map<std::string, ElementType> bound;
    for (size_t i = 0; i < std::min(node.inputCount(), schema->inputs().size()) && objection.empty(); ++i) {
      const onnx::OpSchema::FormalParameter& formal = schema->inputs()[i];
      const ElementType type =
          node.hasInput(i) && formal.GetIsHomogeneous() ? node.input(i).type() : ElementType::Undefined;
      if (type != ElementType::Undefined && bound.emplace(formal.GetTypeStr(), type).first->second != type)
        objection = "its inputs differ in type";
    }
    return objection.empty() && node.outputCount() > 0 ? misfit(schema->outputs(), 0, node.output().facts())
                                                       : objection;
  }

  Facts typeAttribute(const Attribute& attribute) const override {
    onnx::AttributeProto proto;
    parseMessage(attribute.opaque, proto);
    require(proto.has_tp(), "attribute ", quote(attribute.name), " must be a type");
    return readType(proto.tp());
  }
};

}  // namespace

const Schemas& onnxSchemas() {
  static const OnnxSchemas schemas;
  return schemas;
}

}  // namespace onnxfold
