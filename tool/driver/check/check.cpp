#include "tool/driver/check/check.h"

#include <algorithm>
#include <array>
#include <set>

#include "runtime/cpu/cpu_backend.h"
#include "tool/driver/check/checks.h"
#include "tool/driver/check/given_names.h"
#include "tool/driver/run/open_model.h"

namespace onnxfold {
namespace {

namespace fs = std::filesystem;

enum class Needs { Nothing, ValidModel, RunnableModel };

struct CheckEntry {
  const char* name;
  void (*run)(CheckSubject&, CheckOutcome&);
  Needs needs;
  /// Null for a check that is on unless it is skipped.
  bool (*isAskedFor)(const Gates&) = nullptr;
};

template <Limits::Kind kKind>
constexpr CheckEntry limitCheck(const char* name) {
  return {name, [](CheckSubject& subject, CheckOutcome& outcome) { checkLimit(kKind, subject, outcome); },
          Needs::Nothing, [](const Gates& gates) { return gates.accepted().has(kKind); }};
}

constexpr std::array<CheckEntry, 16> kChecks = {{
    {"spec", checkSpec, Needs::Nothing},
    {"shapes", checkShapes, Needs::Nothing},
    {"weights", checkWeights, Needs::Nothing},
    {"operators", checkOperators, Needs::Nothing},
    {"run", checkRun, Needs::RunnableModel},
    limitCheck<Limits::Kind::Ops>("allowed-ops"),
    limitCheck<Limits::Kind::Domains>("allowed-domains"),
    limitCheck<Limits::Kind::Opset>("opset"),
    limitCheck<Limits::Kind::Types>("types"),
    limitCheck<Limits::Kind::Rank>("rank"),
    {"size", checkSize, Needs::Nothing, [](const Gates& g) { return g.maxBytes.has_value(); }},
    {"nodes", checkNodeCount, Needs::Nothing, [](const Gates& g) { return g.maxNodes.has_value(); }},
    limitCheck<Limits::Kind::StaticShapes>("static-shapes"),
    {"optimized", checkOptimized, Needs::ValidModel, [](const Gates& g) { return g.optimized; }},
    {"baseline", checkBaseline, Needs::ValidModel, [](const Gates& g) { return !g.baseline.path.empty(); }},
    {"latency", checkLatency, Needs::RunnableModel, [](const Gates& g) { return g.maxSlowdown.has_value(); }},
}};

struct Candidate {
  ModelSource source;
  /// From the folder that was named; the file's name if it was named itself.
  fs::path relative;
  const CheckOptions* options = nullptr;
};

void requireExists(const fs::path& path) {
  std::error_code failure;
  if (fs::exists(fs::status(path, failure))) return;
  badInput(printable(path.string()), ": cannot be read: ", failure.message());
}

std::vector<Candidate> findModels(const std::vector<ModelSource>& sources) {
  std::vector<Candidate> models;
  std::set<fs::path> seen;
  const auto add = [&](const fs::path& path, fs::path relative) {
    const fs::path shown = path.string().starts_with("./") ? path.lexically_relative(".") : path;
    if (seen.insert(shown).second) models.push_back({{shown}, std::move(relative)});
  };
  for (const ModelSource& source : sources) {
    const fs::path& path = source.path;
    if (source.bytes) {
      models.push_back({source, path});
      continue;
    }
    requireExists(path);
    if (!fs::is_directory(path)) {
      add(path, path.filename());
      continue;
    }
    const std::set<fs::path> found = modelsUnder(path);
    require(!found.empty(), printable(path.string()), ": the folder holds no .onnx or .onnxtxt file");
    for (const fs::path& model : found) add(model, model.lexically_relative(path));
  }
  return models;
}

/// Empty for a path outside the working folder. That folder may be spelled through links, as in $PWD.
fs::path fromWorkingFolder(const fs::path& path) {
  const fs::path whole = fs::absolute(path).lexically_normal();
  fs::path prefix;
  for (const fs::path& part : whole) {
    prefix /= part;
    std::error_code ignored;
    if (fs::equivalent(prefix, ".", ignored)) return whole.lexically_relative(prefix);
  }
  return {};
}

ModelSource baselineOf(const Candidate& model) {
  const ModelSource& given = model.options->gates.baseline;
  if (given.bytes || given.path.empty() || !fs::is_directory(given.path)) return given;
  // The folder may be another checkout of the whole repository.
  const fs::path inside = fromWorkingFolder(model.source.path), namesake = given.path / model.relative;
  return {!inside.empty() && (fs::exists(given.path / inside) || !fs::exists(namesake)) ? given.path / inside
                                                                                        : namesake};
}

void requireSomeBaseline(const std::vector<Candidate>& models) {
  fs::path missing;
  for (const Candidate& model : models) {
    const ModelSource baseline = baselineOf(model);
    if (isPresent(baseline)) return;
    if (missing.empty()) missing = baseline.path;
  }
  require(missing.empty(), "--baseline: no model has a baseline; there is no ", printable(missing.string()));
}

CheckStatus statusOf(const Error& error) {
  return error.kind() == Error::Kind::BadInput ? CheckStatus::Failed : CheckStatus::Unsupported;
}

/// Why a check cannot be done after those so far; empty if it can.
std::string obstacle(Needs needs, const std::vector<CheckOutcome>& done) {
  for (const CheckOutcome& earlier : done) {
    if (needs == Needs::Nothing || earlier.status <= CheckStatus::Passed) continue;
    if (earlier.name == "spec" || earlier.name == "shapes") return "the model is not valid";
    if (needs == Needs::RunnableModel && earlier.name == "operators") return "an operator cannot run";
  }
  return "";
}

CheckOutcome runCheck(const CheckEntry& entry, CheckSubject& subject, const std::vector<CheckOutcome>& done) {
  const std::vector<std::string>& skip = subject.options.skip;
  CheckOutcome outcome{entry.name, CheckStatus::Skipped};
  outcome.detail =
      std::find(skip.begin(), skip.end(), entry.name) != skip.end() ? "as asked" : obstacle(entry.needs, done);
  if (!outcome.detail.empty()) return outcome;
  outcome.status = CheckStatus::Passed;
  const Stopwatch watch;
  try {
    entry.run(subject, outcome);
  } catch (const Error& error) {
    outcome.status = statusOf(error);
    outcome.problems.push_back(
        problemFrom(error, subject.loaded.path,
                    outcome.status == CheckStatus::Failed
                        ? "fix the model, or give inputs that it accepts with --test-shape, --input-range or --input"
                        : "try another --backend, or leave the check out"));
  }
  if (outcome.status == CheckStatus::Passed && !outcome.problems.empty()) outcome.status = CheckStatus::Failed;
  outcome.ms = watch.ms();
  return outcome;
}

ModelChecks checkModel(const Candidate& model, bool isOneOfMany, KnownNames& names) {
  const CheckOptions& options = *model.options;
  ModelChecks result{model.source.path.string(), {{"load"}}};
  CheckSubject subject{options, {}, options.verify, baselineOf(model), model.source};
  try {
    subject.loaded = loadModel(model.source);
  } catch (const Error& error) {
    result.checks[0].status = statusOf(error);
    const char* remedy = error.kind() == Error::Kind::BadInput
                             ? "fetch or export the model again, and keep its data files beside it"
                             : "the file may well be valid: check it with another tool";
    result.checks[0].problems.push_back(problemFrom(error, model.source.path, remedy));
    names.addUnreadable();
    return result;
  }
  result.warnings = subject.loaded.warnings;
  if (!subject.baseline.path.empty() && !isPresent(subject.baseline)) {
    result.warnings.push_back(
        cat("not compared with a baseline: there is no ", printable(subject.baseline.path.string())));
  }
  names.add(subject.loaded.model);
  subject.verify.runtime.shortLived = true;
  subject.verify.runtime.seed = options.verify.inputs.seed;
  try {
    nameOnlyInput(subject.verify.inputs, subject.loaded);
  } catch (const Error& error) {
    if (!isOneOfMany) throw;
    result.checks.push_back(
        {"inputs",
         CheckStatus::Failed,
         {problemFrom(error, model.source.path, "name the input in --test-shape and --input-range")}});
  }
  keepOwnSettings(subject.verify, *subject.loaded.model.graph);
  for (const CheckEntry& entry : kChecks) {
    if (!entry.isAskedFor || entry.isAskedFor(options.gates))
      result.checks.push_back(runCheck(entry, subject, result.checks));
  }
  result.latency = std::move(subject.latency);
  return result;
}

void validate(const CheckOptions& options) {
  const std::vector<std::string> names = skippableChecks();
  for (const std::string& name : options.skip) {
    require(std::find(names.begin(), names.end(), name) != names.end(), "--skip: ", quote(name), " is none of ",
            join(names, ", "), didYouMean(name, names));
  }
  const Gates& gates = options.gates;
  require(!gates.maxSlowdown || !gates.baseline.path.empty(), "--max-slowdown needs --baseline");
  require(!gates.maxSlowdown || options.bench.runs.value_or(6) >= 6, "--max-slowdown needs at least 6 runs");
  require(gates.accepted().minOpset <= gates.accepted().maxOpset.value_or(INT32_MAX),
          "--min-opset is above --max-opset");
  if (!options.verify.runtime.isa.empty()) {
    // An unknown instruction set is the caller's fault, and no model's.
    ThreadPool pool(1);
    makeCpuBackend(options.verify.runtime, pool);
  }
  for (const std::string& input : options.verify.inputs.files) {
    const std::string name = inputNameOf(input);
    requireExists(name.empty() ? input : input.substr(name.size() + 1));
  }
  if (!gates.baseline.bytes && !gates.baseline.path.empty()) requireExists(gates.baseline.path);
  if (!options.verify.inputs.testData.empty()) requireExists(options.verify.inputs.testData);
}

}  // namespace

std::set<fs::path> modelsUnder(const fs::path& folder) {
  // Links wait their turn, so that a folder which is also reached without one keeps its own name.
  std::set<fs::path> found, visited, waiting{folder};
  const auto isNew = [&](const fs::path& path) { return visited.insert(fs::canonical(path)).second; };
  while (!waiting.empty()) {
    const fs::path start = waiting.extract(waiting.begin()).value();
    if (!isNew(start)) continue;
    for (fs::recursive_directory_iterator entry(start), end; entry != end; ++entry) {
      const fs::path& path = entry->path();
      std::error_code ignored;
      // Such as .git and .venv, which holds ONNX's own test models.
      const bool isHidden = path.filename().string().starts_with('.');
      if (!entry->is_directory(ignored)) {
        if (!isHidden && (path.extension() == ".onnx" || path.extension() == ".onnxtxt")) found.insert(path);
      } else if (!isHidden && entry->is_symlink()) {
        waiting.insert(path);
      } else if (isHidden || !isNew(path)) {
        entry.disable_recursion_pending();
      }
    }
  }
  return found;
}

bool isPresent(const ModelSource& source) { return source.bytes || fs::exists(source.path); }

Problem problemFrom(const Error& error, const fs::path& model, std::string remedy) {
  const bool elsewhere = !error.file().empty() && error.file() != model.string();
  return {error.node(), elsewhere ? cat(error.file(), ": ", error.cause()) : error.cause(), std::move(remedy)};
}

std::vector<std::string> skippableChecks() {
  std::vector<std::string> names;
  for (const CheckEntry& entry : kChecks) {
    if (!entry.isAskedFor) names.emplace_back(entry.name);
  }
  return names;
}

CheckResult check(const std::vector<ModelSource>& sources, const CheckOptions& options) {
  return check(sources, options.progress, [&](const fs::path&) -> const CheckOptions& { return options; });
}

CheckResult check(const std::vector<ModelSource>& sources, const Progress& progress,
                  const std::function<const CheckOptions&(const fs::path& model)>& optionsFor) {
  std::vector<Candidate> models = findModels(sources);
  // In the order of the models, each with the first one that has them.
  std::vector<std::pair<const CheckOptions*, size_t>> distinct;
  for (size_t i = 0; i < models.size(); ++i) {
    const CheckOptions* options = models[i].options = &optionsFor(models[i].source.path);
    if (std::ranges::any_of(distinct, [&](const auto& each) { return each.first == options; })) continue;
    validate(*options);
    distinct.emplace_back(options, i);
  }
  requireSomeBaseline(models);
  CheckResult result;
  KnownNames names;
  for (const Candidate& model : models) {
    if (progress)
      progress("checking " + model.source.path.string(), result.models.size(), models.size() > 1 ? models.size() : 0);
    result.models.push_back(checkModel(model, models.size() > 1, names));
  }
  std::set<std::string> warned;
  for (const auto& [options, first] : distinct) {
    for (const std::string& warning : names.review(*options)) {
      if (warned.insert(warning).second) result.models[first].warnings.push_back(warning);
    }
  }
  return result;
}

}  // namespace onnxfold
