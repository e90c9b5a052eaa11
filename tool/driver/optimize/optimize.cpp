#include "tool/driver/optimize/optimize.h"

#include <algorithm>

#include "core/base/file.h"
#include "core/base/stopwatch.h"
#include "core/infer/infer.h"
#include "io/onnx/onnx_library.h"
#include "io/onnx/opset_conflict.h"
#include "passes/rewrite.h"
#include "passes/surgery/split.h"
#include "passes/surgery/values.h"
#include "runtime/onnxruntime/onnxruntime_runner.h"
#include "tool/driver/optimize/batch_check.h"
#include "tool/driver/optimize/bisect.h"
#include "tool/driver/optimize/flops.h"
#include "tool/driver/optimize/largest_head.h"
#include "tool/driver/optimize/measure.h"
#include "tool/driver/optimize/misfits.h"
#include "tool/driver/optimize/negative_sizes.h"
#include "tool/driver/optimize/shell.h"
#include "tool/driver/optimize/speed_hint.h"
#include "tool/driver/optimize/value_info.h"
#include "tool/driver/outline/outline.h"
#include "tool/driver/run/open_model.h"

namespace onnxfold {
namespace {

constexpr size_t kMaxRejections = 16;
constexpr std::string_view kFloat16 = "float16";
/// What messages call a result that has no file.
constexpr const char* kResultName = "the result";

std::filesystem::path scratchDestination() { return std::filesystem::temp_directory_path() / "onnxfold-dry-run.onnx"; }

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

std::string namesOf(const std::vector<Value*>& values) {
  Strings names;
  for (const Value* value : values) {
    if (value->initializer() == nullptr) names.push_back(quote(value->name()));
  }
  return names.empty() ? "nothing" : join(names, ", ");
}

/// A rewrite of one part may make up a name that means another tensor in the other part.
Model withOwnNames(Model part, const std::set<std::string>& given, std::string_view suffix) {
  for (const Graph* graph : allGraphs(*part.graph)) {
    for (Value* value : valuesOf(*graph)) {
      if (!value->name().empty() && !given.contains(value->name())) value->setName(cat(value->name(), suffix));
    }
  }
  return part;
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
    requireOperatorNames(rewriting_.target.accepts, source_);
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
    if (options.quantize) addHint(prepareForQuantizing(source_, *options.quantize, rewriting_));
  }

  OptimizeResult run() {
    if (options_.progress) options_.progress("preparing", 0, 0);
    prepareOriginal();
    Model start = runsResult() || !options_.splitAt.empty() ? original_.model.clone() : std::move(original_.model);
    // In float16 an inner tensor may underflow or saturate without harm.
    verifying_.namesKeepContents = isExact(rewriting_);
    addHint(hintOnDefaults(start));
    if (const std::string conflict = findOpsetConflict(start); !conflict.empty()) {
      result_.hints.push_back(conflict + ", so no function is inlined");
      rewriting_.skip.emplace_back("inline-functions");
    }
    if (!options_.splitAt.empty()) start = splitOffTail(start);
    if (options_.measure) measure(start);
    if (options_.quantize) {
      finishWithinBudget(std::move(start), *options_.quantize);
      return std::move(result_);
    }
    if (float16HasBudget() && triesFloat16WithinBudget(start)) return std::move(result_);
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
      auto culprit = findFaultyRewrite(start, rewriting_, sound, result_.journal.rewriteCount, [this](Model model) {
        return faultOf(std::move(model), tail_ ? &tail_->start : nullptr);
      });
      if (!culprit && tail_) {
        culprit = findFaultyRewrite(tail_->start, tailRewriting(), tail_->sound, tail_->rewriteCount,
                                    [&](const Model& tail) { return faultOf(start.clone(), &tail); });
      }
      if (!culprit || !rewriting_.denied.insert(culprit->key).second) break;
      result_.rejected.push_back(*culprit);
    }
    return std::move(result_);
  }

 private:
  struct Tail {
    /// As it was split off.
    Model start;
    /// Of each part before it is rewritten.
    std::set<std::string> headNames, names;
    std::set<std::string> keep;
    size_t rewriteCount = 0, sound = 0;
  };

