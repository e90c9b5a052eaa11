#include "passes/surgery/overwrite_shapes.h"

#include <algorithm>
#include <unordered_map>

#include "core/base/checked.h"
#include "core/infer/infer.h"
#include "core/ir/names.h"
#include "passes/surgery/graph_editor.h"
#include "passes/surgery/values.h"

namespace onnxfold {
namespace {

using FactsByValue = std::unordered_map<const Value*, Facts>;

FactsByValue factsOf(const Graph& graph) {
  FactsByValue facts;
  for (const Value* value : valuesOf(graph)) facts.emplace(value, value->facts());
  return facts;
}

/// Only the main graph's inputs still have the static sizes that the file gives them.
void forgetStaticSizes(Graph& root) {
  for (const Graph* graph : allGraphs(root)) {
    for (Value* value : valuesOf(*graph)) {
      if (!value->declaration || (graph == &root && value->isGraphInput())) continue;
      if (!value->isGraphInput() && !value->isGraphOutput()) {
        value->declaration = nullptr;
      } else if (std::optional<Dims> shape = value->declaration->facts.shape) {
        for (Dim& size : *shape) size = size.isConstant() ? Dim::fresh() : size;
        declareShape(*value, *std::move(shape));
      }
    }
  }
}

/// Such a Reshape accepts any image, and makes more samples of a larger one.
void requireSameBatch(const Graph& graph, const FactsByValue& old) {
  for (const Node* node : graph.nodes()) {
    if (!node->is(Op::Reshape)) continue;
    const std::optional<Dim> batch = old.at(&node->input(0)).dim(0), now = node->output().facts().dim(0);
    if (batch && now && now->isConstant() && old.at(&node->output()).dim(0) == batch &&
        node->input(0).facts().dim(0) == batch && now != batch && old.at(&node->output()).rank() > 1 &&
        node->output().facts().dim(1) == old.at(&node->output()).dim(1) && batch == graph.inputs()[0]->facts().dim(0))
      badInput(node->describe(), ": it would move the change into the batch, as ", describe(node->output().facts()));
  }
}

/// Follows a new batch size through the graph, and writes it where a constant holds the old one.
class Rebatcher {
 public:
  Rebatcher(Model& model, int64_t from, int64_t to)
      : model_(model), old_(factsOf(*model.graph)), from_(from), to_(to) {}

  /// Whether it changed a node.
  bool run(const Schemas* schemas) {
    for (Node* node : model_.graph->nodes()) {
      if (node->is(Op::Reshape)) mendReshape(*node);
      if (node->is(Op::Resize)) mendResize(*node);
      if (node->is(Op::Concat)) mendConcat(*node);
      if (model_.findFunction(*node) == nullptr) {
        inferInPlace(*node, schemas);
        continue;
      }
      // Only the inference of a whole model follows calls.
      for (size_t i = 0; i < node->outputCount(); ++i) node->output(i).facts() = Facts::tensor(node->output(i).type());
    }
    return hasChanged_;
  }

 private:
  std::optional<int64_t> batchAxis(const Value& value) const {
    const Facts& old = old_.at(&value);
    for (int64_t axis = 0; old.rank() == value.rank() && axis < old.rank(); ++axis) {
      const Dim before = *old.dim(axis), now = *value.facts().dim(axis);
      if (before.isConstant() && now.isConstant() && before != now) return axis;
    }
    return std::nullopt;
  }

  /// A list of sizes that has not followed the batch.
  std::optional<Ints> bakedSizes(const Node& node, size_t input) const {
    const std::optional<Ints> sizes = node.hasInput(input) ? node.input(input).facts().ints() : std::nullopt;
    return sizes && !sizes->empty() && sizes == old_.at(&node.input(input)).ints() ? sizes : std::nullopt;
  }

  void setSizes(Node& node, size_t input, const Ints& sizes) {
    node.setInput(input, &GraphEditor(model_, *model_.graph, node.label()).list(sizes));
    hasChanged_ = true;
  }

  void mendReshape(Node& node) {
    std::optional<Ints> target = bakedSizes(node, 1);
    const std::optional<int64_t> source = batchAxis(node.input(0));
    const std::optional<Shape> from = old_.at(&node.input(0)).staticShape(), to = old_.at(&node.output()).staticShape();
    if (!target || !source || !from || !to) return;
    // The batch keeps its place in memory: as many elements' worth of axes stand before it.
    int64_t outer = *source == 0 && rows_.contains((*from)[0]) ? rows_[(*from)[0]] : 1, before = 1;
    for (int64_t axis = 0; axis < *source; ++axis) outer *= (*from)[axis];
    size_t axis = 0;
    while (axis + 1 < to->size() && before < outer && before * (*to)[axis] <= outer) before *= (*to)[axis++];
    // Attention with the sequence first merges it with the batch into the rows of a matrix.
    if (axis == 1 && to->size() == 2 && (*to)[1] != from_) axis = 0;
    if (axis == 0 && outer > 1) rows_[(*to)[0]] = outer;
    const bool follows = (*target)[axis] == -1 || ((*target)[axis] == 0 && static_cast<int64_t>(axis) == *source);
    if (follows || (*to)[axis] % from_ != 0) return;
    (*target)[axis] = checkedMul((*to)[axis] / from_, to_);
    setSizes(node, 1, *target);
  }

