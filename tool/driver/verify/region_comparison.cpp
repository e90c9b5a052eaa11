#include "tool/driver/verify/region_comparison.h"

#include <algorithm>

#include "core/base/memory.h"

namespace onnxfold {
namespace {

/// A tensor that differs by this share of its scale, and reaches no output, has a name that was used again.
/// Unless the error is so small that the whole tensor may be what is left of a cancellation.
constexpr double kGrossError = 1e-2, kTinyError = 1e-4;
constexpr int kMaxWidenings = 8;

}  // namespace

Differences differencesThatCount(const SharedTensors& shared, const Differences& all, const VerifyOptions& options) {
  Differences differing = all;
  std::erase_if(differing, [](const auto& entry) { return entry.second.matches; });
  if (differing.empty()) return {};
  const auto valueOf = [&](const auto& entry) { return shared.all[entry.first.first].second; };
  ValueSet matching;
  Operands outputs;
  for (const auto& entry : all) matching.insert(valueOf(entry));
  for (const auto& entry : differing) {
    if (!entry.second.isShifted) matching.erase(valueOf(entry));
    if (shared.isOutput(entry.first.first)) outputs.push_back(valueOf(entry));
  }
  // Tolerances that the user chose say what is close enough.
  const bool userDecides =
      std::all_of(shared.all.begin(), shared.all.begin() + shared.outputCount,
                  [&](const SharedTensor& output) { return options.toleranceOf(output.first->name()).isSet(); });
  if (userDecides && outputs.empty()) return {};
  if (options.namesKeepContents) return differing;
  const ValueSet tainted = upstreamOf(outputs, matching);
  const ValueSet masked = findMaskedValues(*shared.all[0].second->graph(), matching);
  std::erase_if(differing, [&](const auto& entry) {
    const SharedTensor& tensor = shared.all[entry.first.first];
    const bool isReused =
        !shared.isOutput(entry.first.first) && contradict(tensor.first->facts(), tensor.second->facts());
    const bool isHidden =
        masked.contains(tensor.second) || (feedsRounding(*tensor.first) && feedsRounding(*tensor.second));
    return isReused || !(tainted.contains(tensor.second) || isHidden);
  });
  return differing;
}

Differences differencesToExplain(const SharedTensors& shared, const Differences& all, const VerifyOptions& options) {
  Differences open = differencesThatCount(shared, all, options);
  std::ranges::copy_if(all, std::back_inserter(open), [](const auto& entry) {
    return !entry.second.matches && (entry.second.maxRelError < kGrossError || entry.second.maxAbsError < kTinyError);
  });
  return open;
}

RegionComparison::RegionComparison(const Model& first, const Model& second, const VerifyOptions& options,
                                   const Feed& feed)
    : options_(options),
      shared_(findSharedTensors(first, second, feed, static_cast<double>(availableMemory()) / 16)),
      meter_(first, options.runtime, shared_),
      second_(second, onHost(options.runtime), {.watched = shared_.side(&SharedTensor::second), .replaces = true}) {}

Differences RegionComparison::compareRegions(const Feed& feed, const RunOverrides& first, const RunOverrides& second) {
  const Recording& expected = meter_.start(feed, first);
  for (int widenings = 0;; ++widenings) {
    Differences all = compareRegionsOnce(feed, expected, second);
    const Differences failing = differencesThatCount(shared_, all, options_);
    if (failing.empty() || widenings == kMaxWidenings || !shared_.widenRegionOf(failing[0].first.first)) return all;
  }
}

Differences RegionComparison::compareRegionsOnce(const Feed& feed, const Recording& expected,
                                                 const RunOverrides& second) {
  Differences all;
  meter_.explain(NoiseMeter::Reach::Region, [&](const NoiseMeter::Noises& noises) {
    all.clear();
    isAllNoise_.assign(shared_.outputCount, false);
    second_.run(feed, second, [&](Slot slot, Datum& datum) {
      const auto wanted = expected.find(slot);
      if (wanted == expected.end()) return;
      const TensorDifference& difference =
          all.emplace_back(slot, compareShared(shared_, slot, wanted->second, datum, options_, noises, true)).second;
      if (!difference.matches) return;
      if (shared_.isOutput(slot.first) && difference.excess > 0 && noises.contains(slot))
        isAllNoise_[slot.first] =
            noises.at(slot).dominatesValue() || datum.tensor.shape() != wanted->second.tensor.shape();
      if (shared_.all[slot.first].endsRegion) datum = wanted->second;
    });
    return differencesToExplain(shared_, all, options_);
  });
  return all;
}

}  // namespace onnxfold
