#include "tool/driver/run/feature_columns.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/ops/ml_params.h"
#include "core/ops/op_info.h"
#include "core/ops/tensor_params.h"

namespace onnxfold {
namespace {

constexpr size_t kMaxValuesFollowed = 4096;
constexpr int64_t kMaxWidth = 1 << 16;

/// For each place on a value's last axis, the input's column that it holds, or -1.
using Sources = Ints;

Sources selected(const Sources& sources, const Value& indices) {
  Sources result;
  for (const int64_t index : indices.facts().ints().value_or(Ints())) {
    const int64_t place = index < 0 ? index + std::ssize(sources) : index;
    result.push_back(place >= 0 && place < std::ssize(sources) ? sources[place] : -1);
  }
  return result;
}

Sources concatenated(const Node& node, size_t index, const Sources& sources) {
  Sources result;
  for (size_t i = 0; i < index; ++i) {
    const int64_t width = node.input(i).facts().dim(-1).value_or(-1).constant().value_or(-1);
    if (width < 0 || width > kMaxWidth - std::ssize(result) - std::ssize(sources)) return {};
    result.resize(result.size() + width, -1);
  }
  result.insert(result.end(), sources.begin(), sources.end());
  return result;
}

/// Those of the node's result; empty if it does not hand the columns on.
Sources passedOn(const Node& node, size_t index, const Sources& sources) {
  if (node.is(Op::Concat) || node.is(Op::Gather)) {
    const auto params = tryRead<AxisParams>(node);
    if (!params || params->axis + 1 != node.input(0).rank()) return {};
    return node.is(Op::Concat) ? concatenated(node, index, sources)
           : index == 0        ? selected(sources, node.input(1))
                               : Sources();
  }
  if (node.is(Op::Where)) return index > 0 ? sources : Sources();
  if (index != 0) return {};
  if (node.is(Op::ArrayFeatureExtractor)) return selected(sources, node.input(1));
  const bool keepsColumns = node.is(Op::Cast) || node.is(Op::Identity) || node.is(Op::Imputer) ||
                            node.is(Op::DictVectorizer) || hasTrait(node, kReshaping);
  return keepsColumns ? sources : Sources();
}

class Finder {
 public:
  Finder(ElementType type, int64_t width) : isText_(type == ElementType::String), width_(width) {}

  void learnFrom(const Node& node, const Sources& sources) {
    switch (node.op()) {
      case Op::CategoryMapper:
      case Op::LabelEncoder:
      case Op::OneHotEncoder: return learnCategories(node, sources);
      case Op::Scaler: return learnScales(node, sources);
      case Op::TreeEnsemble:
      case Op::TreeEnsembleClassifier:
      case Op::TreeEnsembleRegressor:
        for (const ForestParams::TreeNode& split : read<ForestParams>(node).nodes) {
          if (split.test != ForestParams::Test::Leaf && split.feature >= 0 && split.feature < std::ssize(sources))
            cover(sources[split.feature], split.threshold, std::max(0.1 * std::abs(split.threshold), 0.1));
        }
        return;
      default: return;
    }
  }

  std::vector<FeatureColumn> columns;

 private:
  FeatureColumn& column(int64_t index) {
    columns.resize(width_);
    return columns[index];
  }

  void learnCategories(const Node& node, const Sources& sources) {
    const Tensor categories = readCategories(node, node.input(0).type());
    const bool isClosed = !node.attributes().getFlag("zeros", true);
    if (categories.size() == 0 || (categories.type() == ElementType::String) != isText_) return;
    for (const int64_t source : sources) {
      if (source < 0) continue;
      FeatureColumn& own = column(source);
      if (std::pair(isClosed, categories.size()) <= std::pair(own.isClosed, own.categories.size())) continue;
      own.categories = categories;
      own.isClosed = isClosed;
    }
  }

  void learnScales(const Node& node, const Sources& sources) {
    const Floats offsets = node.attributes().getFloats("offset"), scales = node.attributes().getFloats("scale");
    for (size_t i = 0; i < sources.size() && !offsets.empty() && !scales.empty(); ++i)
      cover(sources[i], offsets[i % offsets.size()], 2 / std::abs(scales[i % scales.size()]));
  }

  void cover(int64_t source, double middle, double reach) {
    // Boosted trees split at the largest float to tell missing values from all others.
    if (source < 0 || !(std::abs(middle) + reach < 1e30)) return;
    auto& range = column(source).range;
    const auto [low, high] = range.value_or(std::pair(middle, middle));
    range = {std::min(low, middle - reach), std::max(high, middle + reach)};
  }

  bool isText_;
  int64_t width_;
};

}  // namespace

std::vector<FeatureColumn> findFeatureColumns(const Value& input, int64_t width) {
  const auto isMl = [](const Node* node) { return node->domain() == kMlDomain; };
  if (width > kMaxWidth || std::ranges::none_of(input.graph()->nodes(), isMl)) return {};
  Finder finder(input.type(), width);
  std::vector<std::pair<const Value*, Sources>> waiting = {{&input, Sources(width)}};
  std::iota(waiting[0].second.begin(), waiting[0].second.end(), 0);
  for (size_t followed = 0; !waiting.empty() && followed < kMaxValuesFollowed; ++followed) {
    const auto [value, sources] = std::move(waiting.back());
    waiting.pop_back();
    for (const Use& use : value->uses()) {
      if (use.node == nullptr || use.node->outputCount() == 0) continue;
      try {
        finder.learnFrom(*use.node, sources);
      } catch (Error& error) {
        error.atNode(use.node->describe());
        throw;
      }
      Sources next = passedOn(*use.node, use.index, sources);
      if (std::ranges::any_of(next, [](int64_t source) { return source >= 0; }))
        waiting.emplace_back(&use.node->output(), std::move(next));
    }
  }
  return std::move(finder.columns);
}

Tensor findMapKeys(const Value& input) {
  for (const Use& use : input.uses()) {
    if (use.node != nullptr && use.node->is(Op::DictVectorizer))
      return readCategories(*use.node, ElementType::Undefined);
  }
  return {};
}

}  // namespace onnxfold
