#include "flow/verify/comparison.h"

#include <algorithm>

namespace onnxfold {
namespace {

/// Inner tensors are often differences of larger ones, so float32 gets one digit less there than at an output.
constexpr double kInnerPrecision = 1e-3;
/// One flipped 8-bit rounding in a tensor that is not shared moves what follows by about this share of its range.
constexpr double kQuantizedStep = 1.0 / 127;

bool isSet(const Tolerance& tolerance) { return tolerance.rtol || tolerance.atol; }

}  // namespace

Comparison::Comparison(const Subject& first, const Subject& second, const TapChoice& taps, const VerifyOptions& options,
                       VerifyResult& result)
    : first_(first),
      second_(second),
      options_(options),
      result_(result),
      outputCount_(first.model.graph->outputs().size()),

      excusesRounding_(taps.isComplete && !taps.tensors.empty()) {
  for (size_t i = 0; i < outputCount_; ++i) {
    tensors_.push_back({first.model.graph->outputs()[i], second.model.graph->outputs()[i]});
    result.outputs.push_back({tensors_.back().first->name()});
  }
  tensors_.insert(tensors_.end(), taps.tensors.begin(), taps.tensors.end());
  auto ofFirst = workingPrecisions(*first.model.graph), ofSecond = workingPrecisions(*second.model.graph);
  for (const SharedTensor& tensor : tensors_)
    precisions_.push_back(std::max(ofFirst[tensor.first], ofSecond[tensor.second]));
  variations_.resize(tensors_.size());
  firstRunner_ = runnerFor(first.model, first.path);
  secondRunner_ = runnerFor(second.model, second.path);
  result.innerTensorsCompared = tensors_.size() - outputCount_;
  result.device = firstRunner_->device();
}

std::unique_ptr<Runner> Comparison::runnerFor(const Model& model, const std::string& path) const {
  RuntimeOptions runtime = options_.runtime;
  runtime.shortLived = true;
  runtime.modelPath = path;
  runtime.onnxRuntimeOptimizes = false;
  for (size_t i = outputCount_; i < tensors_.size(); ++i) runtime.taps.push_back(tensors_[i].first->name());
  return makeRunner(model, runtime);
}

const Tolerance& Comparison::toleranceOf(size_t index) const {
  const auto own = options_.toleranceByOutput.find(tensors_[index].first->name());
  return own != options_.toleranceByOutput.end() ? own->second : options_.tolerance;
}

TensorDifference Comparison::measure(size_t index, const Datum& expected, const Datum& actual, Leeway leeway) const {
  const bool inner = index >= outputCount_;
  leeway.precision =
      std::max({leeway.precision, precisions_[index],
                inner && precisions_[index] >= defaultPrecision(ElementType::Float) ? kInnerPrecision : 0});
  return measureDifference(tensors_[index].first->name(), expected, actual, inner ? Tolerance() : toleranceOf(index),
                           leeway);
}

/// The first tensor whose difference matters. In a model from another tool a name may have new contents, so there
/// a difference must reach an output, or an operator that could hide it from the outputs.
std::optional<size_t> Comparison::firstThatCounts(const std::vector<TensorDifference>& differences) const {
  ValueSet matching, tainted;
  bool userDecides = true;
  for (size_t i = 0; i < tensors_.size(); ++i) {
    if (differences[i].matches) matching.insert(tensors_[i].second);
    if (i < outputCount_ && !differences[i].matches) tainted.insert(tensors_[i].second);
    if (i < outputCount_) userDecides = userDecides && isSet(toleranceOf(i));
  }
  // Tolerances that the user chose say what is close enough.
  if (matching.size() == tensors_.size() || (userDecides && tainted.empty())) return std::nullopt;
  const Graph& graph = *second_.model.graph;
  const std::vector<Node*> nodes = graph.nodes();
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    for (size_t i = 0; i < (*node)->outputCount(); ++i) {
      if (!tainted.contains(&(*node)->output(i)) || matching.contains(&(*node)->output(i))) continue;
      for (const Operands& values : {(*node)->inputs(), (*node)->captures()})
        tainted.insert(values.begin(), values.end());
    }
  }
  const ValueSet masked = findMaskedValues(graph, matching);
  std::optional<size_t> first;
  const auto position = [&](size_t i) {
    return tensors_[i].second->producer() != nullptr ? tensors_[i].second->producer()->position : -1;
  };
  for (size_t i = 0; i < tensors_.size(); ++i) {
    const Value* value = tensors_[i].second;
    const bool reused = i >= outputCount_ && contradict(tensors_[i].first->facts(), value->facts());
    const bool counts = options_.namesKeepContents || (!reused && (tainted.contains(value) || masked.contains(value)));
    if (!differences[i].matches && counts && (!first || position(i) < position(*first))) first = i;
  }
  return first;
}

/// Whether a rounding may have flipped just before this tensor, or the model computes in half precision.
bool Comparison::mayBeRounding(size_t index, const std::vector<TensorDifference>& differences) const {
  for (size_t i = 0; i < outputCount_; ++i) {
    if (!differences[i].matches && isSet(toleranceOf(i))) return false;
  }
  if (!excusesRounding_) return false;
  ValueSet exact;
  for (size_t i = 0; i < tensors_.size(); ++i) {
    // A flipped rounding is small at first, so the walk goes on through tensors that are only nearly equal.
    if (differences[i].maxRelError <= 1e-5) exact.insert(tensors_[i].second);
  }
  return precisions_[index] > kInnerPrecision || roughnessBefore(*tensors_[index].second, exact).jumps;
}

