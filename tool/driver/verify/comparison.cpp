#include "tool/driver/verify/comparison.h"

#include <algorithm>

#include "core/base/memory_cap.h"
#include "tool/driver/verify/dataflow.h"

namespace onnxfold {
namespace {

constexpr double kUsualInnerBytes = 16 << 20;
/// Without a measurement of the noise, only an error of this share of a tensor's scale is taken to be one.
constexpr double kUnmistakableError = 1e-2;

}  // namespace

/// What one sample showed.
struct Comparison::Findings {
  const SharedTensors* shared;
  /// Of the free runs, or those of the regions where they were compared.
  Differences differences;
  /// Of the free runs.
  std::vector<TensorDifference> outputs;
  bool isByRegion = false;
};

Comparison::Comparison(const Subject& first, const Subject& second, size_t ownOutputs, const VerifyOptions& options,
                       VerifyResult& result)
    : options_(options),
      result_(result),
      first_(first, second.model, options.runtime),
      second_(second, first.model, options.runtime),
      evidence_(first.model, second.model, ownOutputs),
      errorProfile_(*second.model.graph),
      moved_(onnxfold::movedThresholds(first.model, second.model)) {
  for (const Value* output : first.model.graph->outputs()) result.outputs.push_back({output->name()});
}

const std::vector<Datum>& Comparison::runFirst(const Sample& sample, RunOverrides overrides) {
  if (!shared_) {
    const bool seesInside = options_.runtime.backend != BackendKind::OnnxRuntime;
    shared_ = findSharedTensors(first_.model(), second_.model(), sample.feed, seesInside ? kUsualInnerBytes : 0);
    first_.watch(shared_->side(&SharedTensor::first));
    second_.watch(shared_->side(&SharedTensor::second));
    result_.device = first_.device();
  }
  overrides_ = std::move(overrides);
  inner_.clear();
  outputs_.clear();
  first_.coverage().finishRun(false);
  second_.coverage().finishRun(false);
  outputs_ = first_.run(sample.feed, overrides_, [&](Slot slot, Datum& datum) { inner_[slot] = datum; });
  return outputs_;
}

std::vector<const Node*> Comparison::movedThresholds() const {
  std::vector<const Node*> nodes = moved_;
  std::erase_if(nodes, [&](const Node* node) {
    return std::ranges::any_of(node->inputs(), [&](const Value* input) { return evidence_.hasDiffered(input); });
  });
  return nodes;
}

bool Comparison::agrees(const Sample& sample, const RunOverrides& overrides, uint64_t spareBytes) {
  Findings findings{&*shared_};
  std::vector<Datum> actual;
  try {
    const MemoryCap cap(spareBytes);
    actual = second_.run(sample.feed, overrides, [&](Slot slot, Datum& datum) {
      const auto expected = inner_.extract(slot);
      if (expected.empty()) return;
      evidence_.addInner(*shared_->all[slot.first].second, expected.mapped());
      findings.differences.emplace_back(slot, compareShared(*shared_, slot, expected.mapped(), datum, options_));
    });
  } catch (const Error& error) {
    // Memory must hold both models here, so its lack says nothing about the second.
    if (error.isOutOfMemory()) throw;
    // A rewrite of ours must not bring what cannot run.
    if (error.kind() != Error::Kind::BadInput && !(options_.namesKeepContents && options_.runtime.allowFallback)) throw;
    result_.reason = cat("the second model fails where the first one runs (", sample.label, "): ", error.what());
    return false;
  }
  findings.outputs = compareEachOutput(*shared_, outputs_, actual, options_);
  for (size_t i = 0; i < actual.size(); ++i) findings.differences.emplace_back(Slot(i, 0), findings.outputs[i]);
  const Differences free = findings.differences;
  if (!differencesToExplain(*shared_, free, options_).empty()) compareByRegion(sample, overrides, actual, findings);
  errorProfile_.add(*shared_, free);

  for (size_t i = 0; i < actual.size(); ++i) result_.outputs[i].include(findings.outputs[i]);
  evidence_.addInnerMatches(*findings.shared, findings.differences);
  if (const Differences failing = differencesThatCount(*findings.shared, findings.differences, options_);
      !failing.empty()) {
    // The regions have more tensors, and so show where the fault begins.
    errorProfile_.add(*findings.shared, findings.differences);
    blame(sample, findings.shared->all[failing[0].first.first], failing[0].second);
    return false;
  }
  for (size_t i = 0; i < actual.size(); ++i) {
    if (findings.outputs[i].matches) continue;
    // A pool or a Relu in between may have left too little of the cause to count at each step.
    const ValueSet upstream = upstreamOf({shared_->all[i].second}, {});
    const auto cause = std::ranges::find_if(findings.differences, [&](const auto& entry) {
      return !entry.second.matches && upstream.contains(findings.shared->all[entry.first.first].second);
    });
    const bool isKnown = cause != findings.differences.end();
    blame(sample, isKnown ? findings.shared->all[cause->first.first] : shared_->all[i],
          isKnown ? cause->second : findings.outputs[i]);
    return false;
  }
  accept(findings, free, overrides.flipped.empty());
  return true;
}

void Comparison::compareByRegion(const Sample& sample, const RunOverrides& overrides, const std::vector<Datum>& actual,
                                 Findings& findings) {
  try {
    if (!byRegion_) byRegion_.emplace(first_.model(), second_.model(), options_, sample.feed);
    Findings regions{&byRegion_->shared(), byRegion_->compareRegions(sample.feed, overrides_, overrides),
                     findings.outputs, true};
    // Once a region is wrong, it does not matter how much of the outputs' error is rounding.
    if (differencesThatCount(*regions.shared, regions.differences, options_).empty())
      regions.outputs = byRegion_->compareOutputs(outputs_, actual);
    findings = std::move(regions);
  } catch (const Error& error) {
    const Differences failing = differencesThatCount(*shared_, findings.differences, options_);
    const auto isUnmistakable = [&](const auto& entry) {
      return entry.second.maxRelError >= kUnmistakableError ||
             (shared_->isOutput(entry.first.first) && options_.toleranceOf(entry.second.name).isSet());
    };
    if (failing.empty() || std::ranges::any_of(failing, isUnmistakable)) return;
    unsupported(quote(failing[0].second.name),
                " differs slightly, and the rounding noise cannot be measured: ", error.what(),
                "; --atol sets a tolerance");
  }
}

void Comparison::accept(const Findings& findings, const Differences& free, bool isNatural) {
  first_.coverage().finishRun(isNatural);
  second_.coverage().finishRun(isNatural);
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (isNatural && !(findings.isByRegion && byRegion_->isAllNoise(i))) evidence_.addOutput(i, outputs_[i]);
    const TensorDifference& output = findings.outputs[i];
    const double precision = isWhole(*shared_->all[i].first) ? 0 : leewayOf(*shared_, {i, 0}).precision;
    if (output.excess == 0 || (output.maxRelError <= precision && output.note.empty())) continue;
    evidence_.addDrift(
        std::ranges::find_if(free, [](const auto& entry) { return !entry.second.matches; })->second.name);
  }
}

void Comparison::blame(const Sample& sample, const SharedTensor& tensor, const TensorDifference& difference) {
  const Value& value = *tensor.second;
  const Node* node = value.producer();
  result_.firstDivergence = {value.name(), node != nullptr ? node->label() : "",
                             node != nullptr ? std::string(node->type()) : "",
                             cat(difference.note, " (", sample.label, ")")};
  result_.reason = cat("the first difference is at ", quote(value.name()),
                       node != nullptr ? cat(", the result of ", node->describe()) : "");
}

}  // namespace onnxfold
