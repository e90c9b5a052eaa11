#include "runtime/session/session.h"

#include <list>
#include <set>

#include "core/base/hash.h"
#include "core/base/limits.h"
#include "core/base/stopwatch.h"
#include "core/ir/clone.h"
#include "runtime/backend/observer.h"
#include "runtime/cpu/cpu_backend.h"
#include "runtime/onnxruntime/onnxruntime_runner.h"
#include "runtime/opencl/opencl_backend.h"
#include "runtime/reference/constant_node.h"
#include "runtime/reference/reference.h"
#include "runtime/session/admission.h"
#include "runtime/session/graph_program.h"
#include "runtime/session/kv_tracker.h"

namespace onnxfold {
namespace {

int threadsFor(const RuntimeOptions& options) {
  if (options.backend == BackendKind::Reference) return 1;
  return options.threads > 0 ? options.threads : usableCores();
}

/// The bodies of calls. One that was passed a graph reads values of its caller's body, so the youngest must go first.
class CalledBodies {
 public:
  CalledBodies() = default;
  CalledBodies(const CalledBodies&) = delete;
  ~CalledBodies() {
    while (!bodies_.empty()) bodies_.pop_back();
  }

  const Graph* keep(std::unique_ptr<Graph> body) {
    if (body == nullptr) return nullptr;
    // An operator that ONNX defines as a function gets a new body for each shape, so a Loop can ask for many.
    claims_.emplace_back(body->nodeCount() * kBytesPerCalledNode);
    return bodies_.emplace_back(std::move(body)).get();
  }

 private:
  std::vector<std::unique_ptr<Graph>> bodies_;
  std::list<MemoryClaim> claims_;
};

class ReferenceEvaluator final : public NodeEvaluator {
 public:
  explicit ReferenceEvaluator(RunContext& context) : context_(context) {}

  bool supports(Op op) const override { return hasReferenceKernel(op); }
  std::vector<Datum> evaluate(const Node& node, std::span<const Datum> inputs) override {
    return evaluateNode(node, inputs, &context_);
  }
  std::vector<Datum> fold(const Node& node, std::span<const Datum> inputs) const override {
    return computeConstantNode(node, inputs);
  }

 private:
  RunContext& context_;
};

/// Runs a graph as plans, with single nodes between them where a size depends on data.
/// The reference backend makes no plans.
class ModelRunner final : public Runner, public RunContext {
 public:
  ModelRunner(const Model& model, const RuntimeOptions& options)
      : model_(model),
        options_(options),
        pool_(threadsFor(options)),
        cpu_(options.backend != BackendKind::Reference ? makeCpuBackend(options, pool_) : nullptr),
        device_(options.backend == BackendKind::OpenCl ? makeOpenClBackend(options) : nullptr),
        mayDecode_(options.backend == BackendKind::Cpu && options.observer == nullptr && hasKvCache(*model.graph)) {
    requireBoundedCalls(model);
    requireBoundedTensors(programOf(*model.graph).results());
    if (cpu_ == nullptr) return;
    planning_.emplace(*cpu_, device_ != nullptr ? *device_ : *cpu_, weights_, folds_, reference_, options.observer,
                      [this](const Node& node, const std::string& reason) { fallBack(node, reason); });
  }

  std::vector<Datum> run(const Feed& inputs) override { return runMain(inputs, nullptr); }

  std::vector<Datum> runTimed(const Feed& inputs, std::vector<StepProfile>& steps) override {
    return runMain(inputs, &steps);
  }

  std::vector<Fallback> fallbacks() const override { return fallbacks_; }
  std::string device() const override { return planning_ ? planning_->preferred.device() : "reference"; }
  int threads() const override { return pool_.threads(); }

  uint64_t peakBytes() const override {
    uint64_t bytes = weights_.bytes();
    for (const auto& [key, program] : programs_) bytes += program.arenaBytes();
    return bytes;
  }

  std::vector<Datum> runBody(const Graph& asked, std::span<const Datum> inputs) override {
    const Graph& body = options_.observer != nullptr ? *options_.observer->enter(asked) : asked;
    require(inputs.size() == body.inputs().size(), "its body takes ", body.inputs().size(), " inputs, not ",
            inputs.size());
    // Counted over the whole run, since loops inside each other multiply.
    if (body.owner() != nullptr && body.owner()->is(Op::Loop) && ++loopTrips_ > options_.maxLoopTrips) {
      unsupported("the model's loops run more often than the limit of ", options_.maxLoopTrips, " times");
    }
    for (size_t i = 0; i < inputs.size(); ++i) scope_.set(*body.inputs()[i], {inputs[i]});
    return execute(programOf(body), nullptr);
  }

  uint64_t seedFor(const Node& node) override {
    const std::string& name = node.output().name();
    return hashCombine(hashText(node.attributes().has("seed") ? "" : name, options_.seed), draws_[name]++);
  }

 private:
  std::vector<Datum> runMain(const Feed& inputs, std::vector<StepProfile>* profile) {
    requireFittingFeed(*model_.graph, inputs);
    std::optional<ThreadPool::Awake> awake;
    if (device_ == nullptr) awake.emplace(pool_);
    draws_.clear();
    loopTrips_ = 0;
    decoding_ = tracker_.continuesLastRun(inputs);
    for (const Value* input : model_.graph->inputs()) {
      const auto given = inputs.find(input->name());
      if (given != inputs.end()) {
        scope_.set(*input, {given->second, false, tracker_.storeOf(given->second.tensor)});
      } else {
        scope_.set(*input, input->initializer() != nullptr ? Held{*input->initializer(), true} : Held());
      }
    }
    tracker_.forget();
    std::vector<Datum> results = execute(programOf(*model_.graph), profile);
    if (mayDecode_) tracker_.remember(results, scope_);
    scope_ = {};
    if (decoding_) weights_.dropUnleased();
    return results;
  }

