#include "tool/driver/verify/common_part.h"

#include <algorithm>
#include <map>

#include "core/infer/infer.h"
#include "tool/driver/run/input_domain.h"
#include "tool/driver/verify/dataflow.h"
#include "tool/driver/verify/interface.h"

namespace onnxfold {
namespace {

using ValuesByName = std::map<std::string, Value*>;

ValuesByName valuesByName(const Graph& graph) {
  ValuesByName values;
  for (Value* input : graph.inputs()) values.emplace(input->name(), input);
  for (Value* weight : graph.initializers()) values.emplace(weight->name(), weight);
  for (Node* node : graph.nodes()) {
    for (size_t i = 0; i < node->outputCount(); ++i) values.emplace(node->output(i).name(), &node->output(i));
  }
  return values;
}

enum class Cut { None, SomeOutputs, InnerTensors };

/// How the copy's inputs and outputs are other tensors of the source. None if the source lacks one.
Cut cutOf(const Graph& copy, const Graph& source) {
  const ValuesByName values = valuesByName(source);
  bool isInner = false;
  for (const Value* output : copy.outputs()) {
    if (!values.contains(output->name())) return Cut::None;
    isInner = isInner || !values.at(output->name())->isGraphOutput();
  }
  for (const Value* input : copy.inputs()) {
    if (input->initializer() != nullptr) continue;
    if (!values.contains(input->name())) return Cut::None;
    isInner = isInner || !values.at(input->name())->isGraphInput();
  }
  return isInner ? Cut::InnerTensors : copy.outputs().size() != source.outputs().size() ? Cut::SomeOutputs : Cut::None;
}

void cutLike(Graph& source, const Graph& copy) {
  ValuesByName values = valuesByName(source);
  ValueSet kept;
  for (const Value* input : copy.inputs()) {
    if (input->initializer() != nullptr) continue;
    Value*& own = values.at(input->name());
    if (!own->isGraphInput()) {
      Value& cut = source.addInput(input->name(), input->facts());
      Graph::replaceUses(*own, cut);
      own = &cut;
    }
    kept.insert(own);
  }
  Operands outputs;
  for (const Value* output : copy.outputs()) {
    Value* own = values.at(output->name());
    // What a file says of an inner tensor is not trusted.
    if (!own->isGraphOutput() && !own->isGraphInput()) own->declaration = nullptr;
    outputs.push_back(own);
  }
  source.setOutputs(outputs);
  const std::vector<Node*> nodes = source.nodes();
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    bool isUsed = false;
    for (size_t i = 0; i < (*node)->outputCount(); ++i) isUsed = isUsed || (*node)->usesOutput(i);
    if (!isUsed) source.remove(**node);
  }
  for (Value* input : std::vector(source.inputs())) {
    if (!input->isUsed() && !kept.contains(input)) source.removeInput(*input);
  }
  source.sort();
}

/// Gives `graph` the sizes that only `other` fixes, and the names of the inputs that changed.
Strings pinLike(Graph& graph, const Graph& other) {
  const ValuesByName values = valuesByName(other);
  Strings pinned;
  for (Value* input : graph.inputs()) {
    const auto counterpart = values.find(input->name());
    if (counterpart == values.end() || !input->shape() || counterpart->second->rank() != input->rank()) continue;
    const Dims declared = declaredDims(*input), theirs = declaredDims(*counterpart->second);
    Dims dims = declared;
    for (size_t axis = 0; axis < std::min(dims.size(), theirs.size()); ++axis) {
      if (!dims[axis].isConstant() && theirs[axis].isConstant())
        (*input->facts().shape)[axis] = dims[axis] = theirs[axis];
    }
    if (dims == declared) continue;
    auto declaration = std::make_shared<Declaration>(Declaration{input->facts(), {}});
    declaration->facts.shape = dims;
    input->declaration = std::move(declaration);
    pinned.push_back(cat(quote(input->name()), " at ", printable(toString(dims))));
  }
  return pinned;
}

std::string listNames(const std::vector<Value*>& values) {
  constexpr size_t kMaxShown = 3;
  Strings names;
  for (const Value* value : values) {
    if (value->initializer() == nullptr) names.push_back(quote(value->name()));
  }
  if (names.size() > kMaxShown) {
    names[kMaxShown] = cat(names.size() - kMaxShown, " more");
    names.resize(kMaxShown + 1);
  }
  return names.empty() ? "constants" : join(names, ", ");
}

}  // namespace

std::optional<CommonPart> findCommonPart(const Model& first, const Model& second, const Schemas* schemas) {
  CommonPart part{first.clone(), second.clone()};
  Graph &a = *part.first.graph, &b = *part.second.graph;
  const bool secondIsCut = cutOf(b, a) != Cut::None;
  if (const Cut cut = secondIsCut ? cutOf(b, a) : cutOf(a, b); cut != Cut::None) {
    part.onlyLacksOutputs = cut == Cut::SomeOutputs;
    secondIsCut ? cutLike(a, b) : cutLike(b, a);
    part.limits.push_back(cat("the ", secondIsCut ? "second" : "first", " model is cut, so only the part from ",
                              listNames(a.inputs()), " to ", listNames(a.outputs()), " was compared"));
  }
  for (const bool secondIsPinned : {true, false}) {
    const Strings pinned = secondIsPinned ? pinLike(a, b) : pinLike(b, a);
    if (pinned.empty()) continue;
    part.limits.push_back(cat("the ", secondIsPinned ? "second" : "first",
                              " model is pinned, so they were compared only with ", pinned[0],
                              pinned.size() > 1 ? cat(" and ", pinned.size() - 1, " more") : ""));
  }
  try {
    inferFacts(part.first, schemas);
    inferFacts(part.second, schemas);
  } catch (const Error&) {
    return std::nullopt;  // The source does not take these sizes, so the other model is no copy of it.
  }
  if (!interfaceChanges(part.first, part.second).empty()) return std::nullopt;
  return part;
}

}  // namespace onnxfold
