#include <algorithm>
#include <utility>

#include "core/ops/math_params.h"
#include "core/ops/permutation.h"
#include "passes/lower/decompositions.h"

namespace onnxfold::lower {
namespace {

using enum Op;

Term transposedIf(bool swaps, const Term& x) { return swaps && x.rank() > 1 ? x.move(-1, -2) : x; }

Results gemm(Formula& f) {
  const auto params = f.params<GemmParams>();
  if (isInteger(f[0].type()) && (params.alpha != 1 || (f.has(2) && params.beta != 1))) return {};
  const Term product = f(MatMul, {transposedIf(params.transA, f[0]), transposedIf(params.transB, f[1])}) * params.alpha;
  return f.has(2) && params.beta != 0 ? product + f[2] * params.beta : product;
}

Results withoutActivation(Formula& f) {
  if (f.node().is(FusedGemm)) {
    auto params = f.params<GemmParams>();
    const ActivationParams activation = std::exchange(params.activation, {});
    return activate(activation, f(Gemm, f.node().inputs(), params));
  }
  auto params = f.params<ConvParams>();
  const ActivationParams activation = std::exchange(params.activation, {});
  const Term sums = f(Conv, {f[0], f[1], f.node().inputIf(2)}, params);
  return activate(activation, f.has(3) ? sums + f[3] : sums);
}

Results fusedMatMul(Formula& f) {
  const auto params = f.params<FusedMatMulParams>();
  const Term left = params.transBatchA ? f[0].move(0, -2) : f[0], right = params.transBatchB ? f[1].move(0, -2) : f[1];
  return f(MatMul, {transposedIf(params.transA, left), transposedIf(params.transB, right)}) * params.alpha;
}

/// An operand of an Einsum.
struct Labelled {
  bool has(int64_t label) const { return std::ranges::count(labels, label) > 0; }
  int64_t axisOf(int64_t label) const { return std::ranges::find(labels, label) - labels.begin(); }

  void sumOver(int64_t axis) {
    value = value.reduce(ReduceSum, {axis}, false);
    labels.erase(labels.begin() + axis);
  }

  /// Takes the diagonal where a label stands twice, and sums over those that nothing else needs.
  void keepOnly(const Ints& needed) {
    for (int64_t axis = std::ssize(labels); axis-- > 0;) {
      const int64_t first = axisOf(labels[axis]);
      if (first != axis) value = where(equal(value.positions(first), value.positions(axis)), value, 0);
      if (first != axis || std::ranges::count(needed, labels[axis]) == 0) sumOver(axis);
    }
  }

  Term inOrder(const std::vector<Ints>& groups) const {
    Ints perm;
    for (const Ints& group : groups) {
      for (const int64_t label : group) perm.push_back(axisOf(label));
    }
    return value.transpose(perm);
  }

  Term value;
  Ints labels;
};

/// One MatMul. The labels that both have and that are still needed are its batch axes.
Labelled contract(Labelled left, Labelled right, const Ints& needed) {
  Formula& f = left.value.formula();
  // A size of 1 broadcasts, which it would not along the axis that is summed.
  for (const int64_t label : Ints(left.labels)) {
    if (!right.has(label) || std::ranges::count(needed, label) > 0) continue;
    const Dim own = left.value.shape()[left.axisOf(label)], other = right.value.shape()[right.axisOf(label)];
    if ((own == 1) == (other == 1)) continue;
    left.sumOver(left.axisOf(label));
    right.sumOver(right.axisOf(label));
  }
  Ints batch, rows, summed, columns;
  for (const int64_t label : left.labels)
    (!right.has(label) ? rows : std::ranges::count(needed, label) > 0 ? batch : summed).push_back(label);
  std::ranges::copy_if(right.labels, std::back_inserter(columns), [&](int64_t label) { return !left.has(label); });
  const Term a = left.inOrder({batch, rows, summed}), b = right.inOrder({batch, summed, columns});
  const int64_t lead = std::ssize(batch), afterRows = lead + std::ssize(rows), afterSummed = lead + std::ssize(summed);
  const Term product =
      f(MatMul, {a.reshape({a.sizes(0, lead), a.count(lead, afterRows), a.count(afterRows, a.rank())}),
                 b.reshape({b.sizes(0, lead), b.count(lead, afterSummed), b.count(afterSummed, b.rank())})});
  batch.insert(batch.end(), rows.begin(), rows.end());
  batch.insert(batch.end(), columns.begin(), columns.end());
  return {product.reshape({product.sizes(0, lead), a.sizes(lead, afterRows), b.sizes(afterSummed, b.rank())}), batch};
}

Results einsum(Formula& f) {
  const auto params = f.params<EinsumParams>();
  const auto neededAfter = [&](size_t last, Ints labels) {
    labels.insert(labels.end(), params.output.begin(), params.output.end());
    for (size_t i = last + 1; i < params.inputs.size(); ++i)
      labels.insert(labels.end(), params.inputs[i].begin(), params.inputs[i].end());
    return labels;
  };
  Labelled all{f[0], params.inputs[0]};
  all.keepOnly(neededAfter(0, {}));
  for (size_t i = 1; i < params.inputs.size(); ++i) {
    Labelled next{f[i], params.inputs[i]};
    next.keepOnly(neededAfter(i, all.labels));
    all = contract(all, next, neededAfter(i, {}));
  }
  return all.inOrder({params.output});
}

}  // namespace

void addMatrices(Decompositions& table) {
  // Before opset 11 it needs its third input.
  table.add({Gemm}, [](Formula& f) -> Results {
    return f.has(2) ? Results()
                    : f(Gemm, {f[0], f[1], f.of(Tensor::filled(f[0].type(), {1}, 0))}, f.params<GemmParams>());
  });
  table.add({Gemm}, gemm);
  table.add({MatMul}, [](Formula& f) -> Results {
    if (f[1].rank() != 2 || f[0].rank() < 1) return {};
    const Term rows = f[0].reshape({f[0].count(0, f[0].rank() - 1), f[0].size(-1)});
    return f(Gemm, {rows, f[1]}).reshape({f[0].sizes(0, f[0].rank() - 1), f[1].size(1)});
  });
  table.add({FusedConv, FusedGemm}, withoutActivation);
  table.add({FusedMatMul}, fusedMatMul);
  table.add({Einsum}, einsum);
}

}  // namespace onnxfold::lower
