#include "tool/driver/quantize/quantize.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/base/stopwatch.h"
#include "passes/quantize/units.h"
#include "runtime/onnxruntime/onnxruntime_runner.h"
#include "tool/driver/quantize/search.h"
#include "tool/driver/run/input_domain.h"
#include "tool/driver/run/kv_cache.h"
#include "tool/driver/run/retries.h"
#include "tool/driver/verify/accuracy.h"
#include "tool/driver/verify/accuracy_meter.h"
#include "tool/driver/verify/random_seeds.h"

namespace onnxfold {
namespace {

using quantize::Candidates;
using quantize::Mix;
using quantize::Search;
using Wanted = QuantizeOptions::Precision;

constexpr size_t kGeneratedSamples = 8, kAdvisedSamples = 16;
/// A quarter of the samples is held out, but no more than these, and the outputs of no more than fit here.
constexpr size_t kMaxHeldOut = 32, kMaxExpectedBytes = 256 << 20;

/// Without ranges only dynamic layers are left, which is of use only where they are most of the model.
void requireSamplesForStaticLayers(const Model& model, const RewriteOptions& rewriting) {
  const Mix mix = quantize::possibleMix(model, rewriting, 8);
  int64_t balance = 0;
  for (const Node* node : allNodes(*model.graph)) {
    const auto precision = precisionOf(*node, mix);
    if (precision == quantize::Precision::Float || !hasTrait(*node, kDotProduct)) continue;
    // A Conv uses each weight for many pixels.
    const int64_t weights = quantize::Layer::of(*node)->weight.size();
    balance += precision == quantize::Precision::Static8 ? -8 * weights : weights;
  }
  require(balance >= 0, "static int8 needs real samples to calibrate with: give some with --input DIR",
          rewriting.target.wants(Quantizing::Dynamic)
              ? ""
              : "; a transformer can do without them, with --target onnxruntime");
}

/// A KV cache is empty for a prompt, and a mask has no range to learn.
void requireRealFloats(const Sample& sample, const QuantizeJob& job) {
  const Graph& graph = *job.original.model.graph;
  const KvCache cache = findKvCache(graph);
  for (const Value* input : graph.inputs()) {
    const bool isMadeUp = std::ranges::count(sample.filledIn, input->name()) > 0 && isFloating(input->type()) &&
                          !job.verifying.inputs.ranges.contains(input->name());
    require(!isMadeUp || cache.entryOf(*input) != nullptr || findInputDomain(*input).isMask,
            "the samples lack the input ", quote(input->name()),
            ": add it to them, or let it be generated within an --input-range");
  }
}

Samples samplesFor(const QuantizeJob& job) {
  const Model& model = job.original.model;
  const InputOptions& inputs = job.verifying.inputs;
  if (!inputs.hasSamples())
    return acceptedSamples(model, inputs, *deploy({model, job.original.file()}, job.verifying.runtime),
                           kGeneratedSamples);
  Samples samples = makeSamples(model, inputs);
  if (job.options.precision != Wanted::Float16) requireRealFloats(samples.front()(), job);
  if (samples.size() == 1) samples = splitBatch(model, samples.front());
  // float16 learns only what overflows, which cannot be fitted to a sample.
  if (samples.size() == 1 && job.options.precision == Wanted::Float16) samples.push_back(samples.front());
  require(samples.size() > 1, "quantizing needs at least 2 samples, one to calibrate with and one to judge by; ",
          4 * kAdvisedSamples, " are usual");
  return samples;
}

/// Moves samples from all over the list to the result.
Search::HeldOut holdOut(Samples& samples, const QuantizeJob& job, const RuntimeOptions& runtime) {
  Search::HeldOut heldOut{.runtime = runtime};
  const std::unique_ptr<Runner> original = deploy({job.original.model, job.original.file()}, runtime);
  size_t bytes = 1;
  for (const Datum& output : original->run(samples.front()().feed))
    bytes += output.isTensor() ? output.tensor.byteSize() : 0;
  const size_t total = samples.size();
  const size_t count = std::max<size_t>(1, std::min({total / 4, kMaxHeldOut, kMaxExpectedBytes / bytes}));
  for (size_t i = count; i-- > 0;) {
    // Samples that alternate between two kinds must not all be of one.
    const auto taken = samples.begin() + i * total / count + (i + 1) % (total / count);
    heldOut.samples.push_back(*taken);
    samples.erase(taken);
    std::vector<Datum>& outputs = heldOut.expected.emplace_back(original->run(heldOut.samples.back()().feed));
    // ONNX Runtime's own tensors would keep all of its memory.
    for (Datum& output : outputs) {
      const Tensor& tensor = output.tensor;
      if (tensor && tensor.type() != ElementType::String)
        output = Tensor::copyOf(tensor.type(), tensor.shape(), tensor.bytes());
    }
  }
  AccuracyMeter meter(*job.original.model.graph, false);
  for (const std::vector<Datum>& outputs : heldOut.expected) meter.add(outputs, outputs);
  if (!meter.whyBlind().empty()) unsupported("the accuracy cannot be judged: ", meter.whyBlind());
  return heldOut;
}

/// Why a CPU target cannot be timed here; empty if it can.
std::string whyUntimed(const QuantizeJob& job) {
  if (!findOnnxRuntime()) return "ONNX Runtime was not found";
  try {
    deploy({job.original.model, job.original.file()}, {.backend = BackendKind::OnnxRuntime});
    return "";
  } catch (const Error& error) {
    return cat("ONNX Runtime does not load the model (", error.cause(), ")");
  }
}

std::string whyNone(const QuantizeResult& summary, const Accuracy& nearest, double minCosine) {
  std::optional<double> fastest;
  for (const TriedMix& mix : summary.mixes) {
    if (mix.latency) fastest = std::min(*mix.latency, fastest.value_or(INFINITY));
  }
  if (!fastest)
    return cat("no mix of precisions is within the budget of ", minCosine, ": at best, ", describeWorst(nearest));
  return cat("no mix of precisions within the budget is measurably faster on ", summary.timedOn, ": the best takes ",
             std::round(*fastest * 100) / 100, " of the original's time");
}

}  // namespace

std::string prepareForQuantizing(const Model& model, const QuantizeOptions& options, RewriteOptions& rewriting) {
  require(std::ranges::count(rewriting.enable, "float16") + std::ranges::count(rewriting.skip, "float16") == 0,
          "--precision decides on float16, not --enable or --skip");
  if (options.precision == Wanted::Float16) return "";
  Target& target = rewriting.target;
  // These write layers that have no integer kernel.
  for (const char* pass : {"ort-layers", "upsampled-convs", "keep-blocked-layout"}) target.passes[pass] = false;
  for (const Node* node : allNodes(*model.graph)) {
    if ((node->is(Op::FusedConv) || node->is(Op::FusedGemm) || node->is(Op::FusedMatMul)) &&
        std::ranges::count(target.accepts.deniedOps, node->type()) == 0)
      target.accepts.deniedOps.emplace_back(node->type());
  }
  if (options.precision == Wanted::Int8 && target.wants(Quantizing::PaddedDepthwise))
    target.passes["pad-depthwise"] = true;
  constexpr int kScalesByChannel = 13, kScalesByBlock = 21;
  const int needed =
      options.precision == Wanted::Int4 && !target.prefers(Form::ContribOps) ? kScalesByBlock : kScalesByChannel;
  if (target.accepts.maxOpset.value_or(needed) < needed)
    unsupported("this precision needs opset ", needed, ", which is above the limit of ", *target.accepts.maxOpset);
  if (target.accepts.nearestOpset(model.opset()) >= needed) return "";
  target.accepts.minOpset = needed;
  return cat("the result has opset ", needed, ", which the scales of its weights need");
}

Quantized quantizeModel(Model optimized, const QuantizeJob& job) {
  const Wanted wanted = job.options.precision;
  if (wanted == Wanted::Int8 && !job.verifying.inputs.hasSamples())
    requireSamplesForStaticLayers(optimized, job.rewriting);
  Quantized result;
  result.summary.precision = std::array{"int8", "int4", "float16"}.at(static_cast<size_t>(wanted));
  Samples samples = samplesFor(job);
  if (job.verifying.inputs.hasSamples() && wanted != Wanted::Float16 && samples.size() < kAdvisedSamples)
    result.hints.push_back(cat("so few samples say little of others; give at least ", kAdvisedSamples));

  // CPUs compute float16 in float, so it is for other devices.
  bool isTimed = job.rewriting.target.wants(Quantizing::Timed) && wanted != Wanted::Float16;
  if (const std::string reason = isTimed ? whyUntimed(job) : ""; !reason.empty()) {
    result.hints.push_back(reason + ", so the result was not timed; `onnxfold bench` compares it with the original");
    isTimed = false;
  }
  VerifyOptions judging = job.verifying;
  judging.minCosine = job.options.minCosine;
  if (isTimed) judging.runtime.backend = BackendKind::OnnxRuntime;
  // Only our own runtime gives two models the same random numbers.
  if (drawsRandomNumbers(job.original.model)) judging.runtime.backend = BackendKind::Cpu;
  const Search::HeldOut heldOut = holdOut(samples, job, judging.runtime);
  result.summary.calibrationSamples = samples.size();

  Candidates candidates(std::move(optimized), samples, job);
  if (candidates.units.empty() && wanted == Wanted::Float16) unsupported("no node can compute in float16");
  if (candidates.units.empty())
    unsupported("the model has no float Conv, Gemm or MatMul with constant weights that can be quantized to ",
                result.summary.precision);
  Search search(candidates, heldOut, job, result.summary);
  const std::optional<Mix> mix = search.run(isTimed);
  const auto [nearest, accuracy] = search.nearest();
  result.summary.layers = candidates.describe(nearest);
  const std::vector<LayerAccuracy> layers = search.layersOf(nearest);
  const auto base = std::make_shared<Model>(candidates.base().clone());
  result.judge = [&original = job.original, samples = heldOut.samples, judging, layers,
                  base](const LoadedModel& written) {
    const Stopwatch watch;
    VerifyResult verdict;
    measureAccuracy({original.model, original.file()}, {written.model, written.file()}, samples, judging, verdict,
                    base->graph.get());
    verdict.accuracy->layers = layers;
    verdict.ms = watch.ms();
    return verdict;
  };
  if (mix) {
    result.model = candidates.write(*mix, &result.journal);
    return result;
  }
  result.verification = result.judge({candidates.write(nearest)});
  result.verification.status = VerifyStatus::Failed;
  result.verification.reason = whyNone(result.summary, accuracy, job.options.minCosine);
  return result;
}

}  // namespace onnxfold
