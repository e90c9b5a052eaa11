#include "tool/driver/optimize/measure.h"

#include <algorithm>
#include <iomanip>
#include <sstream>

#include "passes/lower/lower.h"
#include "passes/registry.h"
#include "passes/rewrite.h"
#include "tool/driver/bench/interleave.h"
#include "tool/driver/run/generate.h"
#include "tool/driver/run/open_model.h"

namespace onnxfold {
namespace {

/// No trial starts that would end after this, which leaves a minute room for verifying.
constexpr double kBudgetMs = 42'000, kSecondsPerTrial = 2.5;
/// Two loads of one model differ by less than this, as their weights land in other places.
constexpr double kLeastSpeedup = 1.015;

struct Candidate {
  size_t rewritesOf(std::string_view pass) const {
    const auto found = std::ranges::find(journal.passes, pass, &PassCount::name);
    return found != journal.passes.end() ? found->rewrites : 0;
  }

  Model model;
  Journal journal;
  std::unique_ptr<Runner> runner;
};

std::unique_ptr<Candidate> candidateFor(const Model& model, RewriteOptions options) {
  auto candidate = std::make_unique<Candidate>(Candidate{model.clone()});
  options.progress = nullptr;
  options.explain = false;
  candidate->journal = rewrite(candidate->model, options);
  return candidate;
}

/// Those that the user has left open. The speed passes come first, since they matter most.
std::vector<const Pass*> openChoices(const RewriteOptions& options) {
  std::vector<const Pass*> open;
  for (const Pass& pass : allPasses()) {
    const auto lists = [&](const Strings& names) { return std::ranges::count(names, pass.name) > 0; };
    if (isChoice(pass) && pass.serves(options.target) && !lists(options.enable) && !lists(options.skip))
      open.push_back(&pass);
  }
  std::ranges::stable_sort(open, {}, [&](const Pass* pass) {
    return std::pair(pass->phase != Phase::Speed, pass->isUsualFor(options.target));
  });
  return open;
}

std::function<double()> timedRun(Candidate& candidate, const Feed& feed) {
  return [&] {
    const Stopwatch watch;
    candidate.runner->run(feed);
    return watch.ms();
  };
}

/// The user's first sample, or else the first generated one that the model takes.
Sample acceptedSample(Candidate& candidate, const InputOptions& inputs, const RuntimeOptions& runtime) {
  try {
    candidate.runner = RunnerFactory(candidate.model, {}, runtime).make();
  } catch (const Error& error) {
    unsupported("--measure cannot load the model on ", backendLabel(runtime.backend), ": ", error.cause());
  }
  const SampleGenerator generator(candidate.model, inputs);
  for (int attempt = 0;; ++attempt) {
    Sample sample =
        inputs.hasSamples() ? makeSamples(candidate.model, inputs).front()() : generator.generate({.attempt = attempt});
    try {
      candidate.runner->run(sample.feed);
      return sample;
    } catch (const Error& error) {
      if (inputs.hasSamples() || attempt + 1 == kAttempts)
        unsupported("--measure cannot run the model; --test-shape or --input can give it a sample that it takes: ",
                    error.cause());
    }
  }
}

/// Null if the pass changes nothing, or if its result does not fit the target or does not run.
std::unique_ptr<Candidate> rivalFor(const Model& model, const RewriteOptions& options, const std::string& pass,
                                    const Feed& feed, const RuntimeOptions& runtime) {
  try {
    std::unique_ptr<Candidate> rival = candidateFor(model, options);
    if ((options.turnsOn(pass) && rival->rewritesOf(pass) == 0) ||
        !lower::findMisfits(rival->model, options.target.accepts, rival->journal).empty())
      return nullptr;
    rival->runner = RunnerFactory(rival->model, {}, runtime).make();
    rival->runner->run(feed);
    return rival;
  } catch (const Error&) {
    return nullptr;
  }
}

std::string tomlString(const std::string& text) {
  std::ostringstream quoted;
  quoted << std::quoted(text);
  return quoted.str();
}

}  // namespace

MeasuredChoices measureChoices(const Model& model, RewriteOptions& rewriting, const InputOptions& inputs,
                               RuntimeOptions runtime) {
  require(rewriting.only.empty(), "--measure and --passes exclude each other");
  const Stopwatch watch;
  runtime.shortLived = false;
  runtime.onnxRuntimeOptimizes = true;
  std::unique_ptr<Candidate> best = candidateFor(model, rewriting);
  const Sample sample = acceptedSample(*best, inputs, runtime);
  MeasuredChoices measured{std::string(backendLabel(runtime.backend)), sample.label, best->runner->threads()};
  const std::vector<const Pass*> open = openChoices(rewriting);
  double longestMs = 0;
  for (size_t i = 0; i < open.size(); ++i) {
    const std::string name(open[i]->name);
    const bool wasOn = open[i]->isUsualFor(rewriting.target);
    if (wasOn && best->rewritesOf(name) == 0) continue;
    if (watch.ms() + longestMs > kBudgetMs) {
      measured.untimed.push_back(name);
      continue;
    }
    if (rewriting.progress) rewriting.progress("timing the choices", i, open.size());
    const Stopwatch trial;
    RewriteOptions other = rewriting;
    other.target.passes[name] = !wasOn;
    std::unique_ptr<Candidate> rival = rivalFor(model, other, name, sample.feed, runtime);
    if (!rival) continue;
    const InterleavedTimes times = timeInterleaved({timedRun(*best, sample.feed), timedRun(*rival, sample.feed)},
                                                   {.warmup = 1, .maxSeconds = kSecondsPerTrial});
    const Speedup speedup = compareTimes(times.blocksMs[0], times.blocksMs[1]);
    const bool wins = speedup.verdict == Speedup::Verdict::Faster && speedup.ratio >= kLeastSpeedup;
    const double ms = quantile(times.blocksMs[0], 0.5), rivalMs = ms / speedup.ratio;
    measured.choices.push_back({name, wasOn ? ms : rivalMs, wasOn ? rivalMs : ms, wasOn != wins, wins});
    if (wins) {
      rewriting.target = other.target;
      best = std::move(rival);
    }
    longestMs = std::max(longestMs, trial.ms());
  }
  return measured;
}

std::string profileOf(const MeasuredChoices& measured, const RewriteOptions& given, const std::filesystem::path& file) {
  const Target& base = given.target;
  Strings on, off;
  std::ranges::transform(given.enable, std::back_inserter(on), tomlString);
  std::ranges::transform(given.skip, std::back_inserter(off), tomlString);
  for (const MeasuredChoice& choice : measured.choices) (choice.isOn ? on : off).push_back(tomlString(choice.pass));
  const std::filesystem::path folder = std::filesystem::absolute(file).parent_path();
  const std::string extended =
      base.file.empty() ? base.name : ("." / std::filesystem::proximate(base.file, folder)).string();
  return cat("# Measured on ", measured.backend, " with ", measured.threads,
             measured.threads == 1 ? " thread" : " threads",
             ". Give this file to --target.\nextends = ", tomlString(extended), "\n\n[passes]\nenable = [",
             join(on, ", "), "]\nskip = [", join(off, ", "), "]\n");
}

}  // namespace onnxfold