/// Feeds the second model the first one's shared tensors, so that each region between them is compared on its own
/// and no difference can grow. Puts a region's difference into `differences` and gives its index.
std::optional<size_t> Comparison::firstLocalDifference(const Sample& sample, const std::vector<Datum>& expected,
                                                       std::vector<TensorDifference>& differences) const {
  std::vector<bool> isCut(tensors_.size());
  for (size_t i = outputCount_; i < tensors_.size(); ++i)
    isCut[i] = options_.namesKeepContents || !contradict(tensors_[i].first->facts(), tensors_[i].second->facts());
  std::optional<size_t> guilty;
  // A second round joins the regions at names that another tool may have reused.
  for (int round = 0; round < (options_.namesKeepContents ? 1 : 2); ++round) {
    Feed feed = sample.feed;
    Strings names;
    ValueSet border;
    for (size_t i = outputCount_; i < tensors_.size(); ++i) {
      if (!isCut[i]) continue;
      feed[injectedName(names.emplace_back(tensors_[i].first->name()))] = expected[i];
      border.insert({tensors_[i].first, tensors_[i].second});
    }
    const Model cut = cutAt(second_.model, names);
    const std::vector<Datum> actual = runnerFor(cut, "")->run(feed);
    bool allMatch = true;
    for (size_t step = 0; step < tensors_.size(); ++step) {
      const size_t i = (step + outputCount_) % tensors_.size();
      if ((i >= outputCount_ && !isCut[i]) || measure(i, expected[i], actual[i], {}).matches) continue;
      const bool quantized = roughnessBefore(*tensors_[i].first, border).quantizes ||
                             roughnessBefore(*tensors_[i].second, border).quantizes;
      TensorDifference local =
          measure(i, expected[i], actual[i], {quantized && round == 0 ? kQuantizedStep : 0, quantized});
      if (local.matches) continue;
      allMatch = isCut[i] = false;
      if (guilty) continue;
      guilty = i;
      differences[i] = std::move(local);
    }
    if (allMatch) return std::nullopt;
  }
  return guilty;
}

void Comparison::noteOutputs(const std::vector<Datum>& expected, const std::vector<TensorDifference>& differences) {
  for (size_t i = 0; i < tensors_.size(); ++i) variations_[i].observe(expected[i]);
  for (size_t i = 0; i < outputCount_; ++i) {
    TensorDifference& worst = result_.outputs[i];
    worst.maxAbsError = std::max(worst.maxAbsError, differences[i].maxAbsError);
    worst.maxRelError = std::max(worst.maxRelError, differences[i].maxRelError);
    worst.note = variations_[i].varies() ? "" : variations_[i].hasNumbers() ? "constant" : "no finite value";
  }
}

bool Comparison::agrees(const Sample& sample, const std::vector<Datum>& expected) {
  result_.samples.push_back(sample.label);
  std::vector<Datum> actual;
  try {
    actual = secondRunner_->run(sample.feed);
  } catch (const Error& error) {
    // Memory must hold both models here, so its lack says nothing about the second.
    if (error.isOutOfMemory()) throw;
    // A rewrite of ours must not bring what cannot run.
    if (error.kind() != Error::Kind::BadInput && !(options_.namesKeepContents && options_.runtime.allowFallback)) throw;
    result_.reason = cat("the second model fails where the first one runs (", sample.label, "): ", error.what());
    return false;
  }
  std::vector<TensorDifference> differences(tensors_.size());
  for (size_t i = 0; i < tensors_.size(); ++i) differences[i] = measure(i, expected[i], actual[i], {});
  actual.clear();
  noteOutputs(expected, differences);

  std::optional<size_t> guilty = firstThatCounts(differences);
  if (guilty && mayBeRounding(*guilty, differences)) {
    const std::string start = tensors_[*guilty].first->name();
    try {
      guilty = firstLocalDifference(sample, expected, differences);
    } catch (const Error& error) {
      // With a tensor of the first model in the place of its own, the second one no longer runs: they differ.
      if (error.kind() != Error::Kind::BadInput) throw;
    }
    if (!guilty && result_.notes.empty()) {
      result_.notes.push_back(cat("Rounding makes the models drift apart from ", quote(start),
                                  " on. Each region between shared tensors matches when given the same inputs."));
    }
  }
  if (!guilty) return true;

  for (size_t i = 0; i < outputCount_; ++i) {
    if (differences[i].matches) continue;
    result_.outputs[i].matches = false;
    result_.outputs[i].note = differences[i].note;
  }
  const Value& value = *tensors_[*guilty].second;
  const Node* node = value.producer();
  result_.firstDivergence = {value.name(), node != nullptr ? node->label() : "",
                             node != nullptr ? std::string(node->type()) : "",
                             cat(differences[*guilty].note, " (", sample.label, ")")};
  result_.reason = cat("the first difference is at ", quote(value.name()),
                       node != nullptr ? cat(", the result of ", node->describe()) : "");
  return false;
}

std::string Comparison::whyVacuous() const {
  const auto& inputs = first_.model.graph->inputs();
  const bool hasInputs =
      std::any_of(inputs.begin(), inputs.end(), [](const Value* input) { return input->initializer() == nullptr; });
  const ValueSet masked = findMaskedValues(*second_.model.graph, {});
  bool hasNumbers = false;
  for (size_t i = 0; i < tensors_.size(); ++i) {
    // An ArgMax may well pick one class every time; what goes into it then has to vary.
    if (variations_[i].varies() && (i < outputCount_ || (hasNumbers && masked.contains(tensors_[i].second)))) return "";
    hasNumbers = hasNumbers || (i < outputCount_ && variations_[i].hasNumbers());
  }
  if (hasNumbers && !hasInputs) return "";
  return cat("the comparison shows nothing: every output is ", hasNumbers ? "constant" : "NaN, infinite or empty",
             "; try --input or --input-range");
}

}  // namespace onnxfold
