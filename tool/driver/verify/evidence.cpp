#include "tool/driver/verify/evidence.h"

#include <algorithm>

namespace onnxfold {
namespace {

/// "output 'y' was", "output 'y' and 2 more were".
std::string subjectOf(const Strings& outputs) {
  return cat("output ", quote(outputs[0]),
             outputs.size() > 1 ? cat(" and ", outputs.size() - 1, " more were") : " was");
}

}  // namespace

Evidence::Evidence(const Model& first, const Model& second, size_t ownOutputs)
    : first_(*first.graph),
      second_(*second.graph),
      outputs_(first.graph->outputs().size()),
      ownOutputs_(ownOutputs),
      masked_(findMaskedValues(*second.graph, {})) {
  for (const Graph* graph : {first.graph.get(), second.graph.get()}) {
    const ValueSet data = dataValues(*graph);
    for (size_t i = 0; i < outputs_.size(); ++i)
      outputs_[i].isData = outputs_[i].isData || data.contains(graph->outputs()[i]);
  }
  for (size_t i = 0; i < ownOutputs; ++i) {
    const Value& output = *first.graph->outputs()[i];
    outputs_[i].isRanking = isRanking(output);
    outputs_[i].isData = outputs_[i].isData && product(output.shape().value_or(Dims())) != Dim(0);
  }
}

void Evidence::addInner(const Value& value, const Datum& expected) {
  if (rankedVaries_ || !masked_.contains(&value)) return;
  Variation variation;
  variation.observe(expected);
  rankedVaries_ = variation.varies();
}

void Evidence::addInnerMatches(const SharedTensors& shared, const Differences& differences) {
  for (const auto& [slot, difference] : differences) {
    if (!shared.isOutput(slot.first))
      (difference.matches ? matching_ : differing_).insert(shared.all[slot.first].second);
  }
}

void Evidence::addDrift(const std::string& start) {
  if (driftStart_.empty()) driftStart_ = start;
}

bool Evidence::isShown(const Output& output) const {
  return output.variation.varies() || !output.isData ||
         (output.isRanking && rankedVaries_ && output.variation.numbers() > 0);
}

bool Evidence::lacksVariation() const {
  return !std::all_of(outputs_.begin(), outputs_.begin() + ownOutputs_,
                      [&](const Output& output) { return isShown(output); });
}

std::string Evidence::conclude(bool userChoseSamples, VerifyResult& result) const {
  result.innerTensorsDiffering = differing_.size();
  result.innerTensorsCompared =
      std::ranges::count_if(matching_, [&](const Value* value) { return !differing_.contains(value); });
  if (result.status != VerifyStatus::Passed) return "";
  result.innerTensorsCompared += result.outputs.size() - ownOutputs_;
  result.outputs.resize(ownOutputs_);
  Strings constant, blank, unshown;
  bool anyConstantUnshown = false, anyChanged = false;
  for (size_t i = 0; i < ownOutputs_; ++i) {
    const Output& output = outputs_[i];
    const int64_t numbers = output.variation.numbers();
    // One number cannot vary.
    if (output.variation.varies() || (userChoseSamples && numbers == 1)) continue;
    result.outputs[i].note = numbers > 0 ? "constant" : "no usable value";
    (numbers > 0 ? constant : blank).push_back(result.outputs[i].name);
    if (isShown(output)) continue;
    unshown.push_back(result.outputs[i].name);
    anyConstantUnshown = anyConstantUnshown || numbers > 0;
    anyChanged = anyChanged || !isSameComputation(*first_.outputs()[i], *second_.outputs()[i]);
  }
  constexpr std::string_view kBlank = "empty, NaN, infinite or all rounding noise";
  if (!unshown.empty() && (unshown.size() == ownOutputs_ || (!userChoseSamples && anyChanged))) {
    return cat("the comparison shows nothing where ", subjectOf(unshown), ' ', anyConstantUnshown ? "constant" : kBlank,
               " on every sample; try ", userChoseSamples ? "other samples" : "--input or --input-range");
  }
  if (!constant.empty()) result.caveats.push_back(subjectOf(constant) + " constant");
  if (!blank.empty()) result.caveats.push_back(cat(subjectOf(blank), ' ', kBlank));
  if (!differing_.empty()) {
    result.caveats.push_back(cat(differing_.size(),
                                 differing_.size() == 1 ? " inner tensor differs" : " inner tensors differ",
                                 " without taking an output beyond its tolerance"));
  }
  if (!driftStart_.empty()) {
    result.caveats.push_back(cat("rounding makes the models drift apart from ", quote(driftStart_),
                                 " on, within the first model's own noise"));
  }
  result.isPartial =
      result.isPartial || !constant.empty() || !blank.empty() || !differing_.empty() || !driftStart_.empty();
  return "";
}

}  // namespace onnxfold
