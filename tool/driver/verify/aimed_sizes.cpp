#include "tool/driver/verify/aimed_sizes.h"

#include <algorithm>
#include <set>

#include "core/sym/analysis.h"
#include "tool/driver/run/input_domain.h"
#include "tool/driver/verify/thresholds.h"

namespace onnxfold {
namespace {

constexpr size_t kMaxVariations = 64, kMaxExpressions = 32;
/// Every size up to the first is tried against a comparison, and from there on its doubles.
constexpr int64_t kDenseSizes = 4096, kLargestSize = 1 << 20;

struct Axis {
  const Value* input;
  size_t index;
};

/// The dynamic axes of the generated inputs.
std::vector<Axis> dynamicAxes(const Graph& graph, const InputShapes& shapes) {
  std::vector<Axis> axes;
  for (const Value* input : graph.inputs()) {
    const Dims dims = shapes.contains(input->name()) ? declaredDims(*input) : Dims();
    for (size_t index = 0; index < dims.size(); ++index) {
      if (!dims[index].isConstant()) axes.push_back({input, index});
    }
  }
  return axes;
}

Dim declaredDim(const Axis& axis) { return declaredDims(*axis.input)[axis.index]; }
Dim inferredDim(const Axis& axis) { return (*axis.input->shape())[axis.index]; }
int64_t sizeIn(const InputShapes& shapes, const Axis& axis) { return shapes.at(axis.input->name())[axis.index]; }

/// "decoder" for "decoder_input_ids".
std::string firstWord(const Value& input) { return input.name().substr(0, input.name().find_first_of("_.")); }

/// What a goal's node holds against 0, as far as that follows from shapes.
Dims differencesAt(const Node& node) {
  const std::optional<Dims>& left = node.input(0).facts().elements;
  if (!left || left->empty()) return {};
  if (node.is(Op::If)) return *left;
  const std::optional<Dims>& right = isComparison(node) ? node.input(1).facts().elements : std::nullopt;
  Dims differences;
  for (size_t i = 0; right && !right->empty() && i < std::max(left->size(), right->size()); ++i)
    differences.push_back((*left)[i % left->size()] - (*right)[i % right->size()]);
  return differences;
}

/// The least size at which the expression is negative, 0 and positive, for each that it is not at `usual`.
Ints sizesOfOtherSigns(const Dim& expression, const Dim& symbol, int64_t usual) {
  const auto signAt = [&](int64_t size) -> std::optional<int> {
    const std::optional<int64_t> value = substitute(expression, symbol, size).constant();
    return value ? std::optional((*value > 0 ? 1 : 0) - (*value < 0 ? 1 : 0)) : std::nullopt;
  };
  if (!signAt(usual)) return {};
  std::set<std::optional<int>> seen = {signAt(usual), std::nullopt};
  Ints sizes;
  for (int64_t size = 1; size <= kLargestSize && sizes.size() < 2; size += size < kDenseSizes ? 1 : size) {
    if (seen.insert(signAt(size)).second) sizes.push_back(size);
  }
  if (seen.insert(signAt(0)).second) sizes.push_back(0);
  return sizes;
}

}  // namespace

std::vector<InputShapes> withNamesApart(const Graph& graph, const KvCache& cache, const InputShapes& shapes) {
  std::map<std::string, std::vector<Axis>> byName;
  for (const Axis& axis : dynamicAxes(graph, shapes)) {
    const auto name = declaredDim(axis).symbolName();
    if (name && cache.entryOf(*axis.input) == nullptr) byName[std::string(*name)].push_back(axis);
  }
  std::vector<InputShapes> variations;
  const auto add = [&](const std::vector<Axis>& group, const auto& isApart) {
    InputShapes varied = shapes;
    // Not 1, which would only broadcast.
    for (const Axis& axis : group) {
      int64_t& size = varied[axis.input->name()][axis.index];
      size = std::max<int64_t>(size, 2) + (isApart(axis) ? 2 : 0);
    }
    if (!std::ranges::all_of(group, isApart) && std::ranges::count(variations, varied) == 0)
      variations.push_back(std::move(varied));
  };
  for (const auto& [name, group] : byName) {
    for (size_t i = 0; i < group.size() && variations.size() < kMaxVariations; ++i) {
      add(group, [&](const Axis& axis) { return &axis == &group[i]; });
      // Ids and their mask go together, as "decoder_input_ids" and "decoder_attention_mask" do.
      const auto isKin = [&](const Axis& axis) { return firstWord(*axis.input) == firstWord(*group[i].input); };
      if (std::ranges::count_if(group, isKin) < 2) continue;
      add(group, isKin);
      if (!std::ranges::all_of(group, isKin)) add(group, std::not_fn(isKin));
    }
  }
  return variations;
}

std::vector<InputShapes> acrossComparisons(const Graph& graph, const InputShapes& shapes,
                                           const std::vector<Coverage::Goal*>& goals) {
  Dims expressions;
  for (const Coverage::Goal* goal : goals) {
    for (const Dim& difference : goal->isData ? Dims() : differencesAt(*goal->node)) {
      if (!difference.isConstant() && expressions.size() < kMaxExpressions &&
          std::ranges::count(expressions, difference) == 0)
        expressions.push_back(difference);
    }
  }
  if (expressions.empty()) return {};
  const std::vector<Axis> axes = dynamicAxes(graph, shapes);
  const auto axisOf = [&](const Dim& symbol) { return std::ranges::find(axes, symbol, inferredDim); };
  std::vector<InputShapes> variations;
  for (const Dim& expression : expressions) {
    for (const Dim& symbol : symbolsIn(expression)) {
      if (axisOf(symbol) == axes.end()) continue;
      Dim ofOneSize = expression;
      for (const Dim& other : symbolsIn(expression)) {
        if (other != symbol && axisOf(other) != axes.end())
          ofOneSize = substitute(ofOneSize, other, sizeIn(shapes, *axisOf(other)));
      }
      const Dim name = declaredDim(*axisOf(symbol));
      for (const int64_t size : sizesOfOtherSigns(ofOneSize, symbol, sizeIn(shapes, *axisOf(symbol)))) {
        InputShapes varied = shapes;
        for (const Axis& axis : axes) {
          if (declaredDim(axis) == name) varied[axis.input->name()][axis.index] = size;
        }
        if (std::ranges::count(variations, varied) == 0) variations.push_back(std::move(varied));
      }
    }
  }
  return variations;
}

}  // namespace onnxfold