  GraphProgram& programOf(const Graph& body) {
    return programs_.try_emplace({&body, decoding_}, body, decoding_).first->second;
  }

  std::vector<Datum> execute(GraphProgram& program, std::vector<StepProfile>* profile) {
    const std::vector<const Node*>& nodes = program.nodes();
    for (size_t next = 0; next < nodes.size();) {
      const size_t start = next;
      if (planning_) next += program.runFrom(next, scope_, *planning_, profile);
      if (next < nodes.size() && (next == start || !program.isCutAt(next))) {
        const Node& node = *nodes[next++];
        const Stopwatch watch;
        runAlone(node);
        if (profile != nullptr)
          profile->push_back({node.label(), std::string(node.type()), "reference", "host", watch.ms()});
      }
      program.releaseInputs(start, next, scope_);
    }
    std::vector<Datum> results;
    results.reserve(program.results().size());
    for (const Value* result : program.results()) results.push_back(scope_.get(*result).datum);
    return results;
  }

  void runAlone(const Node& node) {
    std::vector<Held> held;
    std::vector<Datum> inputs;
    for (const Value* input : node.inputs())
      inputs.push_back(held.emplace_back(input != nullptr ? scope_.get(*input) : Held()).datum);
    const bool hasKernel = hasReferenceKernel(node.op());
    std::vector<Datum> outputs;
    try {
      outputs = hasKernel ? evaluateNode(node, inputs, this) : call(node, held);
      require(outputs.size() >= node.outputCount(), "it has more outputs than its body gives");
      const Tensor& result = outputs[0].tensor;
      if (device_ != nullptr && hasKernel && !node.hasSubgraphs() && !isShapeArithmetic(result.type(), result.size())) {
        fallBack(node, "its result is no tensor of a size that is known before it runs");
      }
    } catch (Error& error) {
      error.atNode(node.describe());
      throw;
    }
    for (size_t i = 0; i < node.outputCount(); ++i) {
      if (options_.observer != nullptr && !outputs[i].isNone()) show(node.output(i), outputs[i]);
      scope_.set(node.output(i), {std::move(outputs[i])});
    }
  }

  void show(const Value& value, Datum& datum) const {
    const Observer::Interest interest = options_.observer->interestIn(value, datum.tensor.type());
    if (!interest.reads && !interest.replaces) return;
    Datum shown = datum;
    options_.observer->observe(value, shown);
    if (interest.replaces) datum = std::move(shown);
  }

  /// Runs a local function, or an operator that ONNX defines as one.
  std::vector<Datum> call(const Node& node, const std::vector<Held>& inputs) {
    const Function* function = model_.findFunction(node);
    std::vector<Facts> facts;
    std::string signature;
    for (const Held& input : inputs) {
      if (function == nullptr) signature += describe(facts.emplace_back(Facts::of(input.datum)));
    }
    const Graph*& body = calls_[{&node, signature}];
    if (body == nullptr && function != nullptr) body = called_.keep(instantiate(*function, node));
    if (body == nullptr && options_.schemas != nullptr)
      body = called_.keep(options_.schemas->functionBody(OpView(node, facts)));
    if (body == nullptr) unsupported(whyUnsupported(node, model_, nullptr));
    auto formal = body->inputs().begin();
    for (size_t i = 0; i < inputs.size() && formal != body->inputs().end(); ++i) {
      if (node.hasInput(i)) scope_.set(**formal++, inputs[i]);
    }
    return execute(programOf(*body), nullptr);
  }

  void fallBack(const Node& node, const std::string& reason) {
    if (!options_.allowFallback) {
      unsupported("the opencl backend cannot take it, and fallback is off: ", reason);
    }
    if (fallenBack_.insert(node.label()).second) fallbacks_.push_back({node.label(), std::string(node.type()), reason});
  }

  const Model& model_;
  RuntimeOptions options_;
  ThreadPool pool_;
  std::unique_ptr<Backend> cpu_, device_;
  WeightStore weights_;
  FoldCache folds_;
  ReferenceEvaluator reference_{*this};
  std::optional<PlanContext> planning_;
  CalledBodies called_;
  std::map<std::pair<const Node*, std::string>, const Graph*> calls_;
  KvTracker tracker_;
  bool mayDecode_, decoding_ = false;
  /// By graph, and by whether they are for decoding.
  std::map<std::pair<const Graph*, bool>, GraphProgram> programs_;
  Scope scope_;
  std::unordered_map<std::string, uint64_t> draws_;
  int64_t loopTrips_ = 0;
  std::vector<Fallback> fallbacks_;
  std::set<std::string> fallenBack_;
};

}  // namespace

std::unique_ptr<Runner> makeRunner(const Model& model, const RuntimeOptions& options) {
  if (options.backend == BackendKind::OnnxRuntime) return makeOnnxRuntimeRunner(model, options);
  return std::make_unique<ModelRunner>(model, options);
}

}  // namespace onnxfold
