#include <algorithm>
#include <cmath>

#include "io/onnx/model_file.h"
#include "io/onnx/onnx_library.h"
#include "passes/rewrite.h"
#include "runtime/backend/observer.h"
#include "runtime/session/session.h"
#include "tests/random/trial.h"

namespace onnxfold::test {
namespace {

std::vector<Datum> run(const Model& model, const Feed& feed, BackendKind backend, Observer* observer = nullptr) {
  RuntimeOptions options{.backend = backend, .threads = 1, .schemas = &onnxSchemas()};
  options.observer = observer;
  return makeRunner(model, options)->run(feed);
}

bool isFinite(const Datum& datum) {
  if (!datum.isTensor() || !isFloating(datum.tensor.type())) return true;
  const std::vector<double> values = datum.tensor.toDoubles();
  return std::all_of(values.begin(), values.end(), [](double x) { return std::isfinite(x); });
}

bool anyNode(const Model& model, bool (*test)(const Node& node)) {
  const std::vector<Node*> nodes = allNodes(*model.graph);
  return std::any_of(nodes.begin(), nodes.end(), [&](const Node* node) { return test(*node); });
}

/// Below opset 22 ONNX's inference counts a window that starts in the padding, which no runtime computes.
bool usesCeilMode(const Node& node) { return node.attributes().getFlag("ceil_mode", false); }

/// A mutation may leave a branch's declared sizes false. ONNX's inference, which takes a default for a constant, finds
/// that only once the default is read directly.
bool branchesOnDefaultSizes(const Model& model) {
  const auto isDefaultSize = [](const Value* input) { return input->initializer() && isInteger(input->type()); };
  return std::ranges::any_of(model.graph->inputs(), isDefaultSize) &&
         anyNode(model, [](const Node& node) { return node.hasSubgraphs(); });
}

bool magnifiesRoundings(const Node& node) {
  if (node.is(Op::Div)) return node.constantInput(1) == nullptr;
  return node.is(Op::Floor) || node.is(Op::Ceil) || node.is(Op::Cast) || node.is(Op::ArgMax) || node.is(Op::ArgMin);
}

/// Whether a function has come so near its limit that its last digits decide what follows.
bool isSaturated(const Node& node, const Datum& result) {
  if (!node.is(Op::Erf) && !node.is(Op::Tanh) && !node.is(Op::Sigmoid) && !node.is(Op::Softmax)) return false;
  const std::vector<double> values = result.tensor.toDoubles();
  return std::any_of(values.begin(), values.end(), [](double x) { return std::abs(x) > 1 - 1e-4; });
}

/// ONNX does not say what the maximum of a window without elements is.
bool poolsNothing(const Node& node, const Datum& result) {
  if (!node.is(Op::MaxPool) && !node.is(Op::GlobalMaxPool)) return false;
  const std::vector<double> values = result.tensor.toDoubles();
  return std::any_of(values.begin(), values.end(), [](double x) { return x <= lowestValue(ElementType::Float); });
}

/// A computed 0 makes Reshape copy a size. Inference leaves out the runs in which that happens beside another 0.
bool isTargetWithTwoZeros(const Node& node, const Datum& result) {
  const auto isTarget = [](const Use& use) {
    return use.node != nullptr && use.node->is(Op::Reshape) && use.index == 1;
  };
  if (!node.is(Op::Concat) || std::none_of(node.output().uses().begin(), node.output().uses().end(), isTarget))
    return false;
  const Ints sizes = result.tensor.toInts();
  return std::count(sizes.begin(), sizes.end(), 0) >= 2;
}

/// Where terms of size 1 cancel, what is left is their roundings.
bool isOnlyRoundings(const Datum& datum) {
  if (!datum.isTensor() || datum.tensor.type() != ElementType::Float) return false;
  const std::vector<double> values = datum.tensor.toDoubles();
  return std::all_of(values.begin(), values.end(), [](double x) { return std::abs(x) < 1e-6; });
}

std::string differenceOf(const Datum& expected, const Datum& actual, double tolerance) {
  if (expected.kind != actual.kind || expected.items.size() != actual.items.size()) return "its kind differs";
  if (isOnlyRoundings(expected) && isOnlyRoundings(actual) && expected.tensor.shape() == actual.tensor.shape())
    return "";
  std::string difference = expected.isTensor() ? tensorDifference(expected.tensor, actual.tensor, tolerance) : "";
  for (size_t i = 0; i < expected.items.size(); ++i)
    difference += tensorDifference(expected.items[i], actual.items[i], tolerance);
  return difference;
}

/// Moves each number by a few roundings of its type.
void shake(Datum& datum, Random& random) {
  if (!datum.isTensor() || !isFloating(datum.tensor.type())) return;
  std::vector<double> values = datum.tensor.toDoubles();
  for (double& value : values) value *= 1 + epsilon(datum.tensor.type()) * random.uniform(-16, 16);
  datum = Tensor::ofDoubles(datum.tensor.type(), datum.tensor.shape(), values);
}

Feed shaken(Feed feed, Random& random) {
  for (auto& [name, datum] : feed) shake(datum, random);
  return feed;
}

/// The average of two bytes often lies halfway between two steps, and bytes in a feed cannot be shaken.
class AverageShaker final : public Observer {
 public:
  Interest interestIn(const Value& value, ElementType /*type*/) const override {
    const Node* node = value.producer();
    const bool averages =
        node != nullptr && (node->is(Op::AveragePool) || node->is(Op::GlobalAveragePool) || node->is(Op::ReduceMean));
    return {.replaces = averages && value.soleUserIf(Op::QuantizeLinear) != nullptr};
  }
  void observe(const Value& /*value*/, Datum& datum) override { shake(datum, random_); }

