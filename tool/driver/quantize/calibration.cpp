#include "tool/driver/quantize/calibration.h"

#include <algorithm>

#include "core/base/checked.h"
#include "passes/quantize/region.h"
#include "runtime/backend/thread_pool.h"
#include "tool/driver/verify/observed_model.h"

namespace onnxfold::quantize {
namespace {

/// The pixels or tokens of all samples together from which a layer's moments come.
constexpr int64_t kWindows = 8192;
/// Tensors wait until so many bytes of them can be shared among the threads.
constexpr size_t kPendingBytes = 32 << 20;

std::vector<Layer> layersOf(const Model& model, const Mix& mix) {
  std::vector<Layer> layers;
  for (const Node* node : allNodes(*model.graph)) {
    const auto layer = precisionOf(*node, mix) != Precision::Float ? Layer::of(*node) : std::nullopt;
    if (layer && layer->kind != Layer::Kind::Table) layers.push_back(*layer);
  }
  return layers;
}

}  // namespace

void Calibration::watch(const Value& value, std::optional<int64_t> channelAxis) {
  if (value.constant() == nullptr && statistics.try_emplace(value.name(), channelAxis).second)
    watched_.push_back(&value);
}

void Calibration::watchAll() {
  for (const Node* node : allNodes(*model_.graph)) {
    Operands values = node->allInputs();
    for (size_t i = 0; i < node->outputCount(); ++i) values.push_back(&node->output(i));
    for (const Value* value : values) {
      if (value->type() == ElementType::Float && !value->name().empty()) watch(*value, std::nullopt);
    }
  }
}

void Calibration::watchRanges(const Mix& mix, const RewriteOptions& rewriting) {
  const std::vector<Layer> layers = layersOf(model_, mix);
  for (const Layer& layer : layers) watch(layer.data(), layer.channelAxis());
  for (const Graph* graph : allGraphs(*model_.graph)) {
    const Region region(*graph, mix, rewriting, nullptr);
    for (const Node* node : graph->nodes()) {
      const bool convolves = node->is(Op::Conv) && region.roleOf(*node);
      const Value* result = region.byteResult(*node);
      if (result != nullptr || convolves)
        watch(result != nullptr ? *result : node->output(), convolves ? std::optional(1) : std::nullopt);
      for (const size_t index : region.byteInputs(*node)) watch(node->input(index), std::nullopt);
    }
  }
}

void Calibration::watchMoments(const Mix& mix, int64_t blockDepth) {
  for (const Layer& layer : layersOf(model_, mix)) {
    watch(layer.data(), layer.channelAxis());
    if (layer.groups == 1)
      readers_.emplace(layer.data().name(), &moments.try_emplace(layer.name(), layer, blockDepth).first->second);
  }
}

void Calibration::run(const Samples& samples) {
  const size_t outputs = model_.graph->outputs().size();
  Operands watched(model_.graph->outputs().begin(), model_.graph->outputs().end());
  watched.insert(watched.end(), watched_.begin(), watched_.end());
  RuntimeOptions runtime = options_.runtime;
  if (runtime.backend == BackendKind::OnnxRuntime) runtime.backend = BackendKind::Cpu;
  ObservedModel observed(model_, runtime, {.watched = watched});

  const int64_t windows = ceilDiv(kWindows, std::ssize(samples));
  std::vector<std::pair<const Value*, Tensor>> pending;
  size_t bytes = 0;
  const auto flush = [&] {
    forEachInParallel(pending.size(), runtime, [&](size_t i) {
      const auto& [value, tensor] = pending[i];
      statistics.at(value->name()).add(tensor);
      for (auto [reader, end] = readers_.equal_range(value->name()); reader != end; ++reader)
        reader->second->add(tensor, windows);
    });
    pending.clear();
    bytes = 0;
  };
  const auto take = [&](const Value& value, const Datum& datum, bool isRepeated) {
    if (!datum.isTensor() || datum.tensor.type() != ElementType::Float) return;
    if (isRepeated || bytes > kPendingBytes) flush();
    pending.emplace_back(&value, datum.tensor);
    bytes += datum.tensor.byteSize();
  };
  for (size_t i = 0; i < samples.size(); ++i) {
    if (options_.progress) options_.progress("calibrating", i, samples.size());
    const Sample sample = samples[i]();
    for (const Value* value : watched_) {
      const auto given = value->isGraphInput() && value->graph() == model_.graph.get() ? sample.feed.find(value->name())
                                                                                       : sample.feed.end();
      if (given != sample.feed.end()) take(*value, given->second, false);
    }
    observed.run(sample.feed, {}, [&](Slot slot, Datum& datum) {
      if (slot.first >= outputs) take(*watched[slot.first], datum, slot.second > 0);
    });
    flush();
  }
}

void forEachInParallel(size_t count, const RuntimeOptions& runtime, const std::function<void(size_t)>& task) {
  ThreadPool pool(runtime.threads > 0 ? runtime.threads : usableCores());
  std::vector<std::exception_ptr> failures(count);
  pool.parallelFor(count, [&](int64_t index, int) {
    try {
      task(index);
    } catch (...) {
      failures[index] = std::current_exception();
    }
  });
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace onnxfold::quantize