  void mendResize(Node& node) {
    std::optional<Ints> sizes = bakedSizes(node, 3);
    if (!sizes || batchAxis(node.input(0)) != 0 || std::ssize(*sizes) != node.input(0).rank()) return;
    if (old_.at(&node.input(0)).dim(0) != Dim(sizes->front())) return;
    sizes->front() = node.input(0).facts().dim(0)->value();
    setSizes(node, 3, *sizes);
  }

  /// A class token was expanded to the old batch of 1.
  void mendConcat(Node& node) {
    const Operands parts = node.inputs();
    const auto batched = std::ranges::find_if(parts, [&](const Value* part) { return batchAxis(*part) == 0; });
    if (batched == parts.end() || model_.opset() < firstOpset(Op::Expand)) return;
    const int64_t rank = *(*batched)->rank();
    if (node.attributes().getInt("axis", 0) % rank == 0) return;
    Ints sizes(rank, 1);
    sizes[0] = (*batched)->facts().dim(0)->value();
    for (size_t i = 0; i < parts.size(); ++i) {
      if (parts[i]->facts().dim(0) != Dim(1) || batchAxis(*parts[i])) continue;
      GraphEditor editor(model_, *model_.graph, parts[i]->name());
      node.setInput(i, &editor.add(Op::Expand, {parts[i], &editor.list(sizes)}));
      hasChanged_ = true;
    }
  }

  Model& model_;
  FactsByValue old_;
  int64_t from_, to_;
  /// For the old number of rows of a matrix: the size that stands before the batch in them.
  std::map<int64_t, int64_t> rows_;
  bool hasChanged_ = false;
};

std::optional<BatchChange> overwrite(Model& model, const std::map<std::string, Shape>& shapes, const Schemas* schemas) {
  Graph& graph = *model.graph;
  const FactsByValue old = factsOf(graph);
  forgetStaticSizes(graph);
  // The first axis is a batch if all inputs that change it do so alike.
  std::set<std::pair<int64_t, int64_t>> batches;
  std::vector<Value*> batched;
  for (const auto& [name, sizes] : shapes) {
    Value& input = findByName(graph.inputs(), name, "input");
    if (sizes[0] < 0 || input.facts().dim(0) == Dim(sizes[0])) continue;
    batches.emplace(input.facts().dim(0)->value(), sizes[0]);
    batched.push_back(&input);
  }
  const bool changesBatch = batches.size() == 1 && batches.begin()->first > 0 && batches.begin()->second > 0;
  for (const auto& [name, sizes] : shapes) {
    Value& input = findByName(graph.inputs(), name, "input");
    Dims shape = *input.shape();
    for (size_t axis = changesBatch ? 1 : 0; axis < sizes.size(); ++axis)
      shape[axis] = sizes[axis] >= 0 ? sizes[axis] : shape[axis];
    declareShape(input, std::move(shape));
  }
  inferFacts(model, schemas);
  requireSameBatch(graph, old);
  if (!changesBatch) return std::nullopt;

  BatchChange change{model.clone(), {}, batches.begin()->first, batches.begin()->second};
  Rebatcher rebatcher(model, change.from, change.to);
  for (Value* input : batched) {
    Dims shape = *input->shape();
    shape[0] = change.to;
    declareShape(*input, std::move(shape));
  }
  change.changesNodes = rebatcher.run(schemas);
  inferFacts(model, schemas);
  makeNamesUnique(graph);
  change.after = model.clone();
  return change;
}

}  // namespace

std::optional<BatchChange> overwriteShapes(Model& model, const std::map<std::string, Shape>& shapes,
                                           const Schemas* schemas) {
  if (shapes.empty()) return std::nullopt;
  inferFacts(model, schemas);
  try {
    return overwrite(model, shapes, schemas);
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::BadInput) throw;
    unsupported("the static shape of ", quote(shapes.begin()->first), " cannot be overwritten with ",
                shapes.begin()->second, ", since the graph has the old sizes baked in: ", error.what(),
                "; export the model again with these sizes");
  }
}

}  // namespace onnxfold
