#include <cmath>

#include "runtime/opencl/ops/gemm.h"
#include "runtime/opencl/ops/operators.h"
#include "runtime/opencl/ops/rows.h"

/// Attention is three launches: the masked scores, their softmax, and the product with V. Each reads its heads by
/// stride, with the axes [batch, key and value head, query head within that, position, feature].
namespace onnxfold::opencl {
namespace {

constexpr size_t kMask = 3;

struct Heads {
  explicit Heads(const Node& node) : params(read<AttentionParams>(node)) {
    const Shape q = shapeOf(node.input(0)), k = shapeOf(node.input(1));
    const bool packed = q.size() == 3;
    const int64_t queryHeads = packed ? params.queryHeads : q[1];
    batch = q[0];
    shared = packed ? params.keyValueHeads : k[1];
    sharing = queryHeads / shared;
    queries = q[q.size() - 2];
    keys = k[k.size() - 2];
    scale = params.scale.value_or(1 / std::sqrt(static_cast<float>(packed ? q[2] / queryHeads : q[3])));
  }

  /// A tensor of rank 3 or 4 that has `perShared` heads for each key and value head.
  Slot view(const Slot& tensor, int64_t perShared) const {
    const Slot heads =
        tensor.shape().size() == 3 ? tensor.split(2, shared * perShared).folded({{0}, {2}, {1}, {3}}) : tensor;
    Shape shape = heads.split(1, shared).shape();
    shape[2] = sharing;
    return heads.split(1, shared).broadcastTo(shape);
  }

  AttentionParams params;
  int64_t batch, shared, sharing, queries, keys;
  float scale;
};

Epilogue scoreEpilogue(const Node& node, const Heads& heads, StepBuilder& step, const Slot& scores) {
  Epilogue epilogue;
  std::string score = epilogue.let("sum * " + epilogue.number(heads.scale));
  if (heads.params.softcap > 0) {
    const std::string cap = epilogue.number(heads.params.softcap);
    score = epilogue.let(cat(cap, " * tanh(", score, " / ", cap, ")"));
  }
  const auto hiddenWhere = [&](const std::string& lanes) {
    return epilogue.let(cat(score, " + select((float4)(0.0f), (float4)(-INFINITY), ", lanes, ")"));
  };
  if (const Value* mask = node.inputIf(kMask)) {
    const Shape shape{heads.batch, heads.shared * heads.sharing, heads.queries, heads.keys};
    const std::string value = epilogue.load(step.read(*mask).broadcastTo(shape).split(1, heads.shared));
    score = isFloat(*mask) ? epilogue.let(score + " + " + value) : hiddenWhere(cat("convert_int4(", value, ") == 0"));
  }
  if (heads.params.causal) score = hiddenWhere("i4 + (int4)(0, 1, 2, 3) > i3");
  epilogue.store(scores, score);
  return epilogue;
}

}  // namespace

std::string refuseAttention(const Node& node) {
  for (size_t i = 0; i < kMask; ++i) {
    if (!isFloat(node.input(i))) return noKernelFor(node.input(i));
  }
  for (size_t i = kMask + 1; i < node.inputCount(); ++i) {
    if (node.hasInput(i)) return "it has a key and value cache";
  }
  for (size_t i = 1; i < node.outputCount(); ++i) {
    if (node.usesOutput(i)) return "its cache or its scores are used";
  }
  if (read<AttentionParams>(node).hasWindow()) return "it has a sliding window";
  const Value* mask = node.inputIf(kMask);
  if (mask == nullptr) return "";
  if (!isFloat(*mask) && mask->type() != ElementType::Bool) return noKernelFor(*mask);
  const Shape shape = shapeOf(*mask);
  return !shape.empty() && shape.back() == Heads(node).keys ? "" : "its mask is shorter than its keys";
}

Step lowerAttention(const Node& node, StepBuilder step) {
  const Heads heads(node);
  const Layout layout =
      Layout::dense(ElementType::Float, {heads.batch, heads.shared, heads.sharing, heads.queries, heads.keys});
  const Slot scores = step.scratch(layout), weights = step.scratch(layout);
  const auto rank = static_cast<int64_t>(shapeOf(node.output()).size());
  // The keys are read transposed, so a copy with their positions innermost pays.
  const Slot keys = step.readOrdered(node.input(1), rank == 3 ? Ints{0, 2, 1} : Ints{0, 1, 3, 2});

  const Gemm scoring{heads.view(step.read(node.input(0)), heads.sharing),
                     heads.view(keys, 1).folded({{0}, {1}, {2}, {4}, {3}}), scoreEpilogue(node, heads, step, scores)};
  const AxisGroups rows{{0, 1, 2, 3}, {}, {4}};
  Epilogue softmax;
  softmax.store(weights.folded(rows), "sum");
  Gemm mixing{weights, heads.view(step.read(node.input(2)), 1), Epilogue()};
  mixing.epilogue.store(heads.view(step.write(node.output(), axesFrom(0, rank)), heads.sharing), "sum");

  return step.finish("attention", [=](const Binder& binder) {
    const auto product = [&](const Gemm& gemm) {
      return gemmLaunch(gemm, gemmTiles(gemm.sizes(), binder.queue.device()).front(), binder);
    };
    return std::vector{product(scoring), softmaxLaunch(scores.folded(rows), softmax, binder), product(mixing)};
  });
}

}  // namespace onnxfold::opencl
