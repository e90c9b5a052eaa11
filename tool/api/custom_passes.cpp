#include "tool/api/custom_passes.h"

#include <algorithm>
#include <utility>

#include "passes/registry.h"
#include "tool/api/conversions.h"

namespace onnxfold {

struct api::Patch::State {
  onnxfold::Patch* patch;
  const onnxfold::Node* root;
  Outcome outcome;
};

namespace {

Op knownOp(std::string_view spelled) {
  const size_t dot = spelled.rfind('.');
  const Op op =
      dot == std::string_view::npos ? findOp("", spelled) : findOp(spelled.substr(0, dot), spelled.substr(dot + 1));
  require(op != Op::Unknown, "a custom pass names the operator ", quote(spelled), ", which is not known");
  return op;
}

Outcome applyCustom(const api::Pass& pass, const Node& root, Patch& patch) {
  api::Patch::State state{&patch, &root};
  api::Patch view(state);
  pass.rule(api::Node(root), view);
  return state.outcome;
}

template <class Content>
std::optional<api::Attribute> publicAttribute(const Content& content) {
  if constexpr (std::is_constructible_v<api::Attribute, std::in_place_type_t<Content>, Content>) return content;
  return std::nullopt;
}

}  // namespace

CustomPasses::CustomPasses(const std::vector<api::Pass>& passes) {
  for (const api::Pass& pass : passes) {
    const auto hasItsName = [&](const Pass& other) { return other.name == pass.name; };
    require(!pass.name.empty() && pass.rule, "a custom pass needs a name and a rule");
    require(std::none_of(allPasses().begin(), allPasses().end(), hasItsName) &&
                std::none_of(passes_.begin(), passes_.end(), hasItsName),
            "there is a pass named ", quote(pass.name), " already");
    Rule rule{.name = pass.name, .apply = std::bind_front(applyCustom, std::cref(pass))};
    for (const std::string& op : pass.ops) rule.roots.push_back(knownOp(op));
    passes_.push_back({.name = pass.name, .rules = {rule}});
  }
}

void CustomPasses::installIn(RewriteOptions& options) const {
  for (const Pass& pass : passes_) options.extraPasses.push_back(&pass);
}

namespace api {

std::string Value::name() const { return *this ? value_->name() : ""; }

std::string Value::elementType() const {
  return *this && value_->type() != ElementType::Undefined ? std::string(typeName(value_->type())) : "";
}

std::optional<std::vector<int64_t>> Value::shape() const {
  if (!*this || !value_->shape()) return std::nullopt;
  Shape sizes;
  for (const Dim& dim : *value_->shape()) sizes.push_back(dim.constant().value_or(-1));
  return sizes;
}

std::optional<std::vector<double>> Value::constant() const {
  if (!*this || value_->constant() == nullptr) return std::nullopt;
  return isRealType(value_->type()) ? std::optional(value_->constant()->toDoubles()) : std::nullopt;
}

std::optional<double> Value::scalar() const { return *this ? value_->facts().scalar() : std::nullopt; }

size_t Value::useCount() const { return *this ? value_->uses().size() : 0; }

std::optional<Node> Value::producer() const {
  return *this && value_->producer() != nullptr ? std::optional(Node(*value_->producer())) : std::nullopt;
}

std::optional<Node> Value::producerIf(std::string_view op) const {
  const std::optional<Node> node = producer();
  return node && node->domain().empty() && node->op() == op ? node : std::nullopt;
}

std::string Node::op() const { return std::string(node_->type()); }
std::string Node::domain() const { return std::string(node_->domain()); }
std::string Node::name() const { return node_->label(); }
int Node::opset() const { return node_->opset(); }
size_t Node::inputCount() const { return node_->inputCount(); }
size_t Node::outputCount() const { return node_->outputCount(); }
Value Node::input(size_t index) const { return Value(node_->inputIf(index)); }
Value Node::output(size_t index) const { return Value(index < outputCount() ? &node_->output(index) : nullptr); }

std::optional<Attribute> Node::attribute(std::string_view name) const {
  const onnxfold::Attribute* found = node_->attributes().find(name);
  if (found == nullptr) return std::nullopt;
  return std::visit([](const auto& content) { return publicAttribute(content); }, found->content);
}

int Patch::opset() const { return state_->patch->opset(); }

Value Patch::constant(std::string_view elementType, const std::vector<int64_t>& shape,
                      const std::vector<double>& elements) {
  return Value(&state_->patch->constant(onnxfold::Tensor::ofDoubles(elementTypeNamed(elementType), shape, elements)));
}

Value Patch::add(std::string_view op, const std::vector<Value>& inputs, const Attributes& attributes) {
  NodeDraft draft = state_->patch->draft(knownOp(op), {});
  for (const Value& input : inputs) draft.inputs.push_back(input.value_);
  for (const auto& attribute : attributes) {
    std::visit([&](const auto& content) { draft.attributes.set({attribute.first, content}); }, attribute.second);
  }
  return Value(&state_->patch->addNode(std::move(draft)).output());
}

void Patch::replace(Value old, Value now) {
  require(old.producer() && now, "a custom pass must replace a node's output, and by a value that exists");
  state_->patch->rewire(*old.value_, *now.value_);
  state_->outcome = state_->patch->done();
}

void Patch::miss(std::string reason) { state_->outcome = onnxfold::miss(*state_->root, std::move(reason)); }

}  // namespace api
}  // namespace onnxfold