  bool verifies() const { return options_.verification != Verification::Skip; }
  bool runsResult() const { return verifies() || options_.bench; }

  void addHint(std::string hint) {
    if (!hint.empty() && std::ranges::count(result_.hints, hint) == 0) result_.hints.push_back(std::move(hint));
  }

  /// What the user asks to be cut or pinned belongs to both sides of the comparison.
  void prepareOriginal() {
    if (options_.surgery.isEmpty()) return;
    const std::optional<BatchChange> batch = applySurgery(original_.model, options_.surgery, rewriting_.schemas);
    original_.matchesFile = false;
    nameOnlyInput(verifying_.inputs, original_);
    if (batch && (batch->changesNodes || verifies())) checkBatch(*batch);
    // The shapes of the result's inputs may not fit the source's, which has to serve only to show what a cut saves.
    const SurgeryOptions& surgery = options_.surgery;
    const bool savesWork = !surgery.inputs.empty() || !surgery.outputs.empty() || surgery.lastToken;
    if (surgery.editsInterface() || (!surgery.inputShapes.empty() && !savesWork)) counted_ = original_.model.clone();
  }

  /// Changing a node is our guess, so it is checked even without verification. A graph as its author wrote it stands.
  void checkBatch(const BatchChange& change) {
    std::string difference;
    try {
      difference = compareBatches(change, verifying_);
    } catch (const Error& error) {
      if (!change.changesNodes) return;
      difference = cat("it cannot be run to compare it with the old one: ", error.what());
    }
    if (!difference.empty() && change.changesNodes)
      unsupported("the batch size is baked into the graph, and cannot be overwritten: ", difference,
                  "; export the model again with this size");
    addHint(difference);
  }

  /// Gives the head.
  Model splitOffTail(const Model& whole) {
    Strings names = options_.splitAt;
    for (std::string& name : names) {
      if (options_.surgery.renames.contains(name)) name = options_.surgery.renames.at(name);
    }
    auto [head, tail] = splitModel(whole, names, rewriting_.schemas);
    addHint(
        cat("the head gives ", namesOf(head.graph->outputs()), ", and the tail takes ", namesOf(tail.graph->inputs())));
    tail_ = Tail{.headNames = namesIn(head), .names = namesIn(tail), .keep = rewriting_.keep};
    tail_->start = std::move(tail);
    std::erase_if(tail_->keep, [&](const std::string& name) { return !tail_->names.contains(name); });
    std::erase_if(rewriting_.keep, [&](const std::string& name) {
      return tail_->names.contains(name) && !tail_->headNames.contains(name);
    });
    const int opset = whole.opset();
    hasTwoOpsets_ = rewriting_.target.accepts.nearestOpset(opset) != opset;
    if (hasTwoOpsets_ && verifying_.runtime.backend == BackendKind::OnnxRuntime) {
      verifying_.runtime.backend = BackendKind::Cpu;
      addHint("the head and the tail have different opsets, so they run together only on onnxfold's own runtime");
    }
    return std::move(head);
  }

  RewriteOptions tailRewriting() const {
    RewriteOptions options = rewriting_;
    options.target.accepts = {};
    options.keep = tail_->keep;
    return options;
  }

  Model joined(const Model& head, const Model& tail) const {
    return joinModels(withOwnNames(head.clone(), tail_->headNames, "/head"),
                      withOwnNames(tail.clone(), tail_->names, "/tail"), original_.model);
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
    if (options_.outline) result_.graphs = outlinesOf(source_, model);
    try {
      InputShapes shapes = shapesToCountAt(model, verifying_.inputs.shapes);
      result_.flopsAt = describeShapes(shapes);
      for (const Value* input : model.graph->inputs()) {
        if (const std::optional<Shape> pinned = input->facts().staticShape()) shapes.emplace(input->name(), *pinned);
      }
      const Work before = countWorkAt(counted_ ? *counted_ : source_, shapes),
                 after = result_.flopsAt.empty() ? countWork(model) : countWorkAt(model, shapes);
      if (before.lacksProducts || after.lacksProducts) return;
      result_.before.flops = before.flops;
      result_.after.flops = after.flops;
    } catch (const Error&) {
      // The graph refuses these shapes. Verification looks for others, or says so.
      result_.flopsAt.clear();
    }
  }

