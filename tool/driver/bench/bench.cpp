#include "tool/driver/bench/bench.h"

#include <algorithm>

#include "core/base/stopwatch.h"
#include "core/infer/infer.h"
#include "io/onnx/onnx_library.h"
#include "runtime/cpu/cpu_backend.h"
#include "runtime/onnxruntime/onnxruntime_runner.h"
#include "runtime/opencl/opencl_backend.h"
#include "tool/driver/bench/interleave.h"
#include "tool/driver/bench/machine.h"
#include "tool/driver/bench/output_check.h"
#include "tool/driver/outline/outline.h"
#include "tool/driver/run/decoding.h"
#include "tool/driver/run/generate.h"
#include "tool/driver/run/open_model.h"

namespace onnxfold {
namespace {

constexpr int kPromptRuns = 3;

struct Subject {
  const LoadedModel* loaded;
  Sample sample;
};

size_t dynamicDimensions(const LoadedModel& loaded) {
  size_t count = 0;
  for (const Value* input : loaded.model.graph->inputs()) {
    for (const Dim& dim : input->shape().value_or(Dims{Dim::fresh()})) count += dim.isConstant() ? 0 : 1;
  }
  return count;
}

/// Those of the sample's inputs that the model takes.
Feed fittingInputs(const Model& model, const Sample& sample) {
  Feed fitting;
  for (const Value* input : model.graph->inputs()) {
    const auto found = sample.feed.find(input->name());
    if (found == sample.feed.end()) continue;
    if (!found->second.isTensor() || !contradict(input->facts(), Facts::of(found->second))) fitting.insert(*found);
  }
  return fitting;
}

/// Both models get the same inputs: those that fit the model with fewer dynamic dimensions.
std::vector<Subject> makeSubjects(const std::vector<LoadedModel*>& models, const InputOptions& inputs,
                                  BenchResult& result) {
  const LoadedModel& leader =
      dynamicDimensions(*models.front()) < dynamicDimensions(*models.back()) ? *models.front() : *models.back();
  const Samples samples = namingFile(leader.path, [&] { return makeSamples(leader.model, inputs); });
  if (samples.size() > 1) result.notes.push_back(cat("Only the first of ", samples.size(), " samples was timed."));
  const Sample sample = namingFile(leader.path, samples.front());
  result.sample = sample.label;
  std::vector<Subject> subjects;
  for (const LoadedModel* loaded : models) {
    if (loaded == &leader) {
      subjects.push_back({loaded, sample});
      continue;
    }
    const Feed shared = fittingInputs(loaded->model, sample);
    Sample own = namingFile(loaded->path,
                            [&] { return SampleGenerator(loaded->model, {.seed = inputs.seed}).generate({}, shared); });
    if (own.feed.size() > shared.size()) {
      result.notes.push_back(
          cat("The models take different inputs. The sample of ", loaded->path.string(), " is (", own.label, ")."));
    }
    subjects.push_back({loaded, std::move(own)});
  }
  return subjects;
}

/// The first run's steps, each with its median time.
std::vector<StepProfile> medianSteps(const std::vector<std::vector<StepProfile>>& runs) {
  std::vector<StepProfile> steps = runs.front();
  for (size_t i = 0; i < steps.size(); ++i) {
    std::vector<double> times;
    for (const std::vector<StepProfile>& run : runs) {
      // A model that draws random numbers may take other branches each time.
      if (run.size() == steps.size()) times.push_back(run[i].ms);
    }
    steps[i].ms = quantile(times, 0.5);
  }
  return steps;
}

/// A rewritten node keeps the name of one of its sources. An unnamed one goes by the output of the last of them,
/// which the first model may have run within an earlier node's step.
std::vector<std::string> findOrigins(const Graph& first, const std::vector<StepProfile>& before,
                                     const std::vector<StepProfile>& after) {
  std::map<std::string, std::string> stepOf;
  for (const StepProfile& step : before) stepOf[step.node] = step.node;
  for (const Node* node : first.nodes()) {
    const Node* producer = node->hasInput(0) ? node->input(0).producer() : nullptr;
    const auto found = producer ? stepOf.find(producer->label()) : stepOf.end();
    if (found != stepOf.end() && node->name.empty()) stepOf.emplace(node->label(), found->second);
  }
  std::vector<std::string> origins;
  origins.reserve(after.size());
  for (const StepProfile& step : after) origins.push_back(stepOf.emplace(step.node, step.node).first->second);
  return origins;
}

/// The models take turns, token by token.
std::vector<Decoding> timeTokens(const std::vector<Subject>& subjects,
                                 const std::vector<std::unique_ptr<Runner>>& runners, const BenchOptions& options,
                                 Measurement& measurement) {
  std::vector<Decoding> decodings;
  std::vector<std::vector<double>> times(subjects.size());
  for (size_t i = 0; i < subjects.size(); ++i) {
    const Subject& subject = subjects[i];
    namingFile(subject.loaded->path, [&] {
      decodings.emplace_back(findKvCache(*subject.loaded->model.graph), subject.sample.feed).step(*runners[i]);
    });
  }
  for (int token = 0; token < *options.generatedTokens; ++token) {
    if (options.progress) options.progress("generating", token, *options.generatedTokens);
    for (size_t i = 0; i < subjects.size(); ++i) {
      const Feed& feed = decodings[i].feed();
      const Stopwatch watch;
      std::vector<Datum> outputs = runners[i]->run(feed);
      times[i].push_back(watch.ms());
      decodings[i].take(std::move(outputs));
    }
  }
  for (size_t i = 0; i < subjects.size(); ++i) measurement.models[i].tokenMs = quantile(times[i], 0.5);
  if (subjects.size() == 2) measurement.speedup = compareTimes(times[0], times[1]);
  return decodings;
}

void addProfiles(const std::vector<Subject>& subjects, const std::vector<std::unique_ptr<Runner>>& runners,
                 std::vector<Decoding>& decodings, Measurement& measurement) {
  std::vector<std::vector<std::vector<StepProfile>>> runs(subjects.size());
  const int rounds = static_cast<int>(std::clamp(500 / measurement.models[0].medianMs, 3.0, 25.0));
  for (int round = 0; round < rounds; ++round) {
    for (size_t i = 0; i < subjects.size(); ++i) {
      std::vector<Datum> outputs = runners[i]->runTimed(
          decodings.empty() ? subjects[i].sample.feed : decodings[i].feed(), runs[i].emplace_back());
      if (!decodings.empty()) decodings[i].take(std::move(outputs));
    }
  }
  for (size_t i = 0; i < subjects.size(); ++i) measurement.models[i].steps = medianSteps(runs[i]);
  if (subjects.size() == 1) return;
  ModelTiming& second = measurement.models[1];
  second.origins = findOrigins(*subjects[0].loaded->model.graph, measurement.models[0].steps, second.steps);
}

void measurePeaks(const RuntimeOptions& runtime, Measurement& measurement) {
  if (runtime.backend == BackendKind::OpenCl) measurement.peakGflops = measureOpenClPeak(runtime.device);
  if (runtime.backend != BackendKind::Cpu) return;
  measurement.peakGflops = measureCpuPeak(runtime.isa) * measurement.threads;
  measurement.peakGigabytesPerSecond = measureCopyRate() * measurement.threads;
}

Measurement measure(const std::vector<Subject>& subjects, const RuntimeOptions& runtime, const BenchOptions& options) {
  Measurement measurement;
  // Loading the library is no part of the first model's preparation.
  if (runtime.backend == BackendKind::OnnxRuntime) requireOnnxRuntime();
  std::vector<std::unique_ptr<Runner>> runners;
  std::vector<std::function<double()>> timedRuns;
  for (const Subject& subject : subjects) {
    if (options.progress) options.progress(runtime.tune ? "tuning" : "preparing", 0, 0);
    const RunnerFactory factory(subject.loaded->model, subject.loaded->file(), runtime);
    const Stopwatch watch;
    namingFile(subject.loaded->path, [&] {
      runners.push_back(factory.make());
      runners.back()->run(subject.sample.feed);
    });
    ModelTiming& timing = measurement.models.emplace_back();
    timing.path = subject.loaded->path.string();
    timing.prepareMs = watch.ms();
    timedRuns.emplace_back([runner = runners.back().get(), &subject] {
      const Stopwatch run;
      runner->run(subject.sample.feed);
      return run.ms();
    });
  }

  // A long prompt takes seconds.
  BenchOptions ofSample = options;
  if (options.generatedTokens && !options.runs) ofSample.runs = kPromptRuns;
  InterleavedTimes timings = timeInterleaved(timedRuns, ofSample);
  measurement.backend = backendLabel(runtime.backend);
  measurement.device = runners.front()->device();
  measurement.threads = runners.front()->threads();
  measurement.steady = timings.steady;
  if (subjects.size() == 2) measurement.speedup = compareTimes(timings.blocksMs[0], timings.blocksMs[1]);
  for (size_t i = 0; i < subjects.size(); ++i) {
    ModelTiming& timing = measurement.models[i];
    timing.runsMs = std::move(timings.runsMs[i]);
    timing.minMs = quantile(timing.runsMs, 0);
    timing.medianMs = quantile(timing.runsMs, 0.5);
    timing.p90Ms = quantile(timing.runsMs, 0.9);
    timing.prepareMs = std::max(0.0, timing.prepareMs - timing.medianMs);
    timing.peakBytes = runners[i]->peakBytes();
    timing.fallbacks = runners[i]->fallbacks();
  }
  std::vector<Decoding> decodings =
      options.generatedTokens ? timeTokens(subjects, runners, options, measurement) : std::vector<Decoding>();
  if (options.profile) {
    addProfiles(subjects, runners, decodings, measurement);
    measurePeaks(runtime, measurement);
  }
  for (size_t i = 0; i < subjects.size(); ++i) {
    if (options.progress) options.progress("checking the outputs", i, subjects.size());
    const Feed feed = decodings.empty() ? subjects[i].sample.feed : decodings[i].feed();
    measurement.models[i].outputs = checkTimedOutputs(*subjects[i].loaded, runtime, feed, runners[i]->run(feed));
  }
  return measurement;
}

void addOnnxRuntime(const std::vector<Subject>& subjects, RuntimeOptions runtime, BenchOptions options,
                    BenchResult& result) {
  if (!findOnnxRuntime()) return;
  runtime.backend = BackendKind::OnnxRuntime;
  options.maxSlowdown.reset();
  try {
    result.measurements.push_back(measure(subjects, runtime, options));
  } catch (const Error& error) {
    result.notes.push_back(cat("ONNX Runtime was found, but gave no figure: ", error.what()));
  }
}

}  // namespace

BenchResult bench(const std::vector<ModelSource>& sources, BenchOptions options) {
  require(sources.size() == 1 || sources.size() == 2, "bench takes one model or two");
  LoadedModel first = loadModel(sources[0]), second;
  nameOnlyInput(options.inputs, first);
  std::vector<LoadedModel*> models{&first};
  if (sources.size() == 2) models.push_back(&(second = loadModel(sources[1])));
  BenchResult result = benchLoaded(models, options);
  result.warnings = warningsOf({&first, &second});
  if (options.outline)
    result.graphs = sources.size() == 1 ? std::vector{outlineOf(first.model)} : outlinesOf(first.model, second.model);
  return result;
}

BenchResult benchLoaded(const std::vector<LoadedModel*>& models, const BenchOptions& options) {
  require(!options.maxSlowdown || models.size() == 2, "--max-slowdown needs two models");
  require(options.runs.value_or(1) >= 1, "--runs must be at least 1");
  require(!options.maxSlowdown || options.generatedTokens.value_or(options.runs.value_or(6)) >= 6,
          "--max-slowdown needs at least 6 ", options.generatedTokens ? "tokens" : "runs");
  for (LoadedModel* loaded : models) namingFile(loaded->path, [&] { inferFacts(loaded->model, &onnxSchemas()); });

  BenchResult result;
  result.cpu = cpuName();
  const std::vector<Subject> subjects = makeSubjects(models, options.inputs, result);
  RuntimeOptions runtime = options.runtime;
  runtime.seed = options.inputs.seed;
  runtime.shortLived = false;
  runtime.onnxRuntimeOptimizes = true;
  result.measurements.push_back(measure(subjects, runtime, options));
  if (options.alsoOnnxRuntime && runtime.backend != BackendKind::OnnxRuntime) {
    addOnnxRuntime(subjects, runtime, options, result);
  }
  result.maxSlowdown = options.maxSlowdown;
  if (options.maxSlowdown && !result.measurements[0].speedup->decides(*options.maxSlowdown)) {
    result.notes.emplace_back(
        "The budget lies within the interval, so the gate passes unproved. A longer --max-time may settle it.");
  }
  result.overBudget = options.maxSlowdown && result.measurements[0].speedup->isSlowerByMoreThan(*options.maxSlowdown);
  return result;
}

}  // namespace onnxfold
