#include "runtime/cpu/ops/layer_norm.h"

#include "core/ops/tensor_params.h"
#include "runtime/cpu/kernels/row_kernels.h"
#include "runtime/cpu/ops/loop_nest.h"
#include "runtime/cpu/ops/operators.h"
#include "runtime/cpu/ops/tile_epilogue.h"

namespace onnxfold::cpu {
namespace {

/// A normalization of `input` over `axes`, however the graph spells it.
struct Norm {
  std::vector<const Node*> nodes;
  Ints axes;
  float epsilon = 0;
  bool centers = true;
  const Value *input = nullptr, *output = nullptr;
  /// These may be null. They are as in NormRows.
  const Value *skip = nullptr, *bias = nullptr, *scale = nullptr, *shift = nullptr, *sum = nullptr;
};

class NormKernel final : public Kernel {
 public:
  NormKernel(const Norm& norm, const Lowering& lowering, const CpuContext& context, Step& step) : context_(context) {
    const Shape shape = shapeOf(*norm.input);
    const Ints order =
        norm.skip ? axisRange(0, std::ssize(shape)) : withInnermost(lowering.layoutOf(*norm.input).order(), norm.axes);
    row_ = {.size = LoopNest(shape, norm.axes, {}).size(), .epsilon = norm.epsilon, .centers = norm.centers};
    rows_ = sizeOf(*norm.input) / row_.size;
    epilogueColumns_ = shape[order.back()];
    tileEpilogue_ = TileEpilogue(*norm.output, order, lowering, context);
    step.nodes = norm.nodes;
    step.inputs = {inAxisOrder(*norm.input, order)};
    step.outputs = {inAxisOrder(tileEpilogue_.output(), order)};
    if (norm.skip) skip_ = {step.inputs, rowMajor(*norm.skip)};
    if (norm.bias) bias_ = {step.inputs, rowMajor(*norm.bias)};
    if (norm.scale) scale_ = {step.inputs, rowMajor(*norm.scale)};
    if (norm.shift) shift_ = {step.inputs, rowMajor(*norm.shift)};
    if (norm.sum) sum_ = {step.outputs, rowMajor(*norm.sum)};
    tileEpilogue_.addTo(step, lowering);
  }

  void prepare(const KernelBindings& bindings) override {
    row_.in = bindings.inputs[0].host<float>();
    row_.skip = skip_.host(bindings.inputs);
    row_.bias = bias_.host(bindings.inputs);
    row_.scale = scale_.host(bindings.inputs);
    row_.shift = shift_.host(bindings.inputs);
    row_.out = bindings.outputs[0].host<float>();
    row_.sum = sum_ ? sum_.host(bindings.outputs) : row_.out;
    tileEpilogue_.prepare(bindings.inputs);
  }

  void run() override {
    constexpr int64_t kFloatsInCache = 2048;
    const int64_t batch = std::max<int64_t>(1, kFloatsInCache / row_.size);
    splitRange(context_, rows_, 0.3 * static_cast<double>(rows_ * row_.size), [&](int64_t first, int64_t end, int) {
      for (int64_t row = first; row < end; row += batch) runRows(row, std::min(batch, end - row));
    });
  }

 private:
  void runRows(int64_t first, int64_t count) const {
    NormRows row = row_;
    row.rows = count;
    row.in += first * row.size;
    if (row.skip) row.skip += first * row.size;
    row.sum += first * row.size;
    row.out += first * row.size;
    rowKernels(context_.isa).normalize(row);
    const int64_t epilogueRows = row.size / epilogueColumns_;
    tileEpilogue_.apply({row_.out + first * row.size, epilogueColumns_, first * epilogueRows, count * epilogueRows, 0,
                         epilogueColumns_});
  }

