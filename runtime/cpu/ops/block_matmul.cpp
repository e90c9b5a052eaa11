#include "core/base/checked.h"
#include "runtime/cpu/kernels/vector_kernels.h"
#include "runtime/cpu/ops/block_weights.h"
#include "runtime/cpu/ops/fused_output.h"
#include "runtime/cpu/ops/gemm.h"
#include "runtime/cpu/ops/operands.h"
#include "runtime/cpu/ops/operators.h"
#include "runtime/cpu/ops/packed_weights.h"
#include "runtime/cpu/ops/product_split.h"

namespace onnxfold::cpu {
namespace {

/// For more rows, each panel is decoded into the cache first.
constexpr int64_t kMaxDirectRows = 2;

class BlockMatMulKernel final : public Kernel {
 public:
  BlockMatMulKernel(BlockWeights weights, int64_t rows, FusedOutput output, const CpuContext& context)
      : weights_(std::move(weights)),
        output_(std::move(output)),
        context_(context),
        kernels_(blockKernels(context.isa)),
        rows_(rows),
        width_(gemmKernels(context.isa).tileColumns),
        split_(context, rows, weights_.depth, weights_.columns, ceilDiv(weights_.columns, width_)),
        workspace_(isDirect() ? rows * weights_.format.preparedSize() : 0,
                   isDirect() ? 0 : weights_.format.blocks * weights_.format.blockDepth * width_, context) {}

  size_t scratchBytes() const { return workspace_.bytes(); }

  void prepare(const KernelBindings& bindings) override {
    output_.prepare(bindings.inputs, bindings.outputs.data());
    workspace_.bind(bindings.scratch);
    a_ = bindings.inputs[0].host<float>();
    first_ = weights_.packed(bindings.weights, width_, context_);
  }

  void run() override {
    for (int64_t row = 0; isDirect() && row < rows_; ++row)
      kernels_.prepareRow(first_, a_ + row * weights_.depth, weights_.depth, prepared(row));
    runTasks(context_, split_.blocks(), split_.nanoseconds(), [&](int64_t index, int worker) {
      const ProductSplit::Block block = split_.block(index);
      const int64_t end = std::min(weights_.columns, block.panels.end * width_);
      for (int64_t slab = block.panels.begin * width_; slab < end; slab += GemmKernels::kMaxTileColumns) {
        const int64_t columns = std::min(GemmKernels::kMaxTileColumns, end - slab);
        for (int64_t column = slab; column < slab + columns; column += width_)
          multiplyPanel(block.rows, column, worker);
        output_.finish(block.rows.begin, block.rows.size(), slab, columns);
      }
    });
  }

 private:
  bool isDirect() const { return rows_ <= kMaxDirectRows; }
  float* prepared(int64_t row) const { return workspace_.shared() + row * first_.preparedSize(); }

  void multiplyPanel(IndexRange rows, int64_t column, int worker) const {
    BlockPanel panel = first_;
    panel.words += column * panel.blocks * panel.wordsPerColumn();
    const int64_t columns = std::min(width_, weights_.columns - column);
    if (isDirect()) {
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        kernels_.multiplyRow(panel, prepared(row), columns, output_.at(row, column));
        vectorKernels(context_.isa).applyEpilogue(output_.epilogue(row, column), columns, output_.at(row, column));
      }
      return;
    }
    kernels_.decode(panel, columns, workspace_.of(worker));
    PackedMatrix decoded(context_.isa, weights_.depth, columns);
    decoded.panelWidth = width_;
    decoded.data = workspace_.of(worker);
    multiply(a_ + rows.begin * weights_.depth, weights_.depth, rows.size(), decoded, output_.at(rows.begin, column),
             output_.pitch(), output_.epilogue(rows.begin, column));
  }

  BlockWeights weights_;
  FusedOutput output_;
  CpuContext context_;
  const BlockKernels& kernels_;
  int64_t rows_, width_;
  ProductSplit split_;
  Workspace workspace_;
  const float* a_ = nullptr;
  BlockPanel first_;
};

std::string validateBlockMatMul(const Node& node) {
  const std::optional<BlockWeights> weights = holdsFloats(node.input(0)) ? BlockWeights::of(node) : std::nullopt;
  if (!weights) return "it takes only floats, and constant blocks of 4 or 8 bits";
  if (node.input(0).rank() == 0 || shapeOf(node.input(0)).back() != weights->depth) return "its shapes do not fit";
  return !node.hasInput(5) || shapeOf(node.input(5)) == Shape{weights->columns} ? "" : "its bias is no row";
}

Step lowerBlockMatMul(const Node& node, const Lowering& lowering, const CpuContext& context) {
  BlockWeights weights = *BlockWeights::of(node);
  Step step{.nodes = {&node},
            .inputs = {rowMajor(node.input(0))},
            .method = cat("gemm, ", weights.format.bits, "-bit weights")};
  FusedOutput output(node.output(), rowMajorOrder(*node.output().rank()), {.bias = node.inputIf(5)}, lowering, context);
  output.addTo(step, lowering);
  step.outputs = {output.operand()};
  const int64_t rows = sizeOf(node.input(0)) / weights.depth;
  auto kernel = std::make_unique<BlockMatMulKernel>(std::move(weights), rows, std::move(output), context);
  step.scratchBytes = kernel->scratchBytes();
  step.kernel = std::move(kernel);
  return step;
}

}  // namespace

CpuOperator blockMatMulOperator() { return {{Op::MatMul, Op::MatMulNBits}, validateBlockMatMul, lowerBlockMatMul}; }

}  // namespace onnxfold::cpu
