#include <algorithm>

#include "core/base/limits.h"
#include "core/infer/infer.h"
#include "core/ir/call_graph.h"
#include "core/ir/clone.h"
#include "core/ops/control_params.h"
#include "core/ops/rule_support.h"
#include "core/sym/analysis.h"

namespace onnxfold {
namespace {

/// A loop's body is inferred again until the shapes that it carries are stable. These bound that work.
constexpr int kRounds = 3, kNestedLoops = 3;
/// Calls that each make several calls can stand for more nodes than any machine could visit.
constexpr int64_t kFunctionNodes = 1'000'000;

/// What the file says of a value's kind and type, where `given` does not know better. No shape is taken from it.
Facts typeOnly(const Value& value, const Facts& given = {}) {
  const Facts& declared = value.declaration ? value.declaration->facts : given;
  Facts facts = Facts::tensor(given.type != ElementType::Undefined ? given.type : declared.type);
  facts.kind = declared.isTensor() ? given.kind : declared.kind;
  return facts;
}

/// A body's input that takes the value of one of its outputs from the second iteration on.
class CarriedValue {
 public:
  CarriedValue(Value& formal, const Facts& initial, const Value& next) : facts_(&formal.facts()), next_(&next) {
    *facts_ = typeOnly(formal, initial);
    if (facts_->isTensor()) facts_->shape = initial.shape;
    varies_.resize(facts_->rank().value_or(0));
  }

  void forgetShape() { facts_->shape.reset(); }

  /// Forgets what the body does not keep. False if there was nothing.
  bool widen() {
    if (!facts_->shape) return false;
    if (next_->rank() != facts_->rank()) {
      forgetShape();
      return true;
    }
    bool changed = false;
    for (size_t axis = 0; axis < varies_.size(); ++axis) {
      if (varies_[axis] || provablyEqual((*facts_->shape)[axis], (*next_->shape())[axis])) continue;
      (*facts_->shape)[axis] = Dim::fresh();
      varies_[axis] = true;
      changed = true;
    }
    return changed;
  }

 private:
  Facts* facts_;
  const Value* next_;
  std::vector<bool> varies_;
};

class Inference {
 public:
  Inference(const Model* model, const Schemas* schemas) : model_(model), schemas_(schemas) {}

  void run(Graph& graph) {
    graph.hasRefusedNode = false;
    for (Node* node : graph.nodes()) run(*node);
  }

  void run(Node& node) {
    if (node.is(Op::Constant) && node.outputCount() == 1 && node.output().constant()) return;
    try {
      if (node.hasSubgraphs()) runBodies(node);
      const Function* function = model_ && node.is(Op::Unknown) ? model_->findFunction(node) : nullptr;
      if (function && runCall(node, *function)) return;
    } catch (Error& error) {
      error.atNode(node.describe());
      throw;
    }
    std::vector<Facts> outputs = inferNode(node, schemas_);
    for (size_t i = 0; i < outputs.size(); ++i) node.output(i).facts() = std::move(outputs[i]);
  }

 private:
  /// Counts one level of nesting for as long as it lives.
  struct Level {
    explicit Level(int& counter) : depth(++counter) {}
    ~Level() { --depth; }
    int& depth;
  };

  void runBody(Graph& body) {
    body.hasRefusedNode = false;
    for (Node* node : body.nodes()) {
      try {
        run(*node);
      } catch (const Error&) {
        body.hasRefusedNode = true;
        for (size_t i = 0; i < node->outputCount(); ++i) node->output(i).facts() = typeOnly(node->output(i));
      }
    }
  }

  void runBodies(Node& owner) {
    for (Graph* body : owner.subgraphs()) {
      for (Value* formal : body->inputs()) formal->facts() = typeOnly(*formal);
      std::vector<CarriedValue> carried;
      if (owner.is(Op::Loop)) carried = bindLoop(owner, *body);
      if (owner.is(Op::Scan)) carried = bindScan(owner, *body);
      runUntilStable(*body, carried);
    }
  }

