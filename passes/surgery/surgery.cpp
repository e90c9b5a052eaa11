#include "passes/surgery/surgery.h"

#include <algorithm>
#include <charconv>
#include <set>

#include "core/infer/infer.h"
#include "core/ir/names.h"
#include "passes/surgery/cut.h"
#include "passes/surgery/float32.h"
#include "passes/surgery/last_token.h"
#include "passes/surgery/values.h"

namespace onnxfold {
namespace {

using Substitutions = std::map<std::string, Dim, std::less<>>;

/// Notes in `pinned` the sizes that names get. A name that gets two is no promise of equality, and lands in
/// `ambiguous`. Static sizes stay; gives whether any of them is to be overwritten.
bool pinInput(Value& input, const Shape& sizes, Substitutions& pinned, std::set<std::string>& ambiguous) {
  const Facts& facts = input.declaration->facts;
  Dims shape = facts.shape.value_or(Dims());
  while (!facts.shape && shape.size() < sizes.size()) shape.push_back(Dim::fresh());
  bool fits = facts.isTensor() && shape.size() == sizes.size();
  bool overwrites = false;
  for (size_t axis = 0; fits && axis < sizes.size(); ++axis) {
    if (sizes[axis] < 0) continue;
    if (shape[axis].isConstant() && input.initializer() == nullptr) {
      overwrites = overwrites || shape[axis] != sizes[axis];
      continue;
    }
    const int64_t stored = input.initializer() != nullptr ? input.initializer()->dim(axis) : sizes[axis];
    fits = shape[axis].constant().value_or(stored) == sizes[axis];
    if (const auto name = shape[axis].symbolName()) {
      if (pinned.emplace(*name, sizes[axis]).first->second != sizes[axis]) ambiguous.emplace(*name);
    }
    shape[axis] = sizes[axis];
  }
  require(fits, "the shape ", sizes, " does not fit the input ", quote(input.name()), ", which is ", describe(facts));
  declareShape(input, std::move(shape));
  return overwrites;
}

Dim parseDimension(const std::string& name, const std::string& text) {
  int64_t size = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), size);
  if (end != text.data() + text.size()) return Dim::symbol(text);
  require(error == std::errc() && size >= 0, "the dimension ", quote(name), " cannot be ", quote(text));
  return size;
}

Strings dimensionNames(const Graph& graph) {
  Strings names;
  for (const std::vector<Value*>* side : {&graph.inputs(), &graph.outputs()}) {
    for (const Value* value : *side) {
      if (!value->declaration) continue;
      for (const Dim& size : value->declaration->facts.shape.value_or(Dims())) {
        if (size.symbolName()) names.emplace_back(*size.symbolName());
      }
    }
  }
  return names;
}

void substitute(Graph& root, const Substitutions& substitutions) {
  for (const Graph* graph : allGraphs(root)) {
    for (Value* value : valuesOf(*graph)) {
      if (!value->declaration || !value->declaration->facts.shape) continue;
      Dims shape = *value->declaration->facts.shape;
      for (Dim& size : shape) {
        const auto found = size.symbolName() ? substitutions.find(*size.symbolName()) : substitutions.end();
        if (found != substitutions.end()) size = found->second;
      }
      declareShape(*value, std::move(shape));
    }
  }
}

/// Gives the shapes that contradict static sizes.
std::map<std::string, Shape> changeDimensions(Graph& graph, const SurgeryOptions& options) {
  const Strings known = dimensionNames(graph);
  Substitutions substitutions;
  for (const auto& [name, text] : options.dimensions) {
    if (std::count(known.begin(), known.end(), name) == 0)
      badInput("the model has no dimension ", quote(name), didYouMean(name, known));
    substitutions[name] = parseDimension(name, text);
  }
  Substitutions pinned;
  std::set<std::string> ambiguous;
  std::map<std::string, Shape> overwritten;
  std::map<std::string_view, Value*> inputs;
  for (Value* input : graph.inputs()) inputs.emplace(input->name(), input);
  for (const auto& [name, sizes] : options.inputShapes) {
    // The search that fails suggests a name.
    Value& input = inputs.contains(name) ? *inputs[name] : findByName(graph.inputs(), name, "input");
    if (pinInput(input, sizes, pinned, ambiguous)) overwritten.emplace(name, sizes);
  }
  for (const auto& [name, size] : pinned) {
    if (ambiguous.contains(name)) continue;
    Dim& wanted = substitutions.emplace(name, size).first->second;
    require(!wanted.isConstant() || wanted == size, "the dimension ", quote(name), " is pinned to both ",
            wanted.value(), " and ", size.value());
    wanted = size;
  }
  substitute(graph, substitutions);
  return overwritten;
}

