#include "tool/driver/optimize/optimize.h"

#include <algorithm>

#include "core/base/stopwatch.h"
#include "io/onnx/onnx_library.h"
#include "io/onnx/opset_conflict.h"
#include "passes/engine/rewrite.h"
#include "tool/driver/optimize/bisect.h"
#include "tool/driver/optimize/negative_sizes.h"

namespace onnxfold {
namespace {

constexpr size_t kMaxRejections = 16;

std::filesystem::path scratchDestination() { return std::filesystem::temp_directory_path() / "onnxfold-dry-run.onnx"; }

bool asksForSurgery(const SurgeryOptions& surgery) {
  return !surgery.inputShapes.empty() || !surgery.dimensions.empty() || !surgery.inputs.empty() ||
         !surgery.outputs.empty() || surgery.freezeInitializers;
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

void requireVerified(const VerifyResult& verification) {
  if (verification.status == VerifyStatus::Unsupported) unsupported("cannot be verified: ", verification.reason);
  if (!verification.bypassedOperators.empty())
    unsupported("cannot be verified: the runtime has no operator ", join(verification.bypassedOperators, ", "));
}

class Optimization {
 public:
  explicit Optimization(const OptimizeOptions& options)
      : options_(options),
        rewriting_(options.rewrite),
        verifying_(options.verify),
        original_(loadModel(options.input)) {
    rewriting_.schemas = &onnxSchemas();
    if (!rewriting_.progress) rewriting_.progress = options.progress;
    if (!verifying_.progress) verifying_.progress = options.progress;
    // In float16 an inner tensor may underflow or saturate without harm.
    verifying_.namesKeepContents = !options.toFloat16 && !options.opset;
    verifying_.isOwnRewrite = verifying_.keepsInterface = true;
    result_.input = options.input.string();
    result_.output = options.output.string();
    result_.before = countModel(original_.model, original_.bytes);
    result_.hints = original_.warnings;
  }

  OptimizeResult run() {
    if (options_.progress) options_.progress("preparing", 0, 0);
    prepareOriginal();
    const bool verifies = options_.verification != Verification::Skip;
    Model start = verifies || options_.beforeCommit ? original_.model.clone() : std::move(original_.model);
    if (options_.opset && *options_.opset != start.opset()) start = convertOpset(start, *options_.opset);
    if (std::string hint = hintOnDefaults(start); !hint.empty()) result_.hints.push_back(std::move(hint));
    if (const std::string conflict = findOpsetConflict(start); !conflict.empty()) {
      result_.hints.push_back(conflict + ", so no function is inlined");
      rewriting_.skip.emplace_back("inline-functions");
    }
    if (!verifies) {
      finish(rewritten(std::move(start)));
      return std::move(result_);
    }
    while (!finish(rewritten(start.clone())) && result_.rejected.size() < kMaxRejections) {
      const auto culprit = findFaultyRewrite(start, rewriting_, result_.journal.rewriteCount,
                                             [this](Model model) { return faultOf(std::move(model)); });
      if (!culprit || !rewriting_.denied.insert(culprit->key).second) break;
      result_.rejected.push_back(*culprit);
    }
    return std::move(result_);
  }

 private:
  bool usesOnnxRuntime() const { return verifying_.runtime.backend == BackendKind::OnnxRuntime; }

  /// What the user asks to be cut or pinned belongs to both sides of the comparison.
  void prepareOriginal() {
    if (!asksForSurgery(options_.surgery)) return;
    applySurgery(original_.model, options_.surgery, rewriting_.schemas);
    if (!usesOnnxRuntime() && !options_.beforeCommit) return;
    stagedOriginal_.emplace(original_.model, scratchDestination(), SaveOptions());
    cutOriginal_ = stagedOriginal_->loadBack();
  }

  LoadedModel& baseline() { return cutOriginal_ ? *cutOriginal_ : original_; }

  Model rewritten(Model model) {
    const NegativeSizes negativeSizes(model);
    result_.journal = rewrite(model, rewriting_);
    if (options_.toFloat16) convertToFloat16(model, rewriting_.schemas, rewriting_.keep);
    negativeSizes.reconcile(model);
    return model;
  }

  VerifyResult judge(LoadedModel& candidate, bool withProgress) {
    const std::vector<OnnxFinding> findings = checkWithOnnx(candidate.model, false);
    if (!findings.empty() && checkWithOnnx(baseline().model, false).empty()) {
      return {.status = VerifyStatus::Failed, .reason = "ONNX's checker rejects the result: " + findings[0].message};
    }
    VerifyOptions options = verifying_;
    if (!withProgress) options.progress = nullptr;
    try {
      return verify(baseline(), candidate, options);
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::BadInput || error.file() != candidate.path.string()) throw;
      return {.status = VerifyStatus::Failed,
              .reason = cat("the result is not valid: ", error.node(), ": ", error.cause())};
    }
  }

  std::string faultOf(Model model) {
    std::optional<StagedModel> staged;
    if (usesOnnxRuntime()) staged.emplace(model, scratchDestination(), SaveOptions());
    LoadedModel candidate = staged ? staged->loadBack() : LoadedModel{std::move(model), "the result"};
    const VerifyResult verdict = judge(candidate, false);
    return verdict.status == VerifyStatus::Failed ? verdict.reason : "";
  }

  /// Writes the model unless it fails verification.
  bool finish(Model model) {
    if (std::string hint = hintOnRefusedNodes(model); !hint.empty() && std::ranges::count(result_.hints, hint) == 0)
      result_.hints.push_back(std::move(hint));
    const bool verifies = options_.verification != Verification::Skip;
    if (options_.dryRun && !verifies && !options_.beforeCommit) {
      result_.after = countModel(model, savedSize(model));
      return true;
    }
    StagedModel staged(model, options_.dryRun ? scratchDestination() : options_.output,
                       {options_.externalData, &original_, options_.progress});
    result_.after = countModel(model, staged.bytes());
    if (verifies || options_.beforeCommit) {
      LoadedModel written = staged.loadBack();
      if (verifies) result_.verification = judge(written, true);
      if (result_.verification.status == VerifyStatus::Failed) return false;
      if (options_.verification == Verification::Require) requireVerified(result_.verification);
      if (options_.beforeCommit) options_.beforeCommit(baseline(), written);
    }
    if (options_.dryRun) return true;
    for (const std::filesystem::path& file : staged.commit()) result_.files.push_back(file.string());
    return true;
  }

  const OptimizeOptions& options_;
  RewriteOptions rewriting_;
  VerifyOptions verifying_;
  LoadedModel original_;
  std::optional<StagedModel> stagedOriginal_;
  std::optional<LoadedModel> cutOriginal_;
  OptimizeResult result_;
};

}  // namespace

OptimizeResult optimize(const OptimizeOptions& options) {
  const Stopwatch watch;
  try {
    OptimizeResult result = Optimization(options).run();
    result.ms = watch.ms();
    return result;
  } catch (Error& error) {
    error.inFile(options.input.string());
    throw;
  }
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
