#include "tool/driver/verify/noise_meter.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace onnxfold {
namespace {

/// The runs after which the models are compared again. Rounding is mostly explained by the first two.
constexpr std::array kRounds = {0, 2, 6, 16};
/// The last round only sharpens an estimate, and cannot explain a difference that is still so many times too large.
constexpr double kHopelessExcess = 30;
/// Among so many numbers, the first round already flips whatever rounding can flip.
constexpr int64_t kManyElements = 1 << 22;
constexpr double kHopelessMultiple = 1000;
/// The noise of a coarser type is not the first model's own, and excuses at most this share of an output's scale.
constexpr double kMaxConversionError = 0.05;

/// Where the second model computes an output in a coarser type, it is held to the rounding of that type.
std::vector<ElementType> coarserTypes(const SharedTensors& shared) {
  std::vector<ElementType> types;
  for (const SharedTensor& output : std::span(shared.all).first(shared.outputCount)) {
    types.push_back(output.isCoarserInSecond() ? output.secondType : ElementType::Undefined);
  }
  return types;
}

}  // namespace

NoiseMeter::NoiseMeter(const Model& model, const RuntimeOptions& runtime, const SharedTensors& shared)
    : shared_(shared),
      jitter_(*model.graph, coarserTypes(shared)),
      model_(model, onHost(runtime),
             {.watched = shared.side(&SharedTensor::first), .replaces = true, .jitter = &jitter_}) {}

const Recording& NoiseMeter::start(const Feed& feed, const RunOverrides& overrides) {
  feed_ = &feed;
  overrides_ = &overrides;
  expected_.clear();
  model_.run(feed, overrides, [&](Slot slot, Datum& datum) { expected_[slot] = datum; });
  return expected_;
}

void NoiseMeter::measure(Reach reach, int run, Noises& noises) {
  const auto visit = [&](Slot slot, Datum& datum) {
    const auto expected = expected_.find(slot);
    if (expected == expected_.end() || (reach == Reach::WholeModel && !shared_.isOutput(slot.first))) return;
    noises[slot].add(expected->second, datum);
    if (reach == Reach::WholeModel || !shared_.all[slot.first].endsRegion) return;
    const Value& value = *shared_.all[slot.first].first;
    datum = isRequantized(value) ? expected->second : jitter_.moved(value, expected->second, run);
  };
  try {
    model_.run(*feed_, *overrides_, visit, run);
  } catch (const Error& error) {
    // A size or an index has moved, and the model refuses it. Such a run only explains less.
    if (error.kind() != Error::Kind::BadInput) throw;
  }
}

void NoiseMeter::explain(Reach reach, const std::function<Differences(const Noises&)>& compare) {
  Noises noises;
  int runs = 0;
  int64_t elements = 0;
  for (const auto& [slot, datum] : expected_) elements += datum.tensor.size();
  for (const int wanted : kRounds) {
    while (runs < wanted) measure(reach, runs++, noises);
    const Differences open = compare(noises);
    if (open.empty()) return;
    const TensorDifference& first = open.front().second;
    if (runs == kRounds[1] && elements >= kManyElements && first.maxAbsError > kHopelessMultiple * first.noise &&
        first.noise > 0)
      return;
    if (runs == kRounds[2] && first.excess > kHopelessExcess) return;
  }
}

std::vector<TensorDifference> NoiseMeter::compareOutputs(const std::vector<Datum>& expected,
                                                         const std::vector<Datum>& actual,
                                                         const VerifyOptions& options) {
  std::vector<TensorDifference> differences;
  explain(Reach::WholeModel, [&](const Noises& noises) {
    differences = compareEachOutput(shared_, expected, actual, options, noises);
    Differences open;
    for (size_t i = 0; i < differences.size(); ++i) {
      if (!differences[i].matches && !options.toleranceOf(differences[i].name).isSet())
        open.emplace_back(Slot(i, 0), differences[i]);
    }
    return open;
  });
  return differences;
}

Leeway leewayOf(const SharedTensors& shared, Slot slot, const NoiseMeter::Noises& noises) {
  const SharedTensor& tensor = shared.all[slot.first];
  const auto noise = noises.find(slot);
  return {.precision = std::max(defaultPrecision(tensor.firstType), defaultPrecision(tensor.secondType)),
          .isInner = !shared.isOutput(slot.first),
          .isWhole = isWhole(*tensor.first) && isWhole(*tensor.second),
          .noise = noise != noises.end() ? &noise->second : nullptr};
}

RuntimeOptions onHost(RuntimeOptions runtime) {
  if (runtime.backend != BackendKind::Reference) runtime.backend = BackendKind::Cpu;
  return runtime;
}

TensorDifference compareShared(const SharedTensors& shared, Slot slot, const Datum& expected, const Datum& actual,
                               const VerifyOptions& options, const NoiseMeter::Noises& noises, bool isRegion) {
  const SharedTensor& tensor = shared.all[slot.first];
  const std::string& name = tensor.first->name();
  Leeway leeway = leewayOf(shared, slot, noises);
  leeway.isRequantized = isRegion && (isRequantized(*tensor.first) || isRequantized(*tensor.second));
  TensorDifference difference =
      compareData(name, expected, actual, leeway.isInner ? Tolerance() : options.toleranceOf(name), leeway);
  if (!leeway.isInner && tensor.isCoarserInSecond() && difference.matches && difference.excess > 0 &&
      difference.maxRelError > kMaxConversionError) {
    difference.matches = false;
    difference.excess = INFINITY;
    difference.note = cat("the rounding of ", typeName(tensor.secondType), " moves it too far");
  }
  if (!difference.matches && std::isfinite(difference.maxAbsError) && feedsOnlySoftmax(*tensor.first) &&
      feedsOnlySoftmax(*tensor.second))
    difference.isShifted =
        compareData(name, expected, withRowsAligned(expected.tensor, actual.tensor), {}, leeway).matches;
  return difference;
}

std::vector<TensorDifference> compareEachOutput(const SharedTensors& shared, const std::vector<Datum>& expected,
                                                const std::vector<Datum>& actual, const VerifyOptions& options,
                                                const NoiseMeter::Noises& noises) {
  std::vector<TensorDifference> differences;
  differences.reserve(shared.outputCount);
  for (size_t i = 0; i < shared.outputCount; ++i)
    differences.push_back(compareShared(shared, {i, 0}, expected[i], actual[i], options, noises));
  return differences;
}

std::vector<TensorDifference> compareOutputs(const Model& model, const VerifyOptions& options, const Feed& feed,
                                             const std::vector<Datum>& expected, const std::vector<Datum>& actual) {
  const SharedTensors shared = findSharedTensors(model, model, feed, 0);
  std::vector<TensorDifference> differences = compareEachOutput(shared, expected, actual, options);
  if (std::ranges::all_of(differences, &TensorDifference::matches)) return differences;
  const RunOverrides asWritten;
  try {
    NoiseMeter meter(model, options.runtime, shared);
    meter.start(feed, asWritten);
    return meter.compareOutputs(expected, actual, options);
  } catch (const Error&) {
    return differences;  // Only another runtime can run the model, so its noise explains nothing.
  }
}

}  // namespace onnxfold
