// The linear models and support vector machines of ai.onnx.ml. What the spec leaves open follows LIBSVM.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/base/checked.h"
#include "core/ops/attribute_choice.h"
#include "core/ops/ml_params.h"
#include "runtime/reference/scores.h"

namespace onnxfold::reference {
namespace {

Floats numbers(const Call& call, std::string_view name, int64_t count) {
  Floats list = call.node().attributes().getFloats(name);
  require(std::ssize(list) == count, name, " has ", list.size(), " numbers, but must have ", count, " for the input ",
          describe(call.input(0)));
  return list;
}

double dot(std::span<const double> x, const float* vector) {
  return std::inner_product(x.begin(), x.end(), vector, 0.0);
}

/// measure(sample, vector) for each of the `count` vectors of an attribute: [samples, count].
template <class Measure>
Reals againstVectors(const Call& call, std::string_view name, int64_t count, const Measure& measure) {
  const Reals x(samplesOf(call));
  const int64_t samples = x.shape()[0], width = x.shape()[1];
  require(count > 0 && width > 0, name, " does not fit the input ", describe(call.input(0)));
  const Floats vectors = numbers(call, name, checkedMul(count, width));
  Reals result = Reals::filled({samples, count});
  for (int64_t i = 0; i < result.size(); ++i)
    result[i] = measure(std::span<const double>(x.data() + i / count * width, width), &vectors[i % count * width]);
  return result;
}

/// There are no intercepts, one for all targets, or one for each.
Reals linearScores(const Call& call, int64_t targets, std::string_view interceptName) {
  Reals scores = againstVectors(call, "coefficients", targets, dot);
  const Floats intercepts = call.node().attributes().getFloats(interceptName);
  require(intercepts.size() <= 1 || std::ssize(intercepts) == targets, interceptName, " must have ", targets,
          " numbers");
  for (int64_t i = 0; i < scores.size() && !intercepts.empty(); ++i) scores[i] += intercepts[i % intercepts.size()];
  return scores;
}

void linearRegressor(Call& call) {
  call.give(transformed(call, linearScores(call, call.node().attributes().getInt("targets", 1), "intercepts")));
}

/// Two classes may share one row of coefficients, which gives the margin of the second.
void classifyLinearly(Call& call, std::string_view interceptName) {
  const int64_t classes = readClassLabels(call.node()).size();
  const bool isOneRow = classes == 2 && readList(call.node(), {"coefficients"}).size() == samplesOf(call).dim(1);
  Reals scores = linearScores(call, isOneRow ? 1 : classes, interceptName);
  if (isOneRow) scores = withComplement(scores, 0);
  giveClasses(call, scores, scores);
}

void linearClassifier(Call& call) { classifyLinearly(call, "intercepts"); }

Reals kernelValues(const Call& call, int64_t vectors) {
  enum class Kernel { Linear, Polynomial, Radial, Sigmoid };
  const auto kernel = static_cast<Kernel>(readChoice(call.node(), "kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"}));
  Floats params = call.node().attributes().getFloats("kernel_params");
  params.resize(3);
  const double gamma = params[0], offset = params[1], degree = params[2];
  return againstVectors(call, "support_vectors", vectors, [=](std::span<const double> x, const float* vector) {
    switch (kernel) {
      case Kernel::Linear: return dot(x, vector);
      case Kernel::Polynomial: return std::pow(gamma * dot(x, vector) + offset, degree);
      case Kernel::Sigmoid: return std::tanh(gamma * dot(x, vector) + offset);
      case Kernel::Radial: break;
    }
    double distance = 0;
    for (size_t i = 0; i < x.size(); ++i) distance += (x[i] - vector[i]) * (x[i] - vector[i]);
    return std::exp(-gamma * distance);
  });
}

Reals supportedScores(const Call& call, int64_t vectors) {
  const Reals values = kernelValues(call, vectors);
  const Floats weights = numbers(call, "coefficients", vectors);
  Reals scores = Reals::filled({values.shape()[0], 1}, numbers(call, "rho", 1)[0]);
  for (int64_t i = 0; i < values.size(); ++i) scores[i / vectors] += values[i] * weights[i % vectors];
  return scores;
}

void svmRegressor(Call& call) {
  const int64_t vectors = call.node().attributes().getInt("n_supports", 0);
  const Reals scores = vectors > 0 ? supportedScores(call, vectors) : linearScores(call, 1, "rho");
  if (call.node().attributes().getFlag("one_class", false)) {
    for (double& score : scores) score = score > 0 ? 1 : -1;
  }
  call.give(transformed(call, scores));
}

/// Class probabilities from wins[i * k + j], that of class i against class j: the second method of Wu, Lin and Weng.
/// It minimizes p'Qp one class at a time. The result depends on when it stops, so that is as in LIBSVM.
void couple(const std::vector<double>& wins, std::span<double> p) {
  const size_t k = p.size();
  std::vector<double> q(k * k), gradient(k);
  for (size_t i = 0; i < k; ++i) {
    for (size_t j = 0; j < k; ++j) {
      if (i == j) continue;
      q[i * k + i] += wins[j * k + i] * wins[j * k + i];
      q[i * k + j] = -wins[j * k + i] * wins[i * k + j];
    }
  }
  std::ranges::fill(p, 1.0 / k);
  for (size_t i = 0; i < k; ++i) gradient[i] = std::inner_product(p.begin(), p.end(), &q[i * k], 0.0);
  const auto objective = [&] { return std::inner_product(p.begin(), p.end(), gradient.begin(), 0.0); };
  for (int round = 0; round < 100; ++round) {
    const double level = objective();
    if (std::ranges::all_of(gradient, [&](double slope) { return std::abs(slope - level) < 0.005 / k; })) return;
    for (size_t i = 0; i < k; ++i) {
      const double step = (objective() - gradient[i]) / q[i * k + i];
      p[i] += step;
      for (size_t j = 0; j < k; ++j) {
        p[j] /= 1 + step;
        gradient[j] = (gradient[j] + step * q[i * k + j]) / (1 + step);
      }
    }
  }
}

/// Calls visit(pair, i, j) for each two classes i < j, in the order of `rho`.
template <class Visit>
void forEachPair(int64_t classes, const Visit& visit) {
  for (int64_t i = 0, pair = 0; i < classes; ++i) {
    for (int64_t j = i + 1; j < classes; ++j) visit(pair++, i, j);
  }
}

Reals probabilities(const Call& call, const Reals& decisions, int64_t classes) {
  const int64_t samples = decisions.shape()[0], pairs = decisions.shape()[1];
  const Floats slopes = numbers(call, "prob_a", pairs), offsets = numbers(call, "prob_b", pairs);
  Reals result = Reals::filled({samples, classes});
  std::vector<double> wins(classes * classes);
  for (int64_t sample = 0; sample < samples; ++sample) {
    forEachPair(classes, [&](int64_t pair, int64_t i, int64_t j) {
      const double logit = decisions[sample * pairs + pair] * slopes[pair] + offsets[pair];
      wins[i * classes + j] = std::clamp(1 / (1 + std::exp(logit)), 1e-7, 1 - 1e-7);
      wins[j * classes + i] = 1 - wins[i * classes + j];
    });
    couple(wins, std::span(result.data() + sample * classes, classes));
  }
  return result;
}

/// One machine for each two classes, and each gives a vote.
void svmClassifier(Call& call) {
  const Ints counts = call.node().attributes().getInts("vectors_per_class");
  Ints starts = {0};
  for (const int64_t count : counts) {
    require(count >= 0, "vectors_per_class has a negative number");
    starts.push_back(checkedAdd(starts.back(), count));
  }
  const int64_t classes = std::ssize(counts), vectors = starts.back(), pairs = classes * (classes - 1) / 2;
  if (vectors == 0) return classifyLinearly(call, "rho");
  const Reals values = kernelValues(call, vectors);
  const Floats weights = numbers(call, "coefficients", (classes - 1) * vectors), rho = numbers(call, "rho", pairs);
  const int64_t samples = values.shape()[0];
  Reals decisions = Reals::filled({samples, pairs});
  const Reals votes = Reals::filled({samples, classes});
  for (int64_t sample = 0; sample < samples; ++sample) {
    // A class's vectors have one row of weights for each other class.
    const auto share = [&](int64_t own, int64_t row) {
      return dot(std::span(values.data() + sample * vectors + starts[own], counts[own]),
                 weights.data() + row * vectors + starts[own]);
    };
    forEachPair(classes, [&](int64_t pair, int64_t i, int64_t j) {
      const double decision = decisions[sample * pairs + pair] = share(i, j - 1) + share(j, i) + rho[pair];
      ++votes[sample * classes + (decision > 0 ? i : j)];
    });
  }
  if (readList(call.node(), {"prob_a"}).size() > 0) {
    decisions = probabilities(call, decisions, classes);
  } else if (classes == 2) {
    decisions = withComplement(decisions, 0);
  }
  giveClasses(call, votes, decisions);
}

}  // namespace

void addPredictorKernels(KernelTable& table) {
  table.add({Op::LinearClassifier}, linearClassifier);
  table.add({Op::LinearRegressor}, linearRegressor);
  table.add({Op::SVMClassifier}, svmClassifier);
  table.add({Op::SVMRegressor}, svmRegressor);
}

}  // namespace onnxfold::reference
