#include "tool/driver/verify/shared_tensors.h"

#include <algorithm>

#include "core/infer/infer.h"
#include "tool/driver/verify/dataflow.h"

namespace onnxfold {
namespace {

constexpr size_t kMaxInnerTensors = 20'000;
/// Stands for a size that depends on data, where only the order of magnitude matters.
constexpr double kUsualSize = 128;
/// The same for the last axis of [batch, channels, time]: speech has tens of thousands of steps.
constexpr double kUsualDuration = 16384;

double estimatedBytes(const Value& value) {
  double bytes = value.rank() == 3 && !value.shape()->back().isConstant() ? 4 * kUsualDuration / kUsualSize : 4;
  for (const Dim& dim : value.shape().value_or(Dims{Dim::fresh(), Dim::fresh()})) {
    bytes *= dim.isConstant() ? static_cast<double>(dim.value()) : kUsualSize;
  }
  return bytes;
}

/// A copy whose facts hold for this feed alone. Nothing if the model's own facts are as good.
std::optional<Model> sizedFor(const Model& model, const Feed& feed) {
  if (std::ranges::all_of(model.graph->inputs(),
                          [](const Value* input) { return input->facts().staticShape().has_value(); }))
    return std::nullopt;
  Model sized = model.clone();
  for (Value* input : sized.graph->inputs()) {
    const auto given = feed.find(input->name());
    if (given != feed.end() && given->second.isTensor()) input->facts().shape = toDims(given->second.tensor.shape());
  }
  try {
    inferFacts(sized, nullptr);
  } catch (const Error&) {
    return std::nullopt;  // Running the feed will say what is wrong with it.
  }
  return sized;
}

bool isInner(const Value& value) {
  return value.isUsed() && !value.name().empty() && (value.graph()->owner() != nullptr || !value.isGraphOutput());
}

int loopDepth(const Value& value) {
  int depth = 0;
  for (const Node* owner = value.graph()->owner(); owner != nullptr; owner = owner->graph()->owner())
    depth += owner->is(Op::If) ? 0 : 1;
  return depth;
}

/// The name, with those of the subgraphs around it.
std::string pathOf(const Value& value) {
  std::string path = value.name();
  for (const Graph* graph = value.graph(); graph->owner() != nullptr; graph = graph->owner()->graph()) {
    for (const Attribute& attribute : graph->owner()->attributes().all()) {
      if (std::ranges::count(attribute.graphs(), graph) > 0) path += cat('\0', attribute.name);
    }
    path += cat('\0', graph->owner()->output().name());
  }
  return path;
}

/// Sibling subgraphs may use one name, and a rewrite may move a value from one graph to another.
class CounterpartFinder {
 public:
  CounterpartFinder(const Operands& first, const Operands& second) {
    for (const Value* value : first) {
      ++uses_[value->name()].first;
      byName_.emplace(value->name(), value);
    }
    for (const Value* value : second) ++uses_[value->name()].second;
    for (const Value* value : first) {
      if (!isUnique(*value)) byPath_.emplace(pathOf(*value), value);
    }
  }

  const Value* counterpartOf(const Value& second) const {
    const auto byPath = isUnique(second) ? byPath_.end() : byPath_.find(pathOf(second));
    const Value* counterpart = isUnique(second)          ? byName_.at(second.name())
                               : byPath != byPath_.end() ? byPath->second
                                                         : nullptr;
    return counterpart != nullptr && isInner(*counterpart) && loopDepth(*counterpart) == loopDepth(second) ? counterpart
                                                                                                           : nullptr;
  }

 private:
  bool isUnique(const Value& value) const { return uses_.at(value.name()) == std::pair(1, 1); }

