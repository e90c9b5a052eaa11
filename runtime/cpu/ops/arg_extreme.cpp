#include "core/ops/tensor_params.h"
#include "runtime/cpu/ops/axis_fold.h"
#include "runtime/cpu/ops/operands.h"
#include "runtime/cpu/ops/operators.h"

namespace onnxfold::cpu {
namespace {

/// A NaN never replaces the best element, and is never replaced if it comes first.
template <class Beats>
void findBest(const RowSpan& span, bool alongRows, int64_t* out) {
  const Beats beats;
  for (int64_t row = 0; alongRows && row < span.rows; ++row) {
    const float* values = span.data + row * span.pitch;
    float best = values[0];
    out[row] = 0;
    for (int64_t i = 1; i < span.columns; ++i) {
      if (!beats(values[i], best)) [[likely]]
        continue;
      best = values[out[row] = i];
    }
  }
  if (alongRows) return;
  constexpr int64_t kStrip = AxisSplit::kStrip;
  float best[kStrip] = {}, values[kStrip] = {};
  int32_t places[kStrip] = {};
  std::copy_n(span.data, span.columns, best);
  for (int32_t row = 1; row < span.rows; ++row) {
    const float* from = span.data + row * span.pitch;
    span.columns == kStrip ? std::copy_n(from, kStrip, values) : std::copy_n(from, span.columns, values);
    for (int64_t i = 0; i < kStrip; ++i) {
      places[i] = beats(values[i], best[i]) ? row : places[i];
      best[i] = beats(values[i], best[i]) ? values[i] : best[i];
    }
  }
  std::copy_n(places, span.columns, out);
}

class ArgKernel final : public Kernel {
 public:
  ArgKernel(bool isMax, bool selectLast, AxisSplit split, const CpuContext& context)
      : find_(isMax ? (selectLast ? findBest<std::greater_equal<>> : findBest<std::greater<>>)
                    : (selectLast ? findBest<std::less_equal<>> : findBest<std::less<>>)),
        split_(std::move(split)),
        context_(context) {}

  void prepare(const KernelBindings& bindings) override {
    in_ = bindings.inputs[0].host<float>();
    out_ = bindings.outputs[0].host<int64_t>();
  }

  void run() override {
    split_.forEachSpan(context_, in_, 0.5, [&](const RowSpan& span, int64_t, int64_t first) {
      find_(span, split_.inner == 1, out_ + first);
    });
  }

 private:
  void (*find_)(const RowSpan& span, bool alongRows, int64_t* out);
  AxisSplit split_;
  CpuContext context_;
  const float* in_ = nullptr;
  int64_t* out_ = nullptr;
};

std::string validateArg(const Node& node) {
  return holdsFloats(node.input(0)) && sizeOf(node.input(0)) <= INT32_MAX ? "" : "its data is not float";
}

Step lowerArg(const Node& node, const Lowering& lowering, const CpuContext& context) {
  const auto params = read<ArgParams>(node);
  AxisSplit split(shapeOf(node.input(0)), lowering.layoutOf(node.input(0)).order(), {params.axis});
  Step step{
      .nodes = {&node},
      .inputs = {inAxisOrder(node.input(0), split.order)},
      .outputs = {inAxisOrder(node.output(), params.keepDims ? split.order : withoutAxes(split.order, {params.axis}))},
      .method = split.inner == 1 ? "along rows" : "along columns"};
  step.kernel = std::make_unique<ArgKernel>(node.is(Op::ArgMax), params.selectLast, std::move(split), context);
  return step;
}

}  // namespace

CpuOperator argOperator() { return {{Op::ArgMax, Op::ArgMin}, validateArg, lowerArg}; }

}  // namespace onnxfold::cpu
