#include "core/ops/ml_params.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numeric>

#include "core/ops/attribute_choice.h"

namespace onnxfold {
namespace {

using Test = ForestParams::Test;

Tensor asTensor(const Attribute& attribute) {
  if (const auto* ints = std::get_if<Ints>(&attribute.content)) return Tensor::list(*ints);
  if (const auto* floats = std::get_if<Floats>(&attribute.content)) return Tensor::of({std::ssize(*floats)}, *floats);
  if (const auto* texts = std::get_if<Strings>(&attribute.content))
    return Tensor::ofStrings({std::ssize(*texts)}, *texts);
  const auto* tensor = std::get_if<Tensor>(&attribute.content);
  require(tensor != nullptr, attribute.name, " must be a list");
  return tensor->reshaped({tensor->size()});
}

/// A list with one number for each node or vote.
Tensor column(const OpView& view, const std::string& name, size_t length) {
  Tensor list = readList(view, {name, name + "_as_tensor"});
  require(list.size() == length && isRealType(list.type()), name, " must have ", length, " numbers");
  return list;
}

size_t checkedIndex(int64_t index, size_t size, std::string_view name) {
  require(index >= 0 && index < size, name, " has ", index, ", which is not in [0, ", size, ")");
  return index;
}

/// What all versions say alike of their first `count` nodes.
void readSplits(const OpView& view, const std::string& thresholdName, size_t count, ForestParams& forest) {
  const Ints features = column(view, "nodes_featureids", count).toInts();
  const std::vector<double> thresholds = column(view, thresholdName, count).toDoubles();
  const Ints missing = view.attributes().getInts("nodes_missing_value_tracks_true");
  forest.nodes.resize(count);
  for (size_t i = 0; i < count; ++i) {
    forest.nodes[i] = {
        .missingIsTrue = i < missing.size() && missing[i] != 0, .feature = features[i], .threshold = thresholds[i]};
  }
}

Test testNamed(const std::string& name) {
  static const Strings kNames = {"BRANCH_LEQ", "BRANCH_LT",  "BRANCH_GTE",    "BRANCH_GT",
                                 "BRANCH_EQ",  "BRANCH_NEQ", "BRANCH_MEMBER", "LEAF"};
  const auto test = static_cast<Test>(std::ranges::find(kNames, name) - kNames.begin());
  require(test <= Test::Leaf && test != Test::Member, "nodes_modes has ", quote(name), ", which is no mode");
  return test;
}

/// The classifier and the regressor name each node by its tree and its number in it. A tree's first node is its root.
void readNumberedNodes(const OpView& view, const std::string& votePrefix, ForestParams& forest) {
  const Strings modes = view.attributes().getStrings("nodes_modes");
  const size_t count = modes.size();
  readSplits(view, "nodes_values", count, forest);
  const Ints trees = column(view, "nodes_treeids", count).toInts(), ids = column(view, "nodes_nodeids", count).toInts(),
             ifTrue = column(view, "nodes_truenodeids", count).toInts(),
             ifFalse = column(view, "nodes_falsenodeids", count).toInts();
  std::map<int64_t, std::map<int64_t, size_t>> places;
  for (size_t i = 0; i < count; ++i) {
    if (!places.contains(trees[i])) forest.roots.push_back(i);
    require(places[trees[i]].emplace(ids[i], i).second, "tree ", trees[i], " has node ", ids[i], " twice");
  }
  const auto placeOf = [&](int64_t tree, int64_t id) {
    const auto found = places[tree].find(id);
    require(found != places[tree].end(), "tree ", tree, " has no node ", id);
    return found->second;
  };
  for (size_t i = 0; i < count; ++i) {
    ForestParams::TreeNode& node = forest.nodes[i];
    node.test = testNamed(modes[i]);
    if (node.test == Test::Leaf) continue;
    node.ifTrue = placeOf(trees[i], ifTrue[i]);
    node.ifFalse = placeOf(trees[i], ifFalse[i]);
  }
  const Ints targets = view.attributes().getInts(votePrefix + "ids");
  const Ints voteTrees = column(view, votePrefix + "treeids", targets.size()).toInts(),
             voteNodes = column(view, votePrefix + "nodeids", targets.size()).toInts();
  const std::vector<double> weights = column(view, votePrefix + "weights", targets.size()).toDoubles();
  for (size_t i = 0; i < targets.size(); ++i) {
    checkedIndex(targets[i], forest.targets, votePrefix + "ids");
    forest.nodes[placeOf(voteTrees[i], voteNodes[i])].votes.push_back({targets[i], weights[i]});
  }
}

/// TreeEnsemble lists inner nodes and leaves apart. Here the leaves follow the others.
void readIndexedNodes(const OpView& view, ForestParams& forest) {
  const size_t count = readList(view, {"nodes_modes"}).size();
  const Ints modes = column(view, "nodes_modes", count).toInts(), targets = view.attributes().getInts("leaf_targetids");
  readSplits(view, "nodes_splits", count, forest);
  const auto branches = [&](const std::string& side) {
    const std::string name = cat("nodes_", side, "nodeids");
    const Ints isLeaf = column(view, cat("nodes_", side, "leafs"), count).toInts();
    Ints places = column(view, name, count).toInts();
    for (size_t i = 0; i < count; ++i)
      places[i] =
          isLeaf[i] != 0 ? count + checkedIndex(places[i], targets.size(), name) : checkedIndex(places[i], count, name);
    return places;
  };
  const Ints ifTrue = branches("true"), ifFalse = branches("false");
  const std::vector<double> members = readList(view, {"membership_values"}).toDoubles();
  auto member = members.begin();
  for (size_t i = 0; i < count; ++i) {
    ForestParams::TreeNode& node = forest.nodes[i];
    node.test = static_cast<Test>(checkedIndex(modes[i], static_cast<size_t>(Test::Leaf), "nodes_modes"));
    node.ifTrue = ifTrue[i];
    node.ifFalse = ifFalse[i];
    if (node.test != Test::Member) continue;
    require(member != members.end(), "membership_values has too few sets");
    const auto end = std::find_if(member, members.end(), [](double value) { return std::isnan(value); });
    node.members.assign(member, end);
    member = end == members.end() ? end : end + 1;
  }
  const std::vector<double> weights = column(view, "leaf_weights", targets.size()).toDoubles();
  for (size_t i = 0; i < targets.size(); ++i) {
    checkedIndex(targets[i], forest.targets, "leaf_targetids");
    forest.nodes.push_back({.votes = {{targets[i], weights[i]}}});
  }
  for (const int64_t root : view.attributes().getInts("tree_roots"))
    forest.roots.push_back(checkedIndex(root, count, "tree_roots"));
}

}  // namespace

Tensor readList(const OpView& view, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    const Attribute* attribute = view.attributes().find(name);
    if (attribute == nullptr) continue;
    if (Tensor list = asTensor(*attribute); list.size() > 0) return list;
  }
  return Tensor::list({});
}

