#include "runtime/reference/scores.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/ops/ml_params.h"
#include "runtime/reference/moves.h"

namespace onnxfold::reference {
namespace {

/// The inverse of the normal distribution, by bisection.
double probit(double p) {
  if (!(p > 0 && p < 1)) return p == 0 ? -INFINITY : p == 1 ? INFINITY : NAN;
  double low = -40, high = 40;
  for (int step = 0; step < 64; ++step) {
    const double middle = (low + high) / 2, below = std::erfc(-middle / std::numbers::sqrt2) / 2;
    if (below == p) return middle;
    (below < p ? low : high) = middle;
  }
  return low;
}

void softmaxOf(std::span<double> row, bool keepsZeros) {
  const auto counts = [=](double score) { return !keepsZeros || !(std::abs(score) <= 1e-7); };
  double largest = -INFINITY, sum = 0;
  for (const double score : row) largest = counts(score) ? largerOf(largest, score) : largest;
  for (double& score : row) sum += score = counts(score) ? std::exp(score - largest) : 0;
  for (double& score : row) score /= sum == 0 ? 1 : sum;
}

}  // namespace

Tensor samplesOf(const Call& call) {
  const Tensor& x = call.input(0);
  require(x.rank() == 1 || x.rank() == 2, "the input must have rank 1 or 2, not ", x.rank());
  return x.rank() == 1 ? x.reshaped({1, x.size()}) : x;
}

Tensor transformed(const Call& call, const Reals& scores, ElementType type) {
  const PostTransform transform = readPostTransform(call.node());
  if (transform == PostTransform::None) return scores.to(type);
  const Reals y = Reals::filled(scores.shape());
  std::ranges::transform(scores, y.begin(), [&](double score) {
    return transform == PostTransform::Logistic ? 1 / (1 + std::exp(-score))
           : transform == PostTransform::Probit ? probit(score)
                                                : score;
  });
  if (transform == PostTransform::Softmax || transform == PostTransform::SoftmaxZero) {
    Lanes(y.shape(), 1).forEach([&](int64_t start, int64_t) {
      softmaxOf(std::span(y.data() + start, y.shape()[1]), transform == PostTransform::SoftmaxZero);
    });
  }
  return y.to(type);
}

Reals withComplement(const Reals& scores, double total) {
  Reals both = Reals::filled({scores.size(), 2});
  for (int64_t i = 0; i < scores.size(); ++i) {
    both[2 * i] = total - scores[i];
    both[2 * i + 1] = scores[i];
  }
  return both;
}

void giveClasses(Call& call, const Reals& votes, const Reals& scores) {
  const Tensor labels = readClassLabels(call.node());
  const int64_t classes = votes.shape()[1];
  require(classes == labels.size(), "it has ", labels.size(), " class labels, but scores for ", classes);
  const Integers winners = Integers::filled({votes.shape()[0]});
  for (int64_t i = 0; i < winners.size(); ++i) {
    const double* row = votes.data() + i * classes;
    winners[i] = std::max_element(row, row + classes) - row;
  }
  call.give(takeRuns(labels, winners.shape(), winners, 1));
  call.setOutput(1, transformed(call, scores));
}

}  // namespace onnxfold::reference
