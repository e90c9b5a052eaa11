// Sizes that must be computed at run time are computed once, and from the fewest nodes.
#include <algorithm>
#include <unordered_set>

#include "core/ops/elements.h"
#include "passes/match/values.h"
#include "passes/simplify/shape/size_index.h"
#include "passes/simplify/simplify.h"

namespace onnxfold {
namespace shapes {
namespace {

using NodeSet = std::unordered_set<const Node*>;

int64_t positionOf(const Value& value, const Graph& graph) {
  return value.producer() != nullptr && value.graph() == &graph ? value.producer()->position : -1;
}

/// The arithmetic on sizes that exists only for one node.
struct Cone {
  Cone(const Node& root, const Operands& kept) : nodes{&root} {
    constexpr size_t kLargest = 64;
    std::vector<const Node*> order = {&root};
    const auto isInside = [&](const Use& use) { return nodes.contains(use.node); };
    for (size_t next = 0; next < order.size() && nodes.size() < kLargest; ++next) {
      for (const Value* input : order[next]->inputs()) {
        if (input == nullptr || input->constant() != nullptr || positionOf(*input, *root.graph()) < 0) continue;
        const Node* producer = input->producer();
        const bool goes = producer->outputCount() == 1 && !producer->is(Op::Unknown) &&
                          trackableShape(input->facts()) && std::find(kept.begin(), kept.end(), input) == kept.end() &&
                          input->uses().size() <= kLargest &&
                          std::all_of(input->uses().begin(), input->uses().end(), isInside);
        if (goes && nodes.insert(producer).second) order.push_back(producer);
      }
    }
  }

  /// Of the latest value that it reads.
  int64_t latestSource() const {
    int64_t latest = -1;
    for (const Node* node : nodes) {
      for (const Value* input : node->inputs()) {
        if (input == nullptr || input->constant() != nullptr || nodes.contains(input->producer())) continue;
        latest = std::max(latest, positionOf(*input, *node->graph()));
      }
    }
    return latest;
  }

  NodeSet nodes;
};

/// Where each of `wanted` stands in `available`, if all do.
std::optional<Ints> placesIn(const Dims& available, const Dims& wanted) {
  Ints places;
  for (const Dim& size : wanted) {
    const auto found = std::find(available.begin(), available.end(), size);
    if (found == available.end()) return std::nullopt;
    places.push_back(found - available.begin());
  }
  return places;
}

bool isNumber(const Dim& dim) { return dim.isConstant(); }

/// Builds a scalar or a list of sizes anew, avoiding the nodes that exist only for the old one.
class SizeBuilder {
 public:
  SizeBuilder(Patch& patch, const SizeIndex& index, const NodeSet& avoided)
      : patch_(patch), index_(index), avoided_(avoided) {}

  const Value* scalar(const Dim& size) {
    if (const Value* picked = fromList({size}, {})) return picked;
    return fromShape({size}, {});
  }

  const Value* list(const Dims& sizes) {
    if (const Value* whole = inOneNode(sizes)) return whole;
    Operands parts;
    for (auto first = sizes.begin(); first != sizes.end();) {
      auto last =
          std::find_if(first, sizes.end(), [&](const Dim& size) { return size.isConstant() != first->isConstant(); });
      parts.push_back(first->isConstant() ? &patch_.list(*toNumbers(Dims(first, last))) : longestPart(first, last));
      if (parts.back() == nullptr) return nullptr;
      first = last;
    }
    return parts.size() == 1 ? parts[0] : &note(patch_.add(Op::Concat, parts, AxisParams{0}));
  }

  /// The values that it made, and the old ones that those read.
  Operands made, read;

 private:
  using Place = Dims::const_iterator;

  const Value& note(const Value& value) { return *made.emplace_back(&value); }
  const Value& use(const Value& value) { return *read.emplace_back(&value); }
  bool isUsable(const Value* value) const { return value != nullptr && !avoided_.contains(value->producer()); }
  const Value* existing(const Dims& sizes) const { return index_.find(ElementType::Int64, {std::ssize(sizes)}, sizes); }
  static const Dim& firstSymbol(const Dims& sizes) { return *std::find_if_not(sizes.begin(), sizes.end(), isNumber); }

  const Value& pick(const Value& list, const Ints& places, const Shape& shape) {
    return note(patch_.add(Op::Gather, {&list, &patch_.constant(Tensor::ofInts(ElementType::Int64, shape, places))}));
  }

  const Value* fromList(const Dims& sizes, const Shape& shape) {
    for (const Value* list : index_.listsWith(firstSymbol(sizes))) {
      const auto places = placesIn(*list->facts().elements, sizes);
      if (places && isUsable(list)) return &pick(use(*list), *places, shape);
    }
    return nullptr;
  }

  const Value* fromShape(const Dims& sizes, const Shape& shape) {
    for (const Value* tensor : index_.tensorsWith(firstSymbol(sizes))) {
      if (const auto places = placesIn(*tensor->shape(), sizes))
        return &pick(note(patch_.add(Op::Shape, {&use(*tensor)})), *places, shape);
    }
    return nullptr;
  }

