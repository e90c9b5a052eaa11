#include "tests/kernels/harness/kernel_case.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "core/base/checked.h"
#include "core/ops/tensor_params.h"
#include "runtime/session/session.h"

namespace onnxfold {
namespace {

std::vector<KernelCase>& registered() {
  static std::vector<KernelCase> cases;
  return cases;
}

double allowedError(const Trial& trial, ElementType type, const std::vector<double>& expected) {
  if (!isFloating(type)) return static_cast<double>(trial.integerTolerance);
  double largest = 0;
  for (double value : expected) largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  // Small results come of sums of terms near 1 that cancel.
  return std::max(largest, 1.0) * std::max(trial.tolerance, 4 * epsilon(type));
}

std::string difference(const Trial& trial, const Tensor& expected, const Tensor& actual) {
  if (expected.type() != actual.type() || expected.shape() != actual.shape()) {
    return cat(describe(actual), " instead of ", describe(expected));
  }
  const std::vector<double> wanted = expected.toDoubles(), got = actual.toDoubles();
  const double allowed = allowedError(trial, expected.type(), wanted);
  const double *a = wanted.data(), *b = got.data();
  for (int64_t i = 0, size = expected.size(); i < size; ++i) {
    if (a[i] == b[i] || std::abs(a[i] - b[i]) <= allowed || (std::isnan(a[i]) && std::isnan(b[i]))) continue;
    return cat("element ", i, " of ", describe(expected), " is ", b[i], " instead of ", a[i]);
  }
  return {};
}

std::string summary(const Model& model) {
  std::string text;
  for (const Node* node : model.graph->nodes()) {
    text += cat("\n  ", node->type());
    for (const Value* input : node->inputs()) {
      text += cat(' ', input && input->shape() ? toString(*input->shape()) : "-");
    }
  }
  return text;
}

/// A trial and the reference's answer, which all instruction sets share.
struct SolvedTrial {
  SolvedTrial(const KernelCase& kernelCase, int index) : trial(index + 1, kernelCase.opset) {
    kernelCase.build(trial);
    model = trial.graph.finish();
    expected = makeRunner(model, {.backend = BackendKind::Reference, .threads = 1})->run(trial.feed);
  }

  Trial trial;
  Model model;
  std::vector<Datum> expected;
};

const SolvedTrial& solved(const KernelCase& kernelCase, int index) {
  static std::string name;
  static std::vector<std::unique_ptr<SolvedTrial>> trials;
  if (name != kernelCase.name) trials.clear();
  name = kernelCase.name;
  if (index == std::ssize(trials)) trials.push_back(std::make_unique<SolvedTrial>(kernelCase, index));
  return *trials[index];
}

/// Adds the methods that ran to `methods`.
std::string checkTrial(const SolvedTrial& solution, const RuntimeOptions& options, std::string& methods) {
  const std::unique_ptr<Runner> runner = makeRunner(solution.model, options);
  std::string steps;
  for (const StepProfile& step : runner->profile(solution.trial.feed))
    steps += cat("\n  ", step.ops, ": ", step.kernel);
  methods += steps;
  // This run is not the first, so it also shows that a kernel leaves nothing behind.
  const std::vector<Datum> actual = runner->run(solution.trial.feed);
  for (size_t i = 0; i < solution.expected.size(); ++i) {
    const std::string problem = difference(solution.trial, solution.expected[i].tensor, actual.at(i).tensor);
    if (!problem.empty())
      return cat("output ", i, ": ", problem, "\nnodes:", summary(solution.model), "\nsteps:", steps);
  }
  return {};
}

}  // namespace

Tensor Trial::tensor(const Shape& shape, ElementType type, double scale) {
  std::vector<double> values(elementCount(shape));
  const bool isReal = isFloating(type);
  const double low = isReal ? -scale : std::max(lowestValue(type), -32768.0);
  const double high = isReal ? scale : std::min(highestValue(type), 32767.0) + 1;
  for (double *value = values.data(), *end = value + values.size(); value != end; ++value) {
    *value = isReal ? random.uniform(low, high) : std::floor(random.uniform(low, high));
  }
  return Tensor::ofDoubles(type, shape, values);
}

const Value& Trial::input(const Tensor& value) {
  const std::string name = cat("input", feed.size());
  feed[name] = value;
  return graph.input(name, value.type(), Dims(value.shape().begin(), value.shape().end()));
}

const Value& Trial::inputWithNans(const Shape& shape, ElementType type) {
  std::vector<double> values = tensor(shape, type).toDoubles();
  for (int i = 0; i < 2; ++i) values[between(0, std::ssize(values) - 1)] = std::numeric_limits<double>::quiet_NaN();
  return input(Tensor::ofDoubles(type, shape, values));
}

const Value& Trial::inAnyLayout(const Shape& shape, ElementType type, bool withNans) {
  const auto rank = static_cast<int64_t>(shape.size());
  Ints order(rank);
  std::iota(order.begin(), order.end(), 0);
  if (rank > 2 && chance(0.5)) {
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  } else if (rank > 1 && chance(0.4)) {
    std::swap(order[between(0, rank - 1)], order[between(0, rank - 1)]);
  }
  const int64_t slicedAxis = rank > 0 && chance(0.3) ? between(0, rank - 1) : -1, margin = between(1, 3);
  Shape stored;
  Ints perm(rank);
  for (int64_t axis : order) {
    perm[axis] = std::ssize(stored);
    stored.push_back(shape[axis] + (axis == slicedAxis ? 2 * margin : 0));
  }
  const Value* value = withNans ? &inputWithNans(stored, type) : &input(stored, type);
  if (!std::ranges::is_sorted(order)) value = &graph.add(Op::Transpose, {value}, TransposeParams{perm});
  if (slicedAxis < 0) return *value;
  return graph.add(Op::Slice, {value}, SliceParams{{{slicedAxis, margin, margin + shape[slicedAxis]}}});
}

void Trial::output(const Value& value) { graph.output(cat("output", outputs_++), value); }

KernelCases::KernelCases(std::initializer_list<KernelCase> cases) {
  for (const KernelCase& added : cases) {
    registered().insert(std::ranges::upper_bound(registered(), added.name, {}, &KernelCase::name), added);
  }
}

const std::vector<KernelCase>& kernelCases() { return registered(); }

std::string checkCase(const KernelCase& kernelCase, RuntimeOptions options) {
  std::string methods;
  for (int index = 0; index < kernelCase.trials; ++index) {
    options.threads = 1 + index % 3;
    std::string problem;
    try {
      problem = checkTrial(solved(kernelCase, index), options, methods);
    } catch (const Error& error) {
      problem = error.what();
    }
    if (!problem.empty()) return cat("trial ", index, ": ", problem);
  }
  for (const std::string& method : kernelCase.methods) {
    if (methods.find(method) == std::string::npos) return cat("no trial ran ", quote(method), "; they ran:", methods);
  }
  return {};
}

}  // namespace onnxfold
