#include "tool/driver/verify/compared_model.h"

#include "tool/driver/verify/noise_meter.h"

namespace onnxfold {

void ComparedModel::watch(Operands values) {
  if (runtime_.backend == BackendKind::OnnxRuntime)
    external_ = std::make_unique<ExternalModel>(subject_.model, subject_.path, runtime_);
  own_ = std::make_unique<ObservedModel>(subject_.model, external_ ? onHost(runtime_) : runtime_,
                                         ObservedModel::Setup{.watched = std::move(values), .coverage = &coverage_});
}

std::vector<Datum> ComparedModel::run(const Feed& feed, const RunOverrides& overrides,
                                      const ObservedModel::Visit& visit) {
  std::vector<Datum> outputs(subject_.model.graph->outputs().size());
  if (external_ && overrides.flipped.empty()) {
    outputs = external_->run(feed);
    try {
      if (own_ && !coverage_.empty()) own_->run(feed, overrides, [](Slot, Datum&) {});
    } catch (const Error&) {
      own_.reset();
    }
    return outputs;
  }
  own_->run(feed, overrides, [&](Slot slot, Datum& datum) {
    if (slot.first < outputs.size()) {
      outputs[slot.first] = datum;
    } else {
      visit(slot, datum);
    }
  });
  return outputs;
}

}  // namespace onnxfold