  Journal rewriteAndDeclare(Model& model, const RewriteOptions& options) const {
    const NegativeSizes negativeSizes(model);
    Journal journal = rewrite(model, options);
    negativeSizes.reconcile(model);
    if (options_.valueInfo) declareInferredShapes(model);
    return journal;
  }

  Model rewritten(Model model) {
    result_.journal = rewriteAndDeclare(model, rewriting_);
    const std::string misfits = describeMisfits(model, rewriting_.target.accepts, result_.journal);
    if (misfits.empty()) return model;
    if (options_.progress) options_.progress("looking for a part that fits", 0, 0);
    Strings cut = findLargestHead(source_, options_.surgery, rewriting_);
    const std::string names = join(cut, ",");
    const std::string advice = cut.empty() ? ""
                               : tail_ ? cat("; the largest head that fits is cut by ", shellFlag("--split-at", names))
                                       : cat("; the largest head that fits is cut by ", shellFlag("--outputs", names),
                                             options_.surgery.outputs.empty() ? "" : " in place of yours",
                                             " (with these names, --split-at also writes the tail)");
    throw MisfitError(cat("the result does not fit the target ", quote(rewriting_.target.name), ": ", misfits, advice),
                      std::move(cut));
  }

  void finishWithinBudget(Model start, const QuantizeOptions& budget) {
    Model optimized = rewritten(std::move(start));
    inferFacts(original_.model, rewriting_.schemas);
    verifying_.runtime.schemas = rewriting_.schemas;
    verifying_.runtime.seed = verifying_.inputs.seed;
    const auto rewrite = std::bind_front(&Optimization::rewriteAndDeclare, this);
    Quantized quantized = quantizeModel(std::move(optimized), {original_, budget, rewriting_, verifying_, rewrite});
    for (std::string& hint : quantized.hints) addHint(std::move(hint));
    result_.quantization = std::move(quantized.summary);
    result_.verification = std::move(quantized.verification);
    if (!quantized.model) return;
    result_.journal.append(quantized.journal);
    judgeByBudget_ = std::move(quantized.judge);
    finish(std::move(*quantized.model));
  }

  /// Tolerances replace the budget, and what bisects or splits needs all rewrites in one run.
  bool float16HasBudget() const {
    return rewriting_.turnsOn(kFloat16) && verifies() && !verifying_.tolerance.isSet() &&
           verifying_.toleranceByOutput.empty() && !rewriting_.stopAfter && !tail_;
  }

