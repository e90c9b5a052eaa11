#include <cmath>

#include "runtime/cpu/kernels/elementwise_kernels.h"
#include "runtime/cpu/ops/axis_fold.h"
#include "runtime/cpu/ops/operands.h"
#include "runtime/cpu/ops/operators.h"
#include "runtime/cpu/ops/tile_epilogue.h"

namespace onnxfold::cpu {
namespace {

int64_t groupsOf(const Node& node) {
  return node.is(Op::InstanceNormalization) ? shapeOf(node.input(0))[1] : read<NormParams>(node).groups;
}

/// Instance and group normalization, NCHW or NHWC. It takes each channel's sums first, so that a group
/// need not be contiguous.
class GroupNormKernel final : public Kernel {
 public:
  GroupNormKernel(const Node& node, const Ints& order, const Lowering& lowering, const CpuContext& context, Step& step)
      : context_(context),
        shape_(shapeOf(node.input(0))),
        split_(shape_, order, axisRange(2, std::ssize(shape_))),
        channelsLast_(order.back() == 1),
        channels_(shape_[1]),
        groupSize_(channels_ / groupsOf(node)),
        channelsPerScale_(channels_ / sizeOf(node.input(1))),
        epsilon_(read<NormParams>(node).epsilon),
        tileEpilogue_(node.output(), order, lowering, context) {
    step.inputs = {inAxisOrder(node.input(0), order), rowMajor(node.input(1)), rowMajor(node.input(2))};
    step.outputs = {inAxisOrder(tileEpilogue_.output(), order)};
    step.scratchBytes = 3 * planes() * sizeof(float);
    tileEpilogue_.addTo(step, lowering);
  }

  void prepare(const KernelBindings& bindings) override {
    in_ = bindings.inputs[0].host<float>();
    scale_ = bindings.inputs[1].host<float>();
    bias_ = bindings.inputs[2].host<float>();
    out_ = bindings.outputs[0].host<float>();
    means_ = bindings.scratch.host<float>();
    factors_ = means_ + planes();
    shifts_ = factors_ + planes();
    tileEpilogue_.prepare(bindings.inputs);
  }

  void run() override {
    averageGroups(Fold::Sum, nullptr, means_);
    averageGroups(Fold::Squares, means_, factors_);
    for (int64_t plane = 0; plane < planes(); ++plane) {
      const int64_t index = plane % channels_ / channelsPerScale_;
      factors_[plane] = scale_[index] / std::sqrt(factors_[plane] + epsilon_);
      shifts_[plane] = bias_[index];
    }
    constexpr int64_t kFloatsInCache = 2048;
    const int64_t columns = channelsLast_ ? channels_ : shape_.back();
    // A slab is an image, or one of its planes. All of its rows have the same factors.
    const int64_t slabRows = channelsLast_ ? split_.length : split_.length / columns;
    const int64_t rows = planes() * split_.length / columns, batch = std::max<int64_t>(1, kFloatsInCache / columns);
    splitRange(context_, rows, 0.3 * static_cast<double>(rows * columns), [&](int64_t row, int64_t end, int) {
      while (row < end) {
        const int64_t count = std::min({batch, end - row, slabRows - row % slabRows});
        transform({out_ + row * columns, columns, row, count, 0, columns}, row / slabRows);
        row += count;
      }
    });
  }

 private:
  int64_t planes() const { return shape_[0] * channels_; }

  /// Gives each plane the mean of its group's terms.
  void averageGroups(Fold fold, const float* centers, float* out) const {
    split_.fold(context_, fold, in_, centers, out);
    for (float* group = out; group < out + planes(); group += groupSize_) {
      double sum = 0;
      for (int64_t i = 0; i < groupSize_; ++i) sum += group[i];
      std::fill_n(group, groupSize_, static_cast<float>(sum / static_cast<double>(groupSize_ * split_.length)));
    }
  }

  void transform(const Tile& tile, int64_t slab) const {
    float repeats[3][BlockOperand::kRepeats];
    const auto operand = [&](const float* values, int slot) -> BlockOperand {
      if (channelsLast_) return {values + slab * channels_, 0};
      std::ranges::fill(repeats[slot], values[slab]);
      return {repeats[slot], 0, 0};
    };
    ElementwiseBlock block{{}, tile.data, tile.pitch, tile.rows, tile.columns, -INFINITY, INFINITY};
    block.operands = {{{in_ + tile.row * tile.pitch, tile.pitch}, operand(means_, 0)}};
    blockFunction(context_.isa, Function::Sub)(block);
    block.operands = {{{tile.data, tile.pitch}, operand(factors_, 1), operand(shifts_, 2)}};
    blockFunction(context_.isa, Function::MulAdd)(block);
    tileEpilogue_.apply(tile);
  }

  CpuContext context_;
  Shape shape_;
  AxisSplit split_;
  bool channelsLast_;
  int64_t channels_, groupSize_, channelsPerScale_;
  float epsilon_;
  TileEpilogue tileEpilogue_;
  const float *in_ = nullptr, *scale_ = nullptr, *bias_ = nullptr;
  float *out_ = nullptr, *means_ = nullptr, *factors_ = nullptr, *shifts_ = nullptr;
};

std::string validateGroupNorm(const Node& node) {
  if (!std::ranges::all_of(node.inputs(), [](const Value* input) { return input && holdsFloats(*input); })) {
    return "its data is not float";
  }
  const Shape shape = shapeOf(node.input(0));
  if (shape.size() < 3) return "it has no spatial axis";
  const int64_t groups = groupsOf(node);
  if (groups <= 0 || shape[1] % groups != 0) return "its channels do not make whole groups";
  const Shape factors{read<NormParams>(node).scalesPerGroup ? groups : shape[1]};
  return shapeOf(node.input(1)) == factors && shapeOf(node.input(2)) == factors ? "" : "its factors do not fit";
}

Step lowerGroupNorm(const Node& node, const Lowering& lowering, const CpuContext& context) {
  const Layout layout = lowering.layoutOf(node.input(0));
  const bool channelsLast = layout.shape[1] > 1 && layout.strides[1] == 1;
  const size_t rank = layout.shape.size();
  Step step{.nodes = {&node}, .method = channelsLast ? "NHWC norm" : "NCHW norm"};
  step.kernel = std::make_unique<GroupNormKernel>(node, channelsLast ? channelsLastOrder(rank) : rowMajorOrder(rank),
                                                  lowering, context, step);
  return step;
}

}  // namespace

CpuOperator groupNormOperator() {
  return {{Op::InstanceNormalization, Op::GroupNormalization}, validateGroupNorm, lowerGroupNorm};
}

}  // namespace onnxfold::cpu
