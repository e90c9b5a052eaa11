#include "tool/driver/verify/layer_errors.h"

#include <algorithm>
#include <utility>

#include "core/ops/derived_names.h"
#include "core/ops/quantization.h"
#include "core/tensor/transform.h"
#include "tool/driver/run/model_contents.h"
#include "tool/driver/verify/accuracy_meter.h"
#include "tool/driver/verify/observed_model.h"

namespace onnxfold {
namespace {

/// Above this, in decibels, a difference is float's own rounding.
constexpr double kExactSqnr = 100;
/// A few seconds, at a cost for each run of 100 for an element and 10 for a byte of weights.
constexpr double kUsualWork = 2.5e11;
constexpr size_t kMaxSamples = 16;

struct SharedTensor {
  const Value* first = nullptr;
  /// Several where each reader has a DequantizeLinear of its own.
  Operands second;
  bool isEqualized = false;
  Sums all, own;
};

/// Other tools leave the name on the tensor before it is rounded.
Operands afterRounding(const Value& value) {
  const Node* quantize = value.soleUser();
  Operands results;
  if (isQuantize(quantize) && !isDequantize(value.producer())) {
    for (const Use& use : quantize->output().uses()) {
      if (isDequantize(use.node)) results.push_back(&use.node->output());
    }
  }
  return results.empty() ? Operands{&value} : results;
}

std::vector<SharedTensor> findShared(const Model& first, const Model& second) {
  // The branches of an If may use one name, and are then paired in their order.
  std::multimap<std::string, const Value*> byName;
  for (const Node* node : allNodes(*second.graph)) {
    for (size_t i = 0; i < node->outputCount(); ++i) byName.emplace(node->output(i).name(), &node->output(i));
  }
  const auto take = [&](const std::string& name) -> const Value* {
    const auto found = byName.lower_bound(name);
    return found != byName.end() && found->first == name ? byName.extract(found).mapped() : nullptr;
  };
  std::vector<SharedTensor> shared;
  for (const Node* node : allNodes(*first.graph)) {
    for (size_t i = 0; i < node->outputCount(); ++i) {
      const Value& value = node->output(i);
      const Value* other = take(value.name());
      if (other == nullptr) other = take(cat(value.name(), kFloat16Suffix));
      const bool isEqualized = other == nullptr;
      if (isEqualized) other = take(cat(value.name(), kEqualizedSuffix));
      if (other == nullptr || value.name().empty() || value.constant() != nullptr) continue;
      if (value.facts().isTensor() && isFloating(value.type()) && isFloating(other->type()))
        shared.push_back({&value, afterRounding(*other), isEqualized});
    }
  }
  return shared;
}

/// One model, whose shared tensors can be read and replaced.
class Side {
 public:
  using Visit = std::function<void(size_t shared, Tensor& tensor)>;

  Side(const Model& model, const std::vector<SharedTensor>& shared, bool isFirst, const RuntimeOptions& runtime)
      : outputCount_(model.graph->outputs().size()) {
    Operands watched(model.graph->outputs().begin(), model.graph->outputs().end());
    for (size_t i = 0; i < shared.size(); ++i) {
      for (const Value* value : isFirst ? Operands{shared[i].first} : shared[i].second) {
        const size_t place = std::ranges::find(watched, value) - watched.begin();
        if (place == watched.size()) watched.push_back(value);
        indices_[place] = i;
      }
    }
    model_ =
        std::make_unique<ObservedModel>(model, runtime, ObservedModel::Setup{.watched = watched, .replaces = true});
  }

  std::vector<Datum> run(const Feed& feed, const Visit& visit) {
    std::vector<Datum> outputs(outputCount_);
    model_->run(feed, {}, [&](Slot slot, Datum& datum) {
      const auto index = indices_.find(slot.first);
      if (index != indices_.end() && slot.second == 0 && datum.isTensor()) visit(index->second, datum.tensor);
      if (slot.first < outputCount_) outputs[slot.first] = datum;
    });
    return outputs;
  }