  std::unordered_map<std::string_view, std::pair<int, int>> uses_;
  std::unordered_map<std::string_view, const Value*> byName_;
  std::unordered_map<std::string, const Value*> byPath_;
};

std::vector<SharedTensor> chooseInner(const Model& first, const Model& second, const Feed& feed, double maxBytes) {
  const Operands values = computedValues(*second.graph);
  const CounterpartFinder counterparts(computedValues(*first.graph), values);
  const std::optional<Model> sized = sizedFor(second, feed);
  Operands sizedValues = sized ? computedValues(*sized->graph) : values;
  // Known sizes can show that a Dropout is idle, and so change what counts as computed.
  if (sizedValues.size() != values.size()) sizedValues = values;
  std::vector<std::pair<SharedTensor, double>> all;
  double total = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    const Value* counterpart = isInner(*values[i]) ? counterparts.counterpartOf(*values[i]) : nullptr;
    if (counterpart != nullptr)
      total += all.emplace_back(SharedTensor{counterpart, values[i]}, estimatedBytes(*sizedValues[i])).second;
  }
  const double share =
      std::min({1.0, maxBytes / total, static_cast<double>(kMaxInnerTensors) / static_cast<double>(all.size())});
  // A final Softmax could hide an error, so what goes into it is always taken.
  const ValueSet masked = findMaskedValues(*second.graph, {});
  size_t maskedLeft = 4;
  double credit = 1;
  std::vector<SharedTensor> chosen;
  for (auto entry = all.rbegin(); entry != all.rend(); ++entry, credit += share) {
    const auto [tensor, bytes] = *entry;
    const bool needed = maskedLeft > 0 && masked.contains(tensor.second);
    maskedLeft -= needed ? 1 : 0;
    if (!needed && share < 1 && (credit < 1 || bytes > maxBytes / 4)) continue;
    credit -= 1;
    chosen.push_back(tensor);
  }
  std::ranges::reverse(chosen);
  return chosen;
}

}  // namespace

Operands SharedTensors::side(const Value* SharedTensor::* which) const {
  Operands values;
  for (const SharedTensor& tensor : all) values.push_back(tensor.*which);
  return values;
}

bool SharedTensors::widenRegionOf(size_t index) {
  ValueSet ends;
  for (const SharedTensor& tensor : all) {
    if (tensor.endsRegion && tensor.second != all[index].second) ends.insert(tensor.second);
  }
  const ValueSet region = upstreamOf({all[index].second}, ends);
  const auto leadsIn = [&](const Use& use) {
    const Node* reader = use.node != nullptr ? use.node : use.graph->owner();
    for (size_t i = 0; reader != nullptr && i < reader->outputCount(); ++i) {
      if (region.contains(&reader->output(i))) return true;
    }
    return false;
  };
  ValueSet starts;
  for (const SharedTensor& tensor : all) {
    if (ends.contains(tensor.second) && std::ranges::any_of(tensor.second->uses(), leadsIn))
      starts.insert(tensor.first);
  }
  const ValueSet passed = upstreamOf({all[index].first}, starts);
  bool isWider = false;
  for (SharedTensor& tensor : all) {
    if (!ends.contains(tensor.second) || !passed.contains(tensor.first)) continue;
    tensor.endsRegion = false;
    isWider = true;
  }
  return isWider;
}

SharedTensors findSharedTensors(const Model& first, const Model& second, const Feed& feed, double maxBytes) {
  SharedTensors shared{{}, first.graph->outputs().size()};
  for (size_t i = 0; i < shared.outputCount; ++i)
    shared.all.push_back({first.graph->outputs()[i], second.graph->outputs()[i]});
  if (maxBytes > 0) std::ranges::copy(chooseInner(first, second, feed, maxBytes), std::back_inserter(shared.all));
  auto ofFirst = workingTypes(*first.graph), ofSecond = workingTypes(*second.graph);
  for (SharedTensor& tensor : shared.all) {
    tensor.firstType = ofFirst[tensor.first];
    tensor.secondType = ofSecond[tensor.second];
  }
  return shared;
}

}  // namespace onnxfold