  CpuContext context_;
  NormRows row_;
  int64_t rows_ = 0, epilogueColumns_ = 0;
  OptionalOperand skip_, bias_, scale_, shift_, sum_;
  TileEpilogue tileEpilogue_;
};

Step lowerNorm(const Norm& norm, const Lowering& lowering, const CpuContext& context) {
  Step step{.method = norm.centers ? "layer norm" : "rms norm"};
  step.kernel = std::make_unique<NormKernel>(norm, lowering, context, step);
  return step;
}

Norm normOf(const Node& node) {
  const auto params = read<NormParams>(node);
  const int64_t rank = *node.input(0).rank();
  const bool skips = node.is(Op::SkipLayerNormalization) || node.is(Op::SkipSimplifiedLayerNormalization);
  Norm norm{{&node}, axisRange(skips ? rank - 1 : params.axis, rank), params.epsilon};
  norm.centers = node.is(Op::LayerNormalization) || node.is(Op::SkipLayerNormalization);
  norm.input = &node.input(0);
  norm.output = &node.output();
  size_t next = 1;
  if (skips) norm.skip = &node.input(next++);
  norm.scale = &node.input(next++);
  if (norm.centers) norm.shift = node.inputIf(next++);
  if (skips) norm.bias = node.inputIf(next);
  if (node.usesOutput(3)) norm.sum = &node.output(3);
  return norm;
}

/// Whether a value has the sizes `trailing`, after any number of 1s.
bool hasShape(const Value& value, const Shape& trailing) {
  const auto isLong = [](int64_t size) { return size != 1; };
  const Shape own = shapeOf(value);
  return std::equal(std::ranges::find_if(own, isLong), own.end(), std::ranges::find_if(trailing, isLong),
                    trailing.end());
}

std::string validateNorm(const Node& node) {
  if (node.usesOutput(1) || node.usesOutput(2)) return "its statistics are used";
  const Norm norm = normOf(node);
  const Shape shape = shapeOf(*norm.input);
  if (shape.empty() || norm.axes.empty()) return "it has no axis to normalize";
  if (!holdsFloats(*norm.input) || !holdsFloats(*norm.output)) return "its data is not float";
  if (norm.skip && !(holdsFloats(*norm.skip) && hasShape(*norm.skip, shape))) return "its skip is broadcast";
  const Shape row(shape.begin() + norm.axes[0], shape.end());
  for (const Value* factor : {norm.scale, norm.shift, norm.bias}) {
    if (factor && !(holdsFloats(*factor) && hasShape(*factor, row))) return "a factor does not have a row's shape";
  }
  return "";
}

Step lowerNormOperator(const Node& node, const Lowering& lowering, const CpuContext& context) {
  return lowerNorm(normOf(node), lowering, context);
}

/// What the node squares, if that is what it does.
const Value* baseOfSquare(const Node* node) {
  if (!node || node->inputCount() != 2) return nullptr;
  const bool squares =
      node->is(Op::Mul) ? &node->input(0) == &node->input(1) : node->is(Op::Pow) && scalarOf(node->input(1)) == 2.F;
  return squares ? &node->input(0) : nullptr;
}

bool isMeanOver(const Node* node, const Ints& axes) {
  if (!node || !node->is(Op::ReduceMean)) return false;
  const std::optional<ReduceParams> params = tryRead<ReduceParams>(*node);
  return params && params->keepDims && params->axes == axes;
}

/// Extends `norm` from the mean of the squares of `x` to x / sqrt(mean + epsilon).
bool matchDivision(const Node& mean, const Value& x, Norm& norm) {
  const Node* sum = mean.output().soleUserIf(Op::Add);
  const std::optional<float> epsilon = sum ? scalarOf(otherInput(*sum, mean.output())) : std::nullopt;
  const Node* root = epsilon ? sum->output().soleUserIf(Op::Sqrt) : nullptr;
  const Node* last = root ? root->output().soleUser() : nullptr;
  if (!last) return false;
  norm.nodes.insert(norm.nodes.end(), {&mean, sum, root, last});
  if (last->is(Op::Reciprocal) || (last->is(Op::Div) && scalarOf(last->input(0)) == 1.F)) {
    const Value& inverse = last->output();
    last = inverse.soleUserIf(Op::Mul);
    if (!last || &otherInput(*last, inverse) != &x) return false;
    norm.nodes.push_back(last);
  } else if (!last->is(Op::Div) || &last->input(0) != &x) {
    return false;
  }
  norm.epsilon = *epsilon;
  norm.output = &last->output();
  return shapeOf(*norm.output) == shapeOf(x);
}

bool matchRms(const Node& mean, const Lowering& lowering, Norm& norm) {
  norm.input = baseOfSquare(mean.input(0).producer());
  norm.centers = false;
  return norm.input && lowering.isAvailable(*norm.input) && matchDivision(mean, *norm.input, norm);
}

bool matchLayerNorm(const Node& mean, Norm& norm) {
  const Node* difference = mean.output().soleUserIf(Op::Sub);
  if (!difference || &difference->input(0) != &mean.input(0)) return false;
  const Value& centered = difference->output();
  const auto use =
      std::ranges::find_if(centered.uses(), [&](const Use& u) { return baseOfSquare(u.node) == &centered; });
  if (use == centered.uses().end()) return false;
  const Node *square = use->node, *variance = square->output().soleUser();
  if (centered.uses().size() != (square->is(Op::Mul) ? 3 : 2) || !isMeanOver(variance, norm.axes)) return false;
  norm.input = &mean.input(0);
  norm.nodes = {&mean, difference, square};
  return square->output().rank() == centered.rank() && matchDivision(*variance, centered, norm);
}

}  // namespace

std::optional<Step> lowerWrittenOutNorm(const Node& node, const Lowering& lowering, const CpuContext& context) {
  const Ints axes = read<ReduceParams>(node).axes;
  if (axes.empty() || !isMeanOver(&node, axes)) return std::nullopt;
  if (Norm norm{.axes = axes}; matchLayerNorm(node, norm)) return lowerNorm(norm, lowering, context);
  if (Norm norm{.axes = axes}; matchRms(node, lowering, norm)) return lowerNorm(norm, lowering, context);
  return std::nullopt;
}

CpuOperator layerNormOperator() {
  return {
      {Op::LayerNormalization, Op::RMSNormalization, Op::SkipLayerNormalization, Op::SkipSimplifiedLayerNormalization},
      validateNorm,
      lowerNormOperator};
}

}  // namespace onnxfold::cpu