 private:
  size_t outputCount_;
  std::map<size_t, size_t> indices_;
  std::unique_ptr<ObservedModel> model_;
};

bool isAlike(const Tensor& a, const Tensor& b) { return a && b && a.shape() == b.shape(); }

void replace(Tensor& tensor, const Tensor& with) {
  if (isAlike(tensor, with))
    tensor = with.type() == tensor.type() ? with : converted(with, tensor.type()).materialized();
}

/// The factors by channel that take `from` nearest to `to`. Images have their channels on axis 1, and tokens last.
Tensor channelFactors(const Tensor& from, const Tensor& to) {
  const int64_t axis = from.rank() > 3 ? 1 : from.rank() - 1, count = from.dim(axis),
                run = denseStrides(from.shape())[axis];
  const std::vector<float> source = from.toFloats(), target = to.toFloats();
  std::vector<double> products(count), squares(count);
  for (int64_t start = 0; start < from.size(); start += run) {
    for (int64_t i = start, channel = start / run % count; i < start + run; ++i) {
      products[channel] += double{source[i]} * target[i];
      squares[channel] += double{source[i]} * source[i];
    }
  }
  for (int64_t i = 0; i < count; ++i) products[i] = squares[i] > 0 ? products[i] / squares[i] : 0;
  Shape shape(from.rank(), 1);
  shape[axis] = count;
  return Tensor::ofDoubles(ElementType::Float, shape, products);
}

/// `tensor` in the scales that `like` has.
Tensor rescaled(const SharedTensor& shared, const Tensor& tensor, const Tensor& like) {
  return shared.isEqualized ? scaled(tensor, channelFactors(tensor, like)).materialized() : tensor;
}

/// With too few numbers in a channel, its factor would explain any error.
bool isComparable(const SharedTensor& shared, const Tensor& first, const Tensor& second) {
  constexpr int64_t kLeastPerChannel = 16;
  return isAlike(first, second) &&
         (!shared.isEqualized ||
          (first.rank() > 1 && first.size() >= kLeastPerChannel * first.dim(first.rank() > 3 ? 1 : -1)));
}

/// Runs the second model with exact inputs to each layer. `tensors` hold the first model's, and then those results.
void isolate(Side& second, const Feed& feed, std::vector<SharedTensor>& shared, std::vector<Tensor>& tensors) {
  std::vector<size_t> visits(shared.size());
  second.run(feed, [&](size_t i, Tensor& tensor) {
    if (!isComparable(shared[i], tensors[i], tensor)) return;
    const Tensor own = rescaled(shared[i], tensor, tensors[i]);
    replace(tensor, rescaled(shared[i], tensors[i], tensor));
    if (++visits[i] < shared[i].second.size()) return;
    shared[i].own.add(tensors[i].toFloats(), own.toFloats());
    tensors[i] = own;
  });
}

/// Drops the tensors without an error of their own. Gives the elements of the others.
double keepInexact(const Model& first, const Model& second, const Feed& feed, const RuntimeOptions& runtime,
                   std::vector<SharedTensor>& shared) {
  std::vector<Tensor> tensors(shared.size());
  Side(first, shared, true, runtime).run(feed, [&](size_t i, Tensor& tensor) { tensors[i] = tensor; });
  Side side(second, shared, false, runtime);
  isolate(side, feed, shared, tensors);
  std::erase_if(shared, [](const SharedTensor& each) { return each.own.sqnr() > kExactSqnr; });
  double elements = 0;
  for (SharedTensor& each : shared) elements += std::exchange(each.own, {}).count;
  return elements;
}

}  // namespace

std::vector<LayerAccuracy> measureLayers(const Model& first, const Model& second, const Samples& samples,
                                         const VerifyOptions& options, double effort) {
  RuntimeOptions runtime = options.runtime;
  if (runtime.backend == BackendKind::OnnxRuntime) runtime.backend = BackendKind::Cpu;
  std::vector<SharedTensor> shared = findShared(first, second);
  double work = 100 * keepInexact(first, second, samples.front()().feed, runtime, shared);
  if (shared.empty()) return {};
  for (const Weight& weight : everyWeight(first)) work += 10.0 * weight.tensor.byteSize();
  const auto count = static_cast<size_t>(
      std::clamp<double>(effort * kUsualWork / (work * shared.size()), 1, std::min(kMaxSamples, samples.size())));

  Side exact(first, shared, true, runtime), inexact(second, shared, false, runtime);
  std::vector<AccuracyMeter> meters(shared.size(), AccuracyMeter(*first.graph, false));
  for (size_t number = 0; number < count; ++number) {
    const Feed feed = samples[number * samples.size() / count]().feed;
    std::vector<Tensor> tensors(shared.size());
    const std::vector<Datum> expected = exact.run(feed, [&](size_t i, Tensor& tensor) { tensors[i] = tensor; });
    inexact.run(feed, [&](size_t i, Tensor& tensor) {
      if (isComparable(shared[i], tensors[i], tensor))
        shared[i].all.add(tensors[i].toFloats(), rescaled(shared[i], tensor, tensors[i]).toFloats());
    });
    isolate(inexact, feed, shared, tensors);
    for (size_t layer = 0; layer < shared.size(); ++layer) {
      if (options.progress)
        options.progress("measuring each layer's error", number * shared.size() + layer, count * shared.size());
      meters[layer].add(expected, exact.run(feed, [&](size_t i, Tensor& tensor) {
        if (i == layer) replace(tensor, tensors[i]);
      }));
    }
  }
  std::vector<LayerAccuracy> layers;
  for (size_t i = 0; i < shared.size(); ++i) {
    const Node& node = *shared[i].first->producer();
    layers.push_back({shared[i].first->name(), node.label(), std::string(node.type()), shared[i].all.sqnr(),
                      shared[i].own.sqnr(), 1 - meters[i].result().cosine()});
  }
  return layers;
}

}  // namespace onnxfold