Tensor readCategories(const OpView& view, ElementType input) {
  const bool isText = input == ElementType::String;
  switch (view.op()) {
    case Op::CategoryMapper:
    case Op::OneHotEncoder: return readList(view, {isText ? "cats_strings" : "cats_int64s"});
    case Op::DictVectorizer: return readList(view, {"string_vocabulary", "int64_vocabulary"});
    default: break;
  }
  if (view.opset() > 1) return readList(view, {"keys_strings", "keys_int64s", "keys_floats", "keys_tensor"});
  Tensor classes = readList(view, {"classes_strings"});
  if (isText) return classes;
  Ints places(classes.size());
  std::iota(places.begin(), places.end(), 0);
  return Tensor::list(places);
}

Tensor readClassLabels(const OpView& view) {
  Tensor labels = readList(view, {"classlabels_strings", "classlabels_int64s", "classlabels_ints"});
  require(labels.size() > 0, "it has no class labels");
  return labels;
}

PostTransform readPostTransform(const OpView& view) {
  return static_cast<PostTransform>(
      view.op() == Op::TreeEnsemble
          ? checkedIndex(view.attributes().getInt("post_transform", 0), 5, "post_transform")
          : readChoice(view, "post_transform", {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"}));
}

std::optional<ForestParams> ForestParams::read(const OpView& view) {
  ForestParams forest;
  const bool classifies = view.op() == Op::TreeEnsembleClassifier;
  forest.targets = classifies ? readClassLabels(view).size() : view.attributes().getInt("n_targets");
  require(forest.targets > 0, "n_targets must be above 0");
  if (view.op() == Op::TreeEnsemble) {
    forest.aggregate = static_cast<Aggregate>(
        checkedIndex(view.attributes().getInt("aggregate_function", 1), 4, "aggregate_function"));
    readIndexedNodes(view, forest);
    return forest;
  }
  forest.aggregate =
      std::array{Aggregate::Sum, Aggregate::Average, Aggregate::Min,
                 Aggregate::Max}[readChoice(view, "aggregate_function", {"SUM", "AVERAGE", "MIN", "MAX"})];
  readNumberedNodes(view, classifies ? "class_" : "target_", forest);
  forest.base = readList(view, {"base_values", "base_values_as_tensor"}).toDoubles();
  require(forest.base.size() <= 1 || forest.base.size() == forest.targets, "base_values must have ", forest.targets,
          " numbers");
  return forest;
}

}  // namespace onnxfold