  /// False for a model that cannot be run as a whole, which is then verified in parts or not at all.
  bool triesFloat16WithinBudget(const Model& start) {
    rewriting_.skip.emplace_back(kFloat16);
    try {
      finishWithinBudget(start.clone(), {.precision = QuantizeOptions::Precision::Float16});
      return true;
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::Unsupported || result_.quantization) throw;
      rewriting_.skip.pop_back();
      return false;
    }
  }

  Model rewrittenTail() {
    Model tail = tail_->start.clone();
    const Journal journal = rewriteAndDeclare(tail, tailRewriting());
    tail_->rewriteCount = journal.rewriteCount;
    result_.journal.append(journal);
    return tail;
  }

  /// With a tail, the candidate is the head, and becomes the whole.
  VerifyResult judge(LoadedModel& candidate, const Model* tail, bool withProgress) {
    std::vector<OnnxFinding> findings = checkWithOnnx(candidate.model, false);
    if (tail != nullptr && findings.empty()) findings = checkWithOnnx(*tail, false);
    if (!findings.empty() && checkWithOnnx(original_.model, false).empty()) {
      return {.status = VerifyStatus::Failed, .reason = "ONNX's checker rejects the result: " + findings[0].message};
    }
    if (judgeByBudget_) return judgeByBudget_(candidate);
    if (tail != nullptr) candidate = {joined(candidate.model, *tail), kResultName};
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

  std::string faultOf(Model model, const Model* tail) {
    LoadedModel candidate{std::move(model), kResultName};
    const VerifyResult verdict = judge(candidate, tail, false);
    return verdict.status == VerifyStatus::Failed ? verdict.reason : "";
  }

  void measureLatency(LoadedModel& candidate) {
    BenchOptions options = *options_.bench;
    options.inputs = verifying_.inputs;
    options.runtime = verifying_.runtime;
    options.progress = options_.progress;
    options.alsoOnnxRuntime = options.alsoOnnxRuntime && !hasTwoOpsets_;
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
  bool accepts(LoadedModel candidate, const Model* tail = nullptr) {
    if (verifies()) result_.verification = judge(candidate, tail, true);
    if (!verifies() && tail != nullptr) candidate = {joined(candidate.model, *tail), kResultName};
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

  std::filesystem::path destination() const { return options_.dryRun ? scratchDestination() : options_.output; }
  SaveOptions saving() const { return {options_.externalData, isFromFile_ ? &original_ : nullptr, options_.progress}; }

  bool finishInTwoFiles(Model& head) {
    Model tail = rewrittenTail();
    StagedModel stagedHead(head, destination(), saving()), stagedTail(tail, tailPathOf(destination()), saving());
    count(joined(head, tail), stagedHead.bytes() + stagedTail.bytes());
    if (runsResult()) {
      const LoadedModel written = stagedTail.loadBack();
      if (!accepts(stagedHead.loadBack(), &written.model)) return false;
    }
    if (options_.dryRun) return true;
    // OUT comes last, so that it is as it was after any failure.
    const Uninterrupted guard;
    const std::vector<std::filesystem::path> tailFiles = stagedTail.commit();
    try {
      for (const std::filesystem::path& file : stagedHead.commit()) result_.files.push_back(file.string());
    } catch (const Error&) {
      std::error_code ignored;
      for (const std::filesystem::path& file : tailFiles) std::filesystem::remove(file, ignored);
      throw;
    }
    result_.files.insert(result_.files.end(), tailFiles.begin(), tailFiles.end());
    return true;
  }

  bool finishInFile(Model& model) {
    StagedModel staged(model, destination(), saving());
    count(model, staged.bytes());
    if (runsResult() && !accepts(staged.loadBack())) return false;
    if (options_.dryRun) return true;
    for (const std::filesystem::path& file : staged.commit()) result_.files.push_back(file.string());
    return true;
  }

  /// Delivers the model unless it fails verification.
  bool finish(Model model) {
    addHint(hintOnRefusedNodes(model));
    if (tail_) return finishInTwoFiles(model);
    if (!options_.quantize) addHint(hintOnSpeed(model, options_));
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
  /// Takes its place where FLOPs are counted.
  std::optional<Model> counted_;
  LoadedModel original_;
  std::optional<Tail> tail_;
  std::function<VerifyResult(const LoadedModel&)> judgeByBudget_;
  bool hasTwoOpsets_ = false;
  OptimizeResult result_;
};

}  // namespace

OptimizeResult optimize(const ModelSource& source, OptimizeOptions options) {
  require(options.externalData != ExternalData::Always || !options.output.empty() || options.dryRun,
          "a result in memory cannot have external data");
  if (std::error_code missing; !options.splitAt.empty() && !options.dryRun) {
    require(!options.output.empty(), "a model that is split needs an output path");
    require(!std::filesystem::equivalent(tailPathOf(options.output), source.path, missing), "the tail would replace ",
            printable(source.path.string()));
  }
  require(!options.surgery.float32 || !options.rewrite.turnsOn(kFloat16), "--fp16 and --fp32 exclude each other");
  const Stopwatch watch;
  LoadedModel original = loadModel(source);
  nameOnlyInput(options.surgery.inputShapes, original);
  if (!options.surgery.editsInterface()) nameOnlyInput(options.verify.inputs, original);
  OptimizeResult result = namingFile(source.path, [&] { return Optimization(std::move(original), options).run(); });
  result.ms = watch.ms();
  return result;
}

std::filesystem::path tailPathOf(const std::filesystem::path& output) {
  return output.parent_path() / cat(output.stem().string(), ".tail", output.extension().string());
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
