#include "flow/check/check.h"

#include <algorithm>
#include <array>
#include <set>

#include "flow/check/checks.h"
#include "flow/run/open_model.h"
#include "runtime/cpu/cpu_backend.h"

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

constexpr std::array<CheckEntry, 14> kChecks = {{
    {"spec", checkSpec, Needs::Nothing},
    {"shapes", checkShapes, Needs::Nothing},
    {"weights", checkWeights, Needs::Nothing},
    {"operators", checkOperators, Needs::Nothing},
    {"run", checkRun, Needs::RunnableModel},
    {"allowed-ops", checkOperatorList, Needs::Nothing,
     [](const Gates& g) { return !g.allowedOps.empty() || !g.deniedOps.empty(); }},
    {"allowed-domains", checkDomains, Needs::Nothing, [](const Gates& g) { return !g.allowedDomains.empty(); }},
    {"opset", checkOpset, Needs::Nothing, [](const Gates& g) { return g.minOpset || g.maxOpset; }},
    {"size", checkSize, Needs::Nothing, [](const Gates& g) { return g.maxBytes.has_value(); }},
    {"nodes", checkNodeCount, Needs::Nothing, [](const Gates& g) { return g.maxNodes.has_value(); }},
    {"static-shapes", checkStaticShapes, Needs::Nothing, [](const Gates& g) { return g.staticShapes; }},
    {"optimized", checkOptimized, Needs::ValidModel, [](const Gates& g) { return g.optimized; }},
    {"baseline", checkBaseline, Needs::ValidModel, [](const Gates& g) { return !g.baseline.empty(); }},
    {"latency", checkLatency, Needs::RunnableModel, [](const Gates& g) { return g.maxSlowdown.has_value(); }},
}};

struct Candidate {
  fs::path path;
  /// From the folder that was named; the file's name if it was named itself.
  fs::path relative;
};

void requireExists(const fs::path& path) {
  std::error_code failure;
  if (fs::exists(fs::status(path, failure))) return;
  badInput(printable(path.string()), ": cannot be read: ", failure.message());
}

std::set<fs::path> modelsUnder(const fs::path& folder) {
  std::set<fs::path> found;
  for (fs::recursive_directory_iterator entry(folder), end; entry != end; ++entry) {
    const fs::path& path = entry->path();
    // Such as .git and .venv, which holds ONNX's own test models.
    if (path.filename().string().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if ((path.extension() == ".onnx" || path.extension() == ".onnxtxt") && !entry->is_directory()) {
      found.insert(path);
    }
  }
  require(!found.empty(), printable(folder.string()), ": the folder holds no .onnx or .onnxtxt file");
  return found;
}

std::vector<Candidate> findModels(const std::vector<fs::path>& paths) {
  std::vector<Candidate> models;
  std::set<fs::path> seen;
  const auto add = [&](const fs::path& path, fs::path relative) {
    const fs::path shown = path.string().starts_with("./") ? path.lexically_relative(".") : path;
    if (seen.insert(shown).second) models.push_back({shown, std::move(relative)});
  };
  for (const fs::path& path : paths) {
    requireExists(path);
    if (!fs::is_directory(path)) {
      add(path, path.filename());
      continue;
    }
    for (const fs::path& model : modelsUnder(path)) add(model, model.lexically_relative(path));
  }
  return models;
}

fs::path baselineOf(const Candidate& model, const fs::path& baseline) {
  if (baseline.empty() || !fs::is_directory(baseline)) return baseline;
  // The folder may be another checkout of the whole repository.
  const fs::path mirrored = baseline / model.path;
  const bool staysInside = model.path.is_relative() && *model.path.lexically_normal().begin() != "..";
  return staysInside && fs::exists(mirrored) ? mirrored : baseline / model.relative;
}

/// Drops the entries that name none of `values`, or throws unless they may be meant for another model.
template <class Entry>
void keepOwn(std::map<std::string, Entry>& byName, const std::vector<Value*>& values, const char* role,
             bool mayBeForOthers) {
  std::vector<std::string> names;
  names.reserve(values.size());
  for (const Value* value : values) names.push_back(value->name());
  std::erase_if(byName, [&](const auto& entry) {
    if (std::find(names.begin(), names.end(), entry.first) != names.end()) return false;
    require(mayBeForOthers, "the model has no ", role, ' ', quote(entry.first), didYouMean(entry.first, names));
    return true;
  });
}

void fitToModel(VerifyOptions& options, const LoadedModel& loaded, bool mayBeForOthers) {
  InputOptions& inputs = options.inputs;
  if (auto unnamed = inputs.shapes.extract("")) inputs.shapes[onlyInput(loaded)] = std::move(unnamed.mapped());
  if (auto unnamed = inputs.ranges.extract("")) inputs.ranges[onlyInput(loaded)] = unnamed.mapped();
  const Graph& graph = *loaded.model.graph;
  keepOwn(inputs.shapes, graph.inputs(), "input", mayBeForOthers);
  keepOwn(inputs.ranges, graph.inputs(), "input", mayBeForOthers);
  keepOwn(options.toleranceByOutput, graph.outputs(), "output", mayBeForOthers);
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

ModelChecks checkModel(const Candidate& model, const CheckOptions& options, bool isOneOfMany) {
  ModelChecks result{model.path.string(), {{"load"}}};
  CheckSubject subject{options, {}, options.verify, baselineOf(model, options.gates.baseline)};
  try {
    subject.loaded = loadModel(model.path);
  } catch (const Error& error) {
    result.checks[0].status = statusOf(error);
    result.checks[0].problems.push_back(
        problemFrom(error, model.path, "fetch or export the model again, and keep its data files beside it"));
    return result;
  }
  result.warnings = subject.loaded.warnings;
  subject.verify.runtime.shortLived = true;
  namingFile(model.path, [&] { fitToModel(subject.verify, subject.loaded, isOneOfMany || options.settingsAreShared); });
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
  require(!gates.maxSlowdown || !gates.baseline.empty(), "--max-slowdown needs --baseline");
  require(!gates.maxSlowdown || options.bench.runs.value_or(6) >= 6, "--max-slowdown needs at least 6 runs");
  require(gates.minOpset.value_or(0) <= gates.maxOpset.value_or(INT32_MAX), "--min-opset is above --max-opset");
  if (!options.verify.runtime.isa.empty()) {
    // An unknown instruction set is the caller's fault, and no model's.
    ThreadPool pool(1);
    makeCpuBackend(options.verify.runtime, pool);
  }
  for (const std::string& input : options.verify.inputs.files) {
    if (!fs::exists(input)) requireExists(input.substr(input.rfind('=') + 1));
  }
  if (!gates.baseline.empty()) requireExists(gates.baseline);
  if (!options.verify.inputs.testData.empty()) requireExists(options.verify.inputs.testData);
}

}  // namespace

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

CheckResult check(const CheckOptions& options) {
  validate(options);
  const std::vector<Candidate> models = findModels(options.paths);
  CheckResult result;
  for (const Candidate& model : models) {
    if (options.progress)
      options.progress("checking " + model.path.string(), result.models.size(), models.size() > 1 ? models.size() : 0);
    result.models.push_back(checkModel(model, options, models.size() > 1));
  }
  return result;
}

}  // namespace onnxfold
