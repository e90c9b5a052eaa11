#include "tool/driver/optimize/optimize.h"

#include <algorithm>

#include "core/base/stopwatch.h"
#include "io/onnx/onnx_library.h"
#include "io/onnx/opset_conflict.h"
#include "passes/lower/lower.h"
#include "passes/rewrite.h"
#include "runtime/onnxruntime/onnxruntime_runner.h"
#include "tool/driver/optimize/bisect.h"
#include "tool/driver/optimize/flops.h"
#include "tool/driver/optimize/measure.h"
#include "tool/driver/optimize/negative_sizes.h"
#include "tool/driver/optimize/speed_hint.h"
#include "tool/driver/run/open_model.h"

namespace onnxfold {
namespace {

constexpr size_t kMaxRejections = 16;
constexpr std::string_view kFloat16 = "float16";
/// What messages call a result that has no file.
constexpr const char* kResultName = "the result";

std::filesystem::path scratchDestination() { return std::filesystem::temp_directory_path() / "onnxfold-dry-run.onnx"; }

bool asksForSurgery(const SurgeryOptions& surgery) {
  return !surgery.inputShapes.empty() || !surgery.dimensions.empty() || !surgery.inputs.empty() ||
         !surgery.outputs.empty() || surgery.freezeInitializers || surgery.lastToken;
}

/// Whether float16 was asked for, and no node got it.
bool float16IsIdle(const Journal& journal) {
  const auto pass = std::ranges::find(journal.passes, kFloat16, &PassCount::name);
  return pass != journal.passes.end() && pass->rewrites == 0;
}

std::string hintOnDefaults(const Model& model) {
  const auto& inputs = model.graph->inputs();
  const auto count = std::count_if(inputs.begin(), inputs.end(), [](const Value* input) {
    return input->initializer() != nullptr && input->isUsed();
  });
  if (count == 0) return "";
  return cat(count, count == 1 ? " initializer is also an input" : " initializers are also inputs",
             ", so a caller may override it and nothing is folded into it; --freeze-initializers lifts that");
}

std::string hintOnRefusedNodes(const Model& model) {
  for (const Graph* graph : allGraphs(*model.graph)) {
    if (!graph->hasRefusedNode || graph->owner() == nullptr) continue;
    return cat("a subgraph of ", graph->owner()->describe(),
               " has a node that cannot run on the model's inputs, so that subgraph is not rewritten");
  }
  return "";
}

void requireAccepted(const Model& model, const Target& target, const Journal& journal) {
  constexpr size_t kMaxShown = 5;
  Strings shown;
  std::set<std::string> seen;
  for (const auto& [kind, node, message] : lower::findMisfits(model, target.accepts, journal)) {
    if (!seen.insert(message).second || shown.size() == kMaxShown) continue;
    const char* remedy = kind == Limits::Kind::StaticShapes ? ", which --input-shape can pin" : "";
    shown.push_back(cat(node != nullptr ? node->describe() + ": " : "", message, remedy));
  }
  if (seen.size() > kMaxShown)
    shown.push_back(cat("and ", seen.size() - kMaxShown, " more, which 'onnxfold check' lists"));
  if (!shown.empty()) unsupported("the result does not fit the target ", quote(target.name), ": ", join(shown, "; "));
}

void requireVerified(const VerifyResult& verification) {
  if (verification.status == VerifyStatus::Unsupported) unsupported("cannot be verified: ", verification.reason);
  if (!verification.bypassedOperators.empty())
    unsupported("cannot be verified: the runtime has no operator ", join(verification.bypassedOperators, ", "));
}

class Optimization {
 public:
  Optimization(LoadedModel original, const OptimizeOptions& options)
      : options_(options),
        rewriting_(options.rewrite),
        verifying_(options.verify),
        isFromFile_(original.matchesFile),
        source_(original.model.clone()),
        original_(std::move(original)) {
    rewriting_.schemas = &onnxSchemas();
    if (options.opset) {
      Limits& accepts = rewriting_.target.accepts;
      require(accepts.nearestOpset(*options.opset) == *options.opset, "the target ", quote(rewriting_.target.name),
              " does not accept opset ", *options.opset);
      accepts.minOpset = accepts.maxOpset = options.opset;
    }
    if (!rewriting_.progress) rewriting_.progress = options.progress;
    if (!verifying_.progress) verifying_.progress = options.progress;
    verifying_.isOwnRewrite = verifying_.keepsInterface = true;
    result_.input = original_.path.string();
    result_.output = options.output.string();
    result_.before = countModel(original_.model, original_.bytes);
    result_.hints = original_.warnings;
  }