  static std::vector<CarriedValue> bindLoop(const Node& loop, const Graph& body) {
    std::vector<CarriedValue> carried;
    const auto &formals = body.inputs(), &results = body.outputs();
    for (size_t i = 0; i < std::min<size_t>(formals.size(), 2); ++i) {
      // The counter and the condition come as scalars, or as lists of one where the body declares them so.
      Facts& facts = formals[i]->facts() = Facts::tensor(i == 0 ? ElementType::Int64 : ElementType::Bool);
      const auto rank = formals[i]->declaration ? formals[i]->declaration->facts.rank() : std::nullopt;
      const bool stable = i == 0 || (!results.empty() && results[0] == formals[i]);
      if (rank && *rank <= 1 && stable) facts.shape = Dims(*rank, 1);
      facts.range.low = 0;
    }
    for (size_t i = 2; i < std::min({formals.size(), loop.inputCount(), results.size() + 1}); ++i) {
      carried.emplace_back(*formals[i], loop.input(i).facts(), *results[i - 1]);
    }
    return carried;
  }

  static std::vector<CarriedValue> bindScan(const Node& scan, const Graph& body) {
    std::vector<CarriedValue> carried;
    const auto params = tryRead<ScanParams>(scan);
    if (!params || params->batched || &body != params->body) return carried;
    for (size_t i = 0; i < scan.inputCount(); ++i) {
      Value& formal = *body.inputs()[i];
      const Facts& given = scan.input(i).facts();
      if (i < params->states) {
        carried.emplace_back(formal, given, *body.outputs()[i]);
        continue;
      }
      Facts& slice = formal.facts() = typeOnly(formal, given);
      if (!given.shape) continue;
      slice.shape = given.shape;
      slice.shape->erase(slice.shape->begin() + checkedAxis(params->inputs[i - params->states].axis, *given.rank(),
                                                            "an entry of scan_input_axes"));
    }
    return carried;
  }

  void runUntilStable(Graph& body, std::vector<CarriedValue>& carried) {
    if (carried.empty()) {
      runBody(body);
      return;
    }
    const Level level(loops_);
    for (int round = 0; round < kRounds && loops_ <= kNestedLoops; ++round) {
      runBody(body);
      bool changed = false;
      for (CarriedValue& value : carried) changed |= value.widen();
      if (!changed) return;
    }
    for (CarriedValue& value : carried) value.forgetShape();
    runBody(body);
  }

  /// False if the call is too deep or too costly to follow.
  bool runCall(Node& call, const Function& function) {
    const Level level(calls_);
    if (calls_ > limits::kFunctionDepth || functionNodes_ > kFunctionNodes) return false;
    const std::unique_ptr<Graph> body = instantiate(function, call);
    functionNodes_ += std::ssize(allNodes(*body)) + 1;
    auto formal = body->inputs().begin();
    for (const Value* input : call.inputs()) {
      if (input) (*formal++)->facts() = input->facts();
    }
    run(*body);
    for (size_t i = 0; i < call.outputCount(); ++i) {
      call.output(i).facts() = body->outputs()[i]->facts();
      call.output(i).facts().constant = {};
    }
    return true;
  }

  const Model* model_;
  const Schemas* schemas_;
  int loops_ = 0, calls_ = 0;
  int64_t functionNodes_ = 0;
};

}  // namespace

void inferInPlace(Node& node, const Schemas* schemas) { Inference(nullptr, schemas).run(node); }

bool hasOnlyValidNodes(const Graph& graph) {
  return !graph.hasRefusedNode && (graph.owner() == nullptr || hasOnlyValidNodes(*graph.owner()->graph()));
}

void inferFacts(Model& model, const Schemas* schemas) {
  model.graph->sort();
  const bool followsCalls = !model.functions.empty() && expandedNodeCount(model) <= kFunctionNodes;
  Inference(followsCalls ? &model : nullptr, schemas).run(*model.graph);
}

}  // namespace onnxfold