  const Value* inOneNode(const Dims& sizes) {
    if (const Value* picked = fromList(sizes, {std::ssize(sizes)})) return picked;
    for (const Value* tensor : index_.tensorsWith(firstSymbol(sizes))) {
      const Dims& shape = *tensor->shape();
      const int64_t start = std::search(shape.begin(), shape.end(), sizes.begin(), sizes.end()) - shape.begin();
      if (start == std::ssize(shape) ||
          (!opsetHas(patch_, Op::Shape, Feature::AxisRange) && shape.size() != sizes.size()))
        continue;
      return &note(patch_.add(Op::Shape, {&use(*tensor)}, ShapeParams{start, start + std::ssize(sizes)}));
    }
    const Value* single = sizes.size() == 1 ? index_.find(ElementType::Int64, {}, sizes) : nullptr;
    return isUsable(single) ? &note(patch_.add(Op::Unsqueeze, {&use(*single)}, AxesParams{{0}})) : nullptr;
  }

  /// The cheapest way to a front part of a run of symbols. It moves `last` to that part's end.
  const Value* longestPart(Place first, Place& last) {
    const auto end = last;
    for (last = end; last != first; --last) {
      if (const Value* found = existing({first, last}); isUsable(found)) return &use(*found);
    }
    for (last = end; last != first; --last) {
      if (const Value* part = inOneNode({first, last})) return part;
      if (const Value* part = fromShape({first, last}, {last - first})) return part;
      if (const Value* found = existing({first, last})) return &use(*found);
    }
    return nullptr;
  }

  Patch& patch_;
  const SizeIndex& index_;
  const NodeSet& avoided_;
};

class SizeSharing {
 public:
  SizeSharing(Rewriter& rewriter, bool readsInnerTensors)
      : rewriter_(rewriter), readsInnerTensors_(readsInnerTensors) {}

  void run(const Graph& graph) {
    const std::vector<Node*> nodes = graph.nodes();
    const auto givesSizes = [](const Node* node) {
      return node->outputCount() == 1 && SizeIndex::holdsSizes(node->output());
    };
    if (std::none_of(nodes.begin(), nodes.end(), givesSizes)) return;
    for (const Value* input : graph.inputs()) index_.addTensor(*input);
    for (const Node* node : nodes) {
      if (node->isRemoved()) continue;
      if (givesSizes(node) && !improve(*node)) index_.addSizes(node->output());
      if (node->is(Op::Shape) && !node->isRemoved()) index_.addTensor(node->input(0));
      if (readsInnerTensors_ && !node->isRemoved() && node->usesOutput(0) && !isOnlyMeasured(node->output()))
        index_.addTensor(node->output());
    }
  }

 private:
  static bool isOnlyMeasured(const Value& value) { return value.soleUserIf(Op::Shape) != nullptr; }

  /// One that has a twin is never rebuilt: as a graph output it stays an Identity, and the two would take turns.
  bool improve(const Node& node) {
    const Value& value = node.output();
    const Value* twin = index_.find(value.type(), *value.shape(), *value.facts().elements);
    if (twin == nullptr) return rebuild(node);
    return rewriter_.attempt("equal-sizes", node, [&](Patch& patch) { return patch.replace(node, *twin); });
  }

  /// It must save nodes, or else read earlier values, which may let later ones go.
  bool rebuild(const Node& node) {
    constexpr size_t kLongestList = 16;
    const Value& value = node.output();
    const Dims sizes = *value.facts().elements;
    if (value.type() != ElementType::Int64 || *value.rank() > 1 || sizes.size() > kLongestList) return false;
    Operands made;
    const bool rebuilt = rewriter_.attempt("cheaper-sizes", node, [&](Patch& patch) {
      const Cone all(node, {});
      SizeBuilder builder(patch, index_, all.nodes);
      const Value* result = value.rank() == 0 ? builder.scalar(sizes[0]) : builder.list(sizes);
      if (result == nullptr || builder.made.empty()) return noMatch();
      const Cone freed(node, builder.read);
      int64_t latest = -1;
      for (const Value* source : builder.read) latest = std::max(latest, positionOf(*source, *node.graph()));
      if (std::pair(builder.made.size(), latest) >= std::pair(freed.nodes.size(), freed.latestSource()))
        return noMatch();
      made = builder.made;
      return patch.replace(node, *result);
    });
    for (size_t i = 0; rebuilt && i < made.size(); ++i) index_.addSizes(*made[i]);
    return rebuilt;
  }

  Rewriter& rewriter_;
  bool readsInnerTensors_;
  SizeIndex index_;
};

}  // namespace
}  // namespace shapes

Pass shareSizesPass() {
  return {.name = "share-sizes",
          .description = "Computes equal dynamic sizes once, and from the graph's inputs where that is no longer.",
          .graphRule = [](const Graph& graph, Rewriter& rewriter) { shapes::SizeSharing(rewriter, false).run(graph); }};
}

Pass rebuildSizesPass() {
  return {.name = "rebuild-sizes",
          .description = "Reads dynamic sizes off the shape of any earlier tensor, where that takes fewer nodes.",
          .phase = Phase::Target,
          .graphRule = [](const Graph& graph, Rewriter& rewriter) { shapes::SizeSharing(rewriter, true).run(graph); }};
}

}  // namespace onnxfold