  OptimizeResult run() {
    if (options_.progress) options_.progress("preparing", 0, 0);
    prepareOriginal();
    Model start = runsResult() ? original_.model.clone() : std::move(original_.model);
    // In float16 an inner tensor may underflow or saturate without harm.
    verifying_.namesKeepContents = isExact(rewriting_);
    addHint(hintOnDefaults(start));
    if (const std::string conflict = findOpsetConflict(start); !conflict.empty()) {
      result_.hints.push_back(conflict + ", so no function is inlined");
      rewriting_.skip.emplace_back("inline-functions");
    }
    if (options_.measure) measure(start);
    if (!verifies()) {
      finish(rewritten(std::move(start)));
      return std::move(result_);
    }
    size_t sound = 0;
    while (true) {
      Model model = rewritten(start.clone());
      if (float16IsIdle(result_.journal) && std::ranges::count(result_.rejected, kFloat16, &RejectedRewrite::pass) > 0)
        break;
      if (finish(std::move(model)) || result_.rejected.size() == kMaxRejections) break;
      const auto culprit = findFaultyRewrite(start, rewriting_, sound, result_.journal.rewriteCount,
                                             [this](Model model) { return faultOf(std::move(model)); });
      if (!culprit || !rewriting_.denied.insert(culprit->key).second) break;
      result_.rejected.push_back(*culprit);
    }
    return std::move(result_);
  }

 private:
  bool verifies() const { return options_.verification != Verification::Skip; }
  bool runsResult() const { return verifies() || options_.bench; }

  void addHint(std::string hint) {
    if (!hint.empty() && std::ranges::count(result_.hints, hint) == 0) result_.hints.push_back(std::move(hint));
  }

  /// What the user asks to be cut or pinned belongs to both sides of the comparison.
  void prepareOriginal() {
    if (!asksForSurgery(options_.surgery)) return;
    applySurgery(original_.model, options_.surgery, rewriting_.schemas);
    original_.matchesFile = false;
  }

  void measure(const Model& start) {
    RuntimeOptions runtime = verifying_.runtime;
    runtime.schemas = &onnxSchemas();
    runtime.backend = options_.measureOn.value_or(findOnnxRuntime() ? BackendKind::OnnxRuntime : BackendKind::Cpu);
    if (!options_.measureOn && runtime.backend != BackendKind::OnnxRuntime) {
      // What suits our kernels says little about those that the target's profile was made for.
      if (rewriting_.target.prefers(Form::ContribOps)) requireOnnxRuntime();
      addHint("ONNX Runtime was not found, so the choices were timed on onnxfold's own runtime");
    }
    result_.measured = measureChoices(start, rewriting_, verifying_.inputs, runtime);
  }

  void count(const Model& model, uint64_t bytes) {
    result_.after = countModel(model, bytes);
    try {
      InputShapes shapes = shapesToCountAt(model, verifying_.inputs.shapes);
      result_.flopsAt = describeShapes(shapes);
      for (const Value* input : model.graph->inputs()) {
        if (const std::optional<Shape> pinned = input->facts().staticShape()) shapes.emplace(input->name(), *pinned);
      }
      const Work before = countWorkAt(source_, shapes),
                 after = result_.flopsAt.empty() ? countWork(model) : countWorkAt(model, shapes);
      if (before.lacksProducts || after.lacksProducts) return;
      result_.before.flops = before.flops;
      result_.after.flops = after.flops;
    } catch (const Error&) {
      // The graph refuses these shapes. Verification looks for others, or says so.
      result_.flopsAt.clear();
    }
  }

  Model rewritten(Model model) {
    const NegativeSizes negativeSizes(model);
    result_.journal = rewrite(model, rewriting_);
    negativeSizes.reconcile(model);
    requireAccepted(model, rewriting_.target, result_.journal);
    return model;
  }