/// Sizes that have become numbers show in the outputs too.
void pinOutputs(Graph& graph) {
  for (Value* output : graph.outputs()) {
    if (!output->declaration || !output->shape()) continue;
    Dims shape = output->declaration->facts.shape.value_or(*output->shape());
    if (shape.size() != output->shape()->size()) continue;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if ((*output->shape())[axis].isConstant()) shape[axis] = (*output->shape())[axis];
    }
    declareShape(*output, std::move(shape));
  }
}

/// A name in an inner value's declaration may stand for what is a number now, and tract holds the two to conflict.
void updateHints(Graph& root) {
  std::set<std::string_view> dynamic;
  for (const Value* input : root.inputs()) {
    for (int64_t axis = 0; axis < input->rank().value_or(0); ++axis) {
      if (const auto name = (*input->shape())[axis].symbolName()) dynamic.insert(*name);
    }
  }
  for (const Graph* graph : allGraphs(root)) {
    for (Value* value : valuesOf(*graph)) {
      const bool isInterface = graph == &root && (value->isGraphInput() || value->isGraphOutput());
      if (isInterface || !value->declaration || !value->declaration->facts.shape) continue;
      Dims shape = *value->declaration->facts.shape;
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        const auto name = shape[axis].symbolName();
        if (shape[axis].isConstant() || (name && dynamic.contains(*name))) continue;
        const Dim known = value->rank() == std::ssize(shape) ? (*value->shape())[axis] : Dim::fresh();
        if (name || known.isConstant()) shape[axis] = known.isConstant() ? known : Dim::fresh();
      }
      declareShape(*value, std::move(shape));
    }
  }
}

std::set<std::string> interfaceNames(const Graph& graph) {
  std::set<std::string> names;
  for (const Value* input : graph.inputs()) names.insert(input->name());
  for (const Value* output : graph.outputs()) names.insert(output->name());
  return names;
}

void rename(Graph& graph, const std::map<std::string, std::string>& names) {
  std::vector<Value*> values = graph.inputs();
  values.insert(values.end(), graph.outputs().begin(), graph.outputs().end());
  // All are found first, so that two can swap their names.
  std::vector<std::pair<Value*, std::string>> found;
  found.reserve(names.size());
  for (const auto& [from, to] : names) found.emplace_back(&findByName(values, from, "input or output"), to);
  for (const auto& [value, name] : found) {
    require(!name.empty(), "the new name of ", quote(value->name()), " is empty");
    value->setName(name);
  }
  std::map<std::string, const Value*> holders;
  for (const Value* value : values) {
    require(holders.emplace(value->name(), value).first->second == value, "two inputs or outputs would be named ",
            quote(value->name()));
  }
}

/// Takes out of `options` the edits of what the cut drops.
void cutAndForget(Graph& graph, SurgeryOptions& options) {
  const std::set<std::string> before = interfaceNames(graph);
  cut(graph, options.inputs, options.outputs);
  const std::set<std::string> after = interfaceNames(graph);
  const auto isDropped = [&](const auto& entry) {
    return before.contains(entry.first) && !after.contains(entry.first);
  };
  std::erase_if(options.inputFormats, isDropped);
  std::erase_if(options.frozenInputs, isDropped);
  std::erase_if(options.renames, isDropped);
}

}  // namespace

bool SurgeryOptions::editsInterface() const {
  return !frozenInputs.empty() || !inputFormats.empty() || !renames.empty() || float32;
}

bool SurgeryOptions::isEmpty() const {
  return inputShapes.empty() && dimensions.empty() && inputs.empty() && outputs.empty() && !freezeInitializers &&
         !lastToken && !editsInterface();
}

std::optional<BatchChange> applySurgery(Model& model, SurgeryOptions options, const Schemas* schemas) {
  Graph& graph = *model.graph;
  graph.sort();
  for (Value* input : std::vector(graph.inputs())) {
    if (options.freezeInitializers && input->initializer() != nullptr) graph.freeze(*input, *input->initializer());
  }
  const bool changesDimensions = !options.inputShapes.empty() || !options.dimensions.empty();
  const bool cuts = !options.inputs.empty() || !options.outputs.empty();
  const bool changesNodes = cuts || options.lastToken || options.editsInterface();
  std::optional<BatchChange> batchChange;
  if (changesDimensions) batchChange = overwriteShapes(model, changeDimensions(graph, options), schemas);
  if (changesDimensions || changesNodes) inferFacts(model, schemas);
  if (changesDimensions) {
    pinOutputs(graph);
    updateHints(graph);
  }
  if (!changesNodes) return batchChange;
  if (cuts) cutAndForget(graph, options);
  if (options.lastToken) keepLastToken(model);
  if (options.float32) widenFloat16(model, schemas);
  for (const auto& [name, value] : options.frozenInputs) freezeInput(graph, name, value);
  if (!options.frozenInputs.empty()) {
    inferFacts(model, schemas);
    pinOutputs(graph);
  }
  formatInputs(model, options.inputFormats);
  if (!options.renames.empty()) rename(graph, options.renames);
  graph.sort();
  makeNamesUnique(graph);
  return batchChange;
}

}  // namespace onnxfold