 private:
  Random random_{0};
};

class Judge {
 public:
  explicit Judge(const Trial& trial) : trial_(trial) {}

  /// Runs the original. False if it takes none of its inputs.
  bool observe() {
    for (const Node* node : trial_.model.graph->nodes()) {
      for (size_t i = 0; i < node->outputCount(); ++i) {
        if (!node->output(i).name().empty()) inner_.push_back(&node->output(i));
      }
    }
    // As outputs, even the results that nothing reads are computed.
    const Model exposed = trial_.model.clone();
    for (const Node* node : exposed.graph->nodes()) {
      for (size_t i = 0; i < node->outputCount(); ++i) {
        if (!node->output(i).name().empty()) exposed.graph->addOutput(node->output(i));
      }
    }
    for (const Feed& feed : trial_.feeds) {
      if (!fitsDeclarations(trial_.model, feed)) continue;
      try {
        Run each{&feed, run(exposed, feed, BackendKind::Reference)};
        if (!anyResult(each, poolsNothing) && !anyResult(each, isTargetWithTwoZeros)) runs_.push_back(std::move(each));
      } catch (const Error&) {
        continue;  // Random sizes and indices often do not fit.
      }
    }
    return !runs_.empty();
  }

  void checkOriginal() {
    for (const Run& each : runs_) {
      const std::string fact = brokenFact(trial_.model, *each.feed, inner_, std::span(each.data).last(inner_.size()));
      require(fact.empty(), fact, describe(each));
    }
    compare(trial_.model, BackendKind::Cpu, "the cpu backend");
  }

  void checkRewriting(Model& result, Verdict& verdict) {
    for (const RewriteRecord& record : rewrite(result, trial_.options).rewrites) {
      verdict.passesThatFired.insert(record.pass);
      rules += ' ' + record.rule;
    }
    const bool infersShapes = !anyNode(result, usesCeilMode) && !branchesOnDefaultSizes(result);
    const std::vector<OnnxFinding> findings = checkWithOnnx(result, infersShapes);
    if (!findings.empty()) badInput("ONNX rejects the result: ", findings.front().message);
    compare(result, BackendKind::Reference, "the result");
    compare(result, BackendKind::Cpu, "the result on the cpu backend");
    Model again = result.clone();
    const Journal second = rewrite(again, trial_.options);
    if (!second.rewrites.empty()) badInput("a second run applies ", second.rewrites.front().rule);
  }

  std::string rules;

 private:
  struct Run {
    const Feed* feed;
    /// The outputs, then the inner values.
    std::vector<Datum> data;
  };

  static std::string describe(const Run& each) {
    std::string text = "; with";
    for (const auto& [name, datum] : *each.feed) text += cat(' ', name, '=', datum.tensor.shape());
    return text;
  }

  bool anyResult(const Run& each, bool (*test)(const Node& node, const Datum& result)) const {
    const auto inner = std::span(each.data).last(inner_.size());
    for (size_t i = 0; i < inner.size(); ++i) {
      if (test(*inner_[i]->producer(), inner[i])) return true;
    }
    return false;
  }

  /// At a step of Floor or Less, or where terms cancel, roundings alone change an output.
  bool isUnstable(const Run& each, size_t output) const {
    if (anyResult(each, isSaturated) && anyNode(trial_.model, magnifiesRoundings)) return true;
    Random random(0);
    AverageShaker shaker;
    for (int attempt = 0; attempt < 12; ++attempt) {
      const Datum nearby = run(trial_.model, shaken(*each.feed, random), BackendKind::Reference, &shaker)[output];
      if (!differenceOf(each.data[output], nearby, trial_.tolerance).empty()) return true;
    }
    return false;
  }

  void compare(const Model& model, BackendKind backend, std::string_view what) const {
    for (const Run& each : runs_) {
      // ONNX leaves open what Max, Relu and their kin make of NaN, and the tuned kernels use that.
      if (backend == BackendKind::Cpu && !std::all_of(each.data.begin(), each.data.end(), isFinite)) continue;
      std::vector<Datum> outputs;
      try {
        outputs = run(model, *each.feed, backend);
      } catch (const Error& error) {
        badInput(what, " fails: ", error.what(), describe(each));
      }
      for (size_t i = 0; i < outputs.size(); ++i) {
        const std::string difference = differenceOf(each.data[i], outputs[i], trial_.tolerance);
        if (!difference.empty() && !isUnstable(each, i))
          badInput(what, " differs in output ", i, ": ", difference, describe(each));
      }
    }
  }

  const Trial& trial_;
  Operands inner_;
  std::vector<Run> runs_;
};

}  // namespace

Verdict judge(const Trial& trial) {
  Judge judge(trial);
  if (!checkWithOnnx(trial.model, true).empty() || !judge.observe()) return {};
  Verdict verdict{.counts = true};
  Model result = trial.model.clone();
  try {
    judge.checkOriginal();
    judge.checkRewriting(result, verdict);
  } catch (const std::exception& error) {
    verdict.failure = cat(error.what(), "\n", trial.origin, "\n", printModel(trial.model));
    if (!judge.rules.empty()) verdict.failure += cat("\nafter", judge.rules, ":\n", printModel(result));
  }
  return verdict;
}

}  // namespace onnxfold::test