  VerifyResult judge(LoadedModel& candidate, bool withProgress) {
    const std::vector<OnnxFinding> findings = checkWithOnnx(candidate.model, false);
    if (!findings.empty() && checkWithOnnx(original_.model, false).empty()) {
      return {.status = VerifyStatus::Failed, .reason = "ONNX's checker rejects the result: " + findings[0].message};
    }
    VerifyOptions options = verifying_;
    if (!withProgress) options.progress = nullptr;
    try {
      return verifyLoaded(original_, candidate, options);
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::BadInput || error.file() != candidate.path.string()) throw;
      return {.status = VerifyStatus::Failed,
              .reason = cat("the result is not valid: ", error.node(), ": ", error.cause())};
    }
  }

  std::string faultOf(Model model) {
    LoadedModel candidate{std::move(model), kResultName};
    const VerifyResult verdict = judge(candidate, false);
    return verdict.status == VerifyStatus::Failed ? verdict.reason : "";
  }

  void measureLatency(LoadedModel& candidate) {
    BenchOptions options = *options_.bench;
    options.inputs = verifying_.inputs;
    options.runtime = verifying_.runtime;
    options.progress = options_.progress;
    try {
      result_.latency = benchLoaded({&original_, &candidate}, options);
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::Unsupported) throw;
      result_.hints.push_back(cat("latency was not measured: ", error.what()));
      return;
    }
    // The result still has its temporary name.
    for (Measurement& measurement : result_.latency->measurements) {
      measurement.models[0].path = "before";
      measurement.models[1].path = "after";
    }
  }

  /// Verifies and times the result as it was read back from its bytes. False if it fails verification.
  bool accepts(LoadedModel candidate) {
    if (verifies()) result_.verification = judge(candidate, true);
    if (result_.verification.status == VerifyStatus::Failed) return false;
    if (options_.verification == Verification::Require) requireVerified(result_.verification);
    if (options_.bench) measureLatency(candidate);
    return true;
  }

  bool finishInMemory(Model& model) {
    std::string bytes = serializeModel(model);
    count(model, bytes.size());
    if (runsResult() && !accepts(loadModel(ModelSource{kResultName, bytes}))) return false;
    if (!options_.dryRun) result_.serialized = std::move(bytes);
    return true;
  }

  bool finishInFile(Model& model) {
    StagedModel staged(model, options_.dryRun ? scratchDestination() : options_.output,
                       {options_.externalData, isFromFile_ ? &original_ : nullptr, options_.progress});
    count(model, staged.bytes());
    if (runsResult() && !accepts(staged.loadBack())) return false;
    if (options_.dryRun) return true;
    for (const std::filesystem::path& file : staged.commit()) result_.files.push_back(file.string());
    return true;
  }

  /// Delivers the model unless it fails verification.
  bool finish(Model model) {
    addHint(hintOnRefusedNodes(model));
    addHint(hintOnSpeed(model, options_));
    if (float16IsIdle(result_.journal))
      addHint("no node can compute in float16, so the model stays as precise as it was");
    if (options_.dryRun && !runsResult()) {
      count(model, savedSize(model));
      return true;
    }
    // A model from a file may be larger than the memory, so its dry run goes through a temporary file.
    const bool staysInMemory = options_.dryRun ? !isFromFile_ : options_.output.empty();
    return staysInMemory ? finishInMemory(model) : finishInFile(model);
  }

  const OptimizeOptions& options_;
  RewriteOptions rewriting_;
  VerifyOptions verifying_;
  bool isFromFile_;
  /// As it was before any surgery.
  Model source_;
  LoadedModel original_;
  OptimizeResult result_;
};

}  // namespace

OptimizeResult optimize(const ModelSource& source, OptimizeOptions options) {
  require(options.externalData != ExternalData::Always || !options.output.empty() || options.dryRun,
          "a result in memory cannot have external data");
  const Stopwatch watch;
  LoadedModel original = loadModel(source);
  nameOnlyInput(options.surgery.inputShapes, original);
  nameOnlyInput(options.verify.inputs, original);
  OptimizeResult result = namingFile(source.path, [&] { return Optimization(std::move(original), options).run(); });
  result.ms = watch.ms();
  return result;
}

ModelCounts countModel(const Model& model, uint64_t bytes) {
  ModelCounts counts{.bytes = bytes};
  const auto count = [&](const Graph& graph) {
    for (const Node* node : allNodes(graph)) {
      if (node->is(Op::Constant)) continue;
      ++counts.nodes;
      ++counts.ops[std::string(node->type())];
    }
  };
  count(*model.graph);
  for (const Function& function : model.functions) count(*function.body);
  return counts;
}

}  // namespace onnxfold
