#include "tool/driver/verify/sample_search.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/base/checked.h"
#include "tool/driver/run/input_domain.h"
#include "tool/driver/run/model_contents.h"
#include "tool/driver/verify/aimed_sizes.h"
#include "tool/driver/verify/branches.h"
#include "tool/driver/verify/thresholds.h"

namespace onnxfold {
namespace {

using Signs = SampleStyle::Signs;

/// A static model with inputs of up to this many elements is cheap to run on a second sample too.
constexpr int64_t kSmallInput = 1 << 14;
/// The footprints of all tries of one way of aiming add up to about this.
constexpr uint64_t kBudgetBytes = uint64_t{128} << 20;
constexpr uint64_t kMinTries = 3, kMaxTries = 48;
/// Squares of larger numbers overflow float16, in models that real inputs never take there.
constexpr double kLargestHalfGain = 64;

struct Rung {
  double gain;
  Signs signs;
};

/// The likeliest to reach a far threshold come first.
constexpr std::array<Rung, 16> kLadder = {{{8, Signs::Mixed},
                                           {64, Signs::Mixed},
                                           {0.0625, Signs::Mixed},
                                           {1, Signs::Positive},
                                           {1, Signs::Negative},
                                           {8, Signs::Positive},
                                           {8, Signs::Negative},
                                           {2, Signs::Mixed},
                                           {512, Signs::Mixed},
                                           {256, Signs::Positive},
                                           {256, Signs::Negative},
                                           {0x1p-12, Signs::Mixed},
                                           {0, Signs::Mixed},
                                           {0x1p15, Signs::Mixed},
                                           {0x1p15, Signs::Positive},
                                           {0x1p15, Signs::Negative}}};

bool isGenerated(const Value* input) { return input->initializer() == nullptr; }

bool isDynamic(const Graph& graph) {
  return std::ranges::any_of(graph.inputs(),
                             [](const Value* input) { return isGenerated(input) && !input->facts().staticShape(); });
}

bool isSwitch(const Value* input) {
  const std::optional<Shape> shape = input->facts().staticShape();
  return isGenerated(input) && shape && elementCount(*shape) == 1 &&
         (input->type() == ElementType::Bool || findInputDomain(*input).comparedWith);
}

size_t usualSamplesWanted(const Graph& graph) {
  if (isDynamic(graph)) return 2;
  int64_t elements = 0;
  bool hasSecondCase = false;
  for (const Value* input : graph.inputs()) {
    if (!isGenerated(input)) continue;
    elements += std::min(elementCount(*input->facts().staticShape()), kSmallInput + 1);
    hasSecondCase =
        hasSecondCase || isSwitch(input) || findInputDomain(*input).isMask || findInputDomain(*input).isLength;
  }
  if (elements == 0 || (elements > kSmallInput && !hasSecondCase)) return 1;
  // A handful of numbers easily misses the case that differs.
  return elements < 256 && graph.nodeCount() < 100 ? 6 : 2;
}

}  // namespace

SampleSearch::SampleSearch(Comparison& comparison, const SampleGenerator& generator, const VerifyOptions& options,
                           VerifyResult& result)
    : comparison_(comparison),
      generator_(generator),
      options_(options),
      result_(result),
      graph_(*comparison.first().model().graph),
      retries_(generator) {}

VerifyStatus SampleSearch::run() {
  tryUsualSamples();
  budget_ = std::clamp(kBudgetBytes / retries_.footprint(), kMinTries, kMaxTries);
  for (const auto aim : {&SampleSearch::tryCacheStates, &SampleSearch::trySwitches, &SampleSearch::tryNamesApart,
                         &SampleSearch::tryBoundaryValues, &SampleSearch::tryFloatMasks, &SampleSearch::tryLongSizes,
                         &SampleSearch::tryOtherSizes, &SampleSearch::tryOtherValues}) {
    if (!differs_ && !base_.shapes.empty()) (this->*aim)();
  }
  return differs_ ? VerifyStatus::Failed : forceBranches();
}

bool SampleSearch::compareOn(const SampleStyle& style, bool isAimed, RunOverrides first, RunOverrides second) {
  if (differs_) return false;
  if (options_.progress) options_.progress("verifying", 0, 0);
  if (isAimed) first.maxTrips = second.maxTrips = 1000 + 4 * usualTrips_;
  const uint64_t spareBytes = retries_.footprint() > 0 ? retries_.spareBytes() : UINT64_MAX;
  bool isFinite = true;
  std::optional<Sample> sample = retries_.offer(style, [&](const Sample& offered) {
    isFinite = std::ranges::none_of(comparison_.runFirst(offered, first), hasNonFinite);
    const ObservedModel* observed = comparison_.first().observed();
    return observed != nullptr ? observed->runner().peakBytes() : 0;
  });
  // Numbers that make the first model overflow lie outside of what it is meant for.
  const bool hasAimedValues = style.signs || style.floatMasks || !style.injected.empty() || !first.flipped.empty();
  if (!sample || (hasAimedValues && !isFinite && usualIsFinite_)) return false;
  if (!isAimed) usualIsFinite_ = usualIsFinite_ && isFinite;
  if (!first.flipped.empty()) sample->label += ", with a branch forced";
  try {
    differs_ = !comparison_.agrees(*sample, second, spareBytes);
  } catch (const Error& error) {
    if (!error.isOutOfMemory() || result_.samples.empty()) throw;
    return false;
  }
  result_.samples.push_back(sample->label);
  for (const ComparedModel* side : {&comparison_.first(), &comparison_.second()}) {
    if (!isAimed && side->observed() != nullptr) usualTrips_ = std::max(usualTrips_, side->observed()->trips());
  }
  return true;
}

bool SampleSearch::hasOpenGoal(bool isData) {
  const auto isOfKind = [&](const Coverage::Goal* goal) { return goal->isData == isData; };
  return std::ranges::any_of(comparison_.first().coverage().openGoals(), isOfKind) ||
         std::ranges::any_of(comparison_.second().coverage().openGoals(), isOfKind);
}

void SampleSearch::tryUsualSamples() {
  const size_t wanted = usualSamplesWanted(graph_);
  for (; nextAttempt_ < kAttempts && result_.samples.size() < wanted && !differs_; ++nextAttempt_) {
    SampleStyle style{.attempt = nextAttempt_};
    // The second sample is the smaller one, and its sizes differ from each other.
    if (!compareOn(style, false) || result_.samples.size() > (isDynamic(graph_) && nextAttempt_ == 1 ? 2 : 1)) continue;
    style.shapes = generator_.chooseShapes(style);
    base_ = std::move(style);
  }
  if (result_.samples.empty())
    unsupported("the model runs on none of the generated inputs: ", retries_.refusal()->what(),
                "; try --input or --test-shape");
  if (isDynamic(graph_) && result_.samples.size() == 1 && !differs_ && retries_.refusal())
    result_.notes.push_back(cat("The model took only one of the usual shapes: ", retries_.refusal()->what()));
}

void SampleSearch::tryCacheStates() {
  if (generator_.cache().empty()) return;
  const bool hasSwitch = std::ranges::any_of(graph_.inputs(), isSwitch);
  for (const int64_t cached : {0, 3}) {
    for (const uint64_t switches : hasSwitch ? std::vector{~uint64_t{0}, uint64_t{0}} : std::vector{uint64_t{0}}) {
      // Some decoders take only one new token beside a filled cache, and without a switch several were tried already.
      for (const int64_t tokens : cached > 0 && !hasSwitch ? Ints{1} : Ints{5, 1}) {
        const SampleStyle style{.attempt = 1, .cachedTokens = cached, .newTokens = tokens, .switches = switches};
        if (compareOn(style, true)) break;
      }
    }
  }
}

void SampleSearch::trySwitches() {
  const auto count = std::min<int64_t>(std::ranges::count_if(graph_.inputs(), isSwitch), 32);
  // The usual samples had them all on, and all off.
  for (uint64_t switches = 1; switches + 1 < uint64_t{1} << count && switches <= budget_; ++switches) {
    SampleStyle style = base_;
    style.switches = switches;
    compareOn(style, true);
  }
}

void SampleSearch::tryNamesApart() {
  size_t accepted = 0;
  for (InputShapes& shapes : withNamesApart(graph_, generator_.cache(), base_.shapes)) {
    if (accepted < budget_ && compareOn({.attempt = base_.attempt, .shapes = std::move(shapes)}, true)) ++accepted;
  }
}

void SampleSearch::tryBoundaryValues() {
  std::map<std::string, std::vector<double>> boundaryValues;
  for (const Graph* graph : {&graph_, static_cast<const Graph*>(comparison_.second().model().graph.get())}) {
    for (const Value* input : graph->inputs()) {
      if (!base_.shapes.contains(input->name()) || options_.inputs.ranges.contains(input->name())) continue;
      std::ranges::copy(boundaryValuesOf(*input), std::back_inserter(boundaryValues[input->name()]));
    }
  }
  size_t wanted = 0;
  for (auto& [name, values] : boundaryValues) {
    std::ranges::sort(values);
    values.erase(std::unique(values.begin(), values.end()), values.end());
    const auto room = static_cast<size_t>(std::max<int64_t>(elementCount(base_.shapes[name]), 1));
    wanted = std::max(wanted, (values.size() + room - 1) / room);
  }
  SampleStyle style = base_;
  style.injected = std::move(boundaryValues);
  for (size_t i = 0; i < std::min(wanted, budget_); ++i) {
    ++style.draw;
    compareOn(style, true);
    for (auto& [name, values] : style.injected) {
      if (!values.empty())
        std::ranges::rotate(values, values.begin() + elementCount(base_.shapes[name]) % std::ssize(values));
    }
  }
}

void SampleSearch::tryFloatMasks() {
  const auto isFloatMask = [](const Value* input) {
    return isGenerated(input) && isFloating(input->type()) && findInputDomain(*input).isMask;
  };
  if (std::ranges::none_of(graph_.inputs(), isFloatMask)) return;
  SampleStyle style = base_;
  style.padding = SampleStyle::Padding::Both;
  for (const auto masks : {SampleStyle::FloatMasks::Soft, SampleStyle::FloatMasks::Additive}) {
    style.floatMasks = masks;
    compareOn(style, true);
  }
}

void SampleSearch::tryLongSizes() {
  const Ints lengths =
      isDynamic(graph_) ? unmatchedLengths(comparison_.first().model(), comparison_.second().model()) : Ints();
  for (size_t i = 0; i < std::min(lengths.size(), budget_); ++i) {
    const int64_t beyond = lengths[i] + 3;
    // Which of a decoder's lengths is the long one, and whether axis 0 is a batch, is not known.
    compareOn({.attempt = 3, .length = beyond}, true);
    compareOn(generator_.cache().empty() ? SampleStyle{.attempt = 6, .batch = beyond}
                                         : SampleStyle{.attempt = 1, .cachedTokens = beyond},
              true);
  }
}

void SampleSearch::tryOtherSizes() {
  if (!isDynamic(graph_)) return;
  std::vector<InputShapes> tried;
  for (ComparedModel* side : {&comparison_.first(), &comparison_.second()}) {
    // A new branch may show new comparisons.
    for (size_t known = SIZE_MAX; known != tried.size();) {
      known = tried.size();
      for (const InputShapes& shapes :
           acrossComparisons(*side->model().graph, base_.shapes, side->coverage().openGoals())) {
        if (tried.size() >= budget_ || std::ranges::count(tried, shapes) > 0) continue;
        compareOn({.attempt = base_.attempt, .shapes = tried.emplace_back(shapes)}, true);
      }
    }
  }
  const auto needsOtherSizes = [&] {
    const auto isBranch = [](const Coverage::Goal* goal) { return !goal->isData && goal->branch != nullptr; };
    return comparison_.evidence().lacksVariation() ||
           std::ranges::any_of(comparison_.first().coverage().openGoals(), isBranch);
  };
  // The last attempts are the smallest.
  for (int attempt = kAttempts - 1; attempt >= nextAttempt_ && kAttempts - attempt <= budget_ && needsOtherSizes();
       --attempt)
    compareOn({.attempt = attempt}, true);
}

void SampleSearch::tryOtherValues() {
  const bool firstIsHalf = computesInHalf(comparison_.first().model());
  const bool isHalf = firstIsHalf || computesInHalf(comparison_.second().model());
  const bool hasSwitch = std::ranges::any_of(graph_.inputs(), isSwitch) && generator_.cache().empty();
  const bool hasMoved = !comparison_.movedThresholds().empty();
  // Further gains help only where a few numbers decide, or a narrow gap is to be hit.
  const size_t tries =
      std::min(budget_, hasSwitch || hasMoved || usualSamplesWanted(graph_) > 2 ? kMaxTries : kLadder.size());
  // The end of float16's range is a threshold too. Who asks for a conversion to it has the usual range in mind.
  const size_t leastTries = (options_.isOwnRewrite ? firstIsHalf : isHalf) ? 1 : 0;
  for (size_t i = 0; i < tries && !differs_; ++i) {
    if (i >= leastTries && !hasMoved && !hasOpenGoal(true) && !comparison_.evidence().lacksVariation()) break;
    const Rung rung = i < kLadder.size() ? kLadder[i]
                                         : Rung{std::exp2(static_cast<double>(i - kLadder.size()) / 4 - 1),
                                                i % 3 == 2 ? Signs::Positive : Signs::Mixed};
    SampleStyle style = base_;
    style.draw = static_cast<int>(i) + 1;
    style.gain = isHalf && options_.isOwnRewrite ? std::min(rung.gain, kLargestHalfGain) : rung.gain;
    style.signs = rung.signs;
    if (hasSwitch) style.switches = i + i / kLadder.size();
    compareOn(style, true);
  }
}

VerifyStatus SampleSearch::forceBranches() {
  ComparedModel &first = comparison_.first(), &second = comparison_.second();
  std::unordered_set<const Graph*> tried;
  while (first.observed() != nullptr && second.observed() != nullptr && tried.size() < kMaxTries) {
    const std::vector<Coverage::Goal*> open = first.coverage().openGoals();
    const auto next = std::ranges::find_if(open, [&](const Coverage::Goal* goal) {
      return goal->branch != nullptr && !goal->isForced && tried.insert(goal->branch).second;
    });
    if (next == open.end()) break;
    const auto overrides = overridesToEnter(*(*next)->branch, first);
    if (!overrides || !compareOn(base_, true, overrides->first, overrides->second)) continue;
    if (differs_ && options_.isOwnRewrite) return VerifyStatus::Failed;
    if (differs_) {
      result_.reason = cat("no sample took ", describe(**next), ", and when it is forced, ", result_.reason);
      return VerifyStatus::Unsupported;
    }
    for (ComparedModel* side : {&first, &second}) {
      for (Coverage::Goal* goal : side->coverage().openGoals())
        goal->isForced = goal->isForced || (goal->branch != nullptr && side->observed()->hasEntered(*goal->branch));
    }
  }
  return VerifyStatus::Passed;
}

}  // namespace onnxfold
