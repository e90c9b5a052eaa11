#include <bit>

#include "core/base/checked.h"
#include "core/ops/nn_params.h"
#include "runtime/backend/rebindable_kernel.h"
#include "runtime/cpu/kernels/image_kernels.h"
#include "runtime/cpu/kernels/vector_kernels.h"
#include "runtime/cpu/ops/fused_output.h"
#include "runtime/cpu/ops/gemm.h"
#include "runtime/cpu/ops/narrow_weights.h"
#include "runtime/cpu/ops/operators.h"
#include "runtime/cpu/ops/packed_weights.h"
#include "runtime/cpu/ops/product_split.h"

namespace onnxfold::cpu {
namespace {

/// A batch of matrices, as strides into one operand.
struct Matrices {
  /// `layout` is the operand's, and `batch` the shape that its leading axes are broadcast to.
  static Matrices of(Layout layout, bool transposed, const Shape& batch) {
    if (layout.shape.size() == 1) {
      layout = {layout.type, {1, layout.shape[0]}, {0, layout.strides[0]}};
    } else if (transposed) {
      std::swap(layout.shape.back(), layout.shape.end()[-2]);
      std::swap(layout.strides.back(), layout.strides.end()[-2]);
    }
    Shape shape = batch;
    shape.insert(shape.end(), layout.shape.end() - 2, layout.shape.end());
    return {layout.broadcastTo(shape)};
  }

  int64_t rows() const { return layout.shape.end()[-2]; }
  int64_t columns() const { return layout.shape.back(); }
  int64_t rowStride() const { return layout.strides.end()[-2]; }
  int64_t columnStride() const { return columns() == 1 ? 1 : layout.strides.back(); }
  int64_t count() const { return layout.size() / rows() / columns(); }

  int64_t offsetOf(int64_t index) const {
    int64_t offset = 0;
    for (size_t axis = layout.shape.size() - 2; axis-- > 0;) {
      offset += index % layout.shape[axis] * layout.strides[axis];
      index /= layout.shape[axis];
    }
    return offset;
  }

  Layout layout;
};

struct Product {
  /// A factor would round them again.
  bool keepsHalves() const { return weights && weights.type() == ElementType::Float16 && alpha == 1; }
  /// Packing a computed B would take longer than the product, as it would in a step of decoding.
  bool isThin() const {
    return !weights && !term && a.rows() <= ThinProduct::kMaxRows && a.columnStride() == 1 &&
           (b.rowStride() == 1 || b.columnStride() == 1);
  }

  Matrices a, b;
  float alpha = 1;
  /// B, if it is one constant matrix.
  Tensor weights;
  /// Gemm's C, where it is no bias: input `termInput` with these strides, times beta.
  std::optional<Layout> term;
  size_t termInput = 0;
  float beta = 1;
};

/// Input 0 is A, and input 1 is B unless that is packed once.
class MatMulKernel final : public RebindableKernel {
 public:
  MatMulKernel(Product product, FusedOutput output, const CpuContext& context)
      : product_(std::move(product)),
        output_(std::move(output)),
        context_(context),
        matrix_(context.isa, product_.b.rows(), product_.b.columns()),
        count_(product_.a.count()),
        split_(context, product_.a.rows(), matrix_.depth, matrix_.columns, matrix_.panels(), count_),
        // With enough matrices, each task packs its own, which then stays in its cache.
        packsPerTask_(!product_.weights && count_ >= context.pool.threads()),
        gatheredPitch_(product_.a.columnStride() == 1 ? 0 : roundUp(matrix_.depth, matrix_.kernels->lanes)) {
    if (product_.isThin()) return;
    const int64_t gathered = gatheredPitch_ * split_.blockRows();
    workspace_ = Workspace(product_.weights || packsPerTask_ ? 0 : matrix_.size(),
                           gathered + (packsPerTask_ ? matrix_.size() : 0), context);
  }

  size_t scratchBytes() const { return workspace_.bytes(); }

  void prepare(const KernelBindings& bindings) override {
    output_.prepare(bindings.inputs, bindings.outputs.data());
    workspace_.bind(bindings.scratch);
    a_ = bindings.inputs[0].host<float>();
    if (product_.term) term_ = bindings.inputs[product_.termInput].host<float>();
    if (!product_.weights) {
      b_ = bindings.inputs[1].host<float>();
      return;
    }
    const std::string format = cat("cpu matrix ", product_.b.columnStride(), ' ', matrix_.depth, " times ",
                                   std::bit_cast<uint32_t>(product_.alpha));
    if (product_.keepsHalves()) {
      packed_ = packedHalves(bindings.weights, product_.weights, format, matrix_.size(),
                             [this](uint16_t* out) { packHalves(out); });
      return;
    }
    const WeightPacker pack = [this](const float* source, float* out) { packInParallel(source, out); };
    const WeightMatrix weights{product_.weights, product_.b.rowStride(), product_.b.columnStride(), matrix_};
    packed_ = product_.alpha == 1 ? narrowestWeights(bindings.weights, weights, format, pack, context_)
                                  : packedWeights(bindings.weights, product_.weights, format, matrix_.size(), pack);
  }

  void run() override {
    const int64_t blocks = split_.blocks();
    if (packed_) {
      runTasks(context_, count_ * blocks, split_.nanoseconds(),
               [&](int64_t index, int worker) { multiplyBlock(index / blocks, index % blocks, packed_, worker); });
    } else if (product_.isThin()) {
      runTasks(context_, count_ * blocks, split_.nanoseconds(),
               [&](int64_t index, int) { multiplyThin(index / blocks, index % blocks); });
    } else if (packsPerTask_) {
      runWholeMatrices();
    } else {
      for (int64_t matrix = 0; matrix < count_; ++matrix) {
        packInParallel(b_ + product_.b.offsetOf(matrix), workspace_.shared());
        runTasks(context_, blocks, split_.nanoseconds() / count_,
                 [&](int64_t block, int worker) { multiplyBlock(matrix, block, workspace_.shared(), worker); });
      }
    }
  }

 private:
  void runWholeMatrices() {
    // Each matrix is shared among the threads if they would else get unequal numbers of them.
    const int64_t threads = context_.pool.threads();
    const int64_t parts = count_ % threads != 0 && count_ < 4 * threads ? std::min(threads, split_.blocks()) : 1;
    runTasks(context_, count_ * parts, split_.nanoseconds(), [&](int64_t index, int worker) {
      float* packed = workspace_.of(worker) + gatheredPitch_ * split_.blockRows();
      const float* source = b_ + product_.b.offsetOf(index / parts);
      for (int64_t panel = 0; panel < matrix_.panels(); ++panel) packPanel(source, panel, packed);
      const IndexRange blocks = partOf(split_.blocks(), parts, index % parts);
      for (int64_t block = blocks.begin; block < blocks.end; ++block)
        multiplyBlock(index / parts, block, packed, worker);
    });
  }

  void packInParallel(const float* source, float* out) const {
    runTasks(context_, matrix_.panels(), static_cast<double>(matrix_.size()) / 2,
             [&](int64_t panel, int) { packPanel(source, panel, out); });
  }

  /// Without a detour through float, which for a language model's largest matrix would take gigabytes.
  void packHalves(uint16_t* out) const {
    const Tensor stored = product_.weights.materialized();
    const std::byte* source = stored.bytes().data();
    runTasks(context_, matrix_.panels(), static_cast<double>(matrix_.size()) / 2, [&](int64_t panel, int) {
      matrix_.packHalfPanel(source, product_.b.rowStride(), product_.b.columnStride(), panel, out);
    });
  }

  void packPanel(const float* source, int64_t panel, float* out) const {
    const int64_t column = panel * matrix_.panelWidth;
    PackedMatrix part = matrix_.slice(panel, 1);
    out += column * part.depth;
    part.pack({source + column * product_.b.columnStride(), product_.b.rowStride(), product_.b.columnStride()}, out);
    if (product_.alpha == 1) return;
    const float* lines[] = {out};
    imageKernels(context_.isa).blend(lines, &product_.alpha, 1, part.size(), out);
  }

  /// A's rows in place, or, if it is transposed, copied to the worker's scratch.
  GemmRows rowsOf(int64_t matrix, IndexRange rows, int worker) const {
    const Matrices& a = product_.a;
    const float* first = a_ + a.offsetOf(matrix) + rows.begin * a.rowStride();
    if (gatheredPitch_ == 0)
      return {.data = first, .stride = a.rowStride(), .depth = matrix_.depth, .isVector = a.rows() == 1};
    float* gathered = workspace_.of(worker);
    matrix_.kernels->packPanel(first, a.rowStride(), a.columnStride(), rows.size(), matrix_.depth, gathered,
                               gatheredPitch_);
    return {.data = gathered, .stride = gatheredPitch_, .depth = matrix_.depth};
  }

  void multiplyBlock(int64_t matrix, int64_t index, WeightPointer packed, int worker) const {
    const ProductSplit::Block block = split_.block(index);
    const GemmRows a = rowsOf(matrix, block.rows, worker);
    const int64_t row = matrix * product_.a.rows() + block.rows.begin, rows = block.rows.size();
    PackedMatrix b = matrix_;
    b.data = packed;
    for (int64_t panel = block.panels.begin; panel < block.panels.end; panel += b.slabPanels()) {
      const PackedMatrix part = b.slice(panel, std::min(b.slabPanels(), block.panels.end - panel));
      const int64_t column = panel * b.panelWidth;
      Epilogue epilogue = output_.epilogue(row, column);
      if (term_) {
        writeTerm(block.rows, {column, column + part.columns});
        epilogue.residual = output_.at(row, column);
        epilogue.residualStride = output_.pitch();
      }
      multiply(a, rows, part, output_.at(row, column), output_.pitch(), epilogue);
      output_.finish(row, rows, column, part.columns);
    }
  }

  void multiplyThin(int64_t matrix, int64_t index) const {
    const VectorKernels& kernels = vectorKernels(context_.isa);
    const auto [rows, panels] = split_.block(index);
    const Matrices &a = product_.a, &b = product_.b;
    const int64_t row = matrix * a.rows() + rows.begin, end = std::min(b.columns(), panels.end * matrix_.panelWidth);
    for (int64_t column = panels.begin * matrix_.panelWidth; column < end; column += GemmKernels::kMaxTileColumns) {
      const int64_t columns = std::min(GemmKernels::kMaxTileColumns, end - column);
      kernels.multiplyThin({a_ + a.offsetOf(matrix) + rows.begin * a.rowStride(),
                            b_ + b.offsetOf(matrix) + column * b.columnStride(), output_.at(row, column), rows.size(),
                            b.rows(), columns, a.rowStride(), b.rowStride(), b.columnStride(), output_.pitch(),
                            product_.alpha});
      for (int64_t each = row; each < row + rows.size(); ++each)
        kernels.applyEpilogue(output_.epilogue(each, column), columns, output_.at(each, column));
      output_.finish(row, rows.size(), column, columns);
    }
  }

  void writeTerm(IndexRange rows, IndexRange columns) const {
    const Ints& strides = product_.term->strides;
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      for (int64_t column = columns.begin; column < columns.end; ++column) {
        *output_.at(row, column) = product_.beta * term_[row * strides[0] + column * strides[1]];
      }
    }
  }

  Product product_;
  FusedOutput output_;
  CpuContext context_;
  PackedMatrix matrix_;
  int64_t count_;
  ProductSplit split_;
  bool packsPerTask_;
  /// 0 if A is read in place.
  int64_t gatheredPitch_;
  Workspace workspace_;
  const float *a_ = nullptr, *b_ = nullptr, *term_ = nullptr;
  WeightPointer packed_;
};

std::string validateMatMul(const Node& node) {
  if (!holdsFloats(node.input(0))) return "it takes only float and float16";
  if (shapeOf(node.input(1)).size() < 2 && (!node.is(Op::MatMul) || shapeOf(node.input(0)).size() < 2))
    return "its operands are vectors";
  if (node.is(Op::Gemm) && node.input(0).rank() != 2) return "its left operand is no matrix";
  return tryRead<GemmParams>(node) ? "" : "its parameters are not known";
}

/// Whether Gemm's C can go into the epilogue as it is.
bool isBias(const Value& term, int64_t columns, float beta) {
  const Shape shape = shapeOf(term);
  const int64_t size = elementCount(shape);
  const bool isRow = size == columns && !shape.empty() && shape.back() == columns;
  return term.constant() ? isRow || size == 1 : isRow && beta == 1;
}

/// With one B for the whole batch, all rows of A are one matrix where their strides allow. Short matrices are worth a
/// copy to make it so.
void mergeBatch(Product& product, Operand& input, bool transposed) {
  Matrices& a = product.a;
  const Shape merged{a.count() * a.rows(), a.columns()};
  std::optional<Layout> rows = a.layout.reshaped(merged);
  constexpr int64_t kShortMatrix = 48;
  if (!rows && !transposed && a.rows() < kShortMatrix) {
    input.layout = Layout::dense(ElementType::Float, input.layout.shape);
    rows = Layout::dense(ElementType::Float, merged);
  }
  if (rows) a.layout = *rows;
}

Step lowerMatMul(const Node& node, const Lowering& lowering, const CpuContext& context) {
  auto params = read<GemmParams>(node);
  // A matrix times a vector is that vector times the transposed matrix.
  const bool swaps = node.input(1).rank() == 1;
  params.transB = params.transB || swaps;
  const Value &a = node.input(swaps ? 1 : 0), &b = node.input(swaps ? 0 : 1);
  const Shape result = shapeOf(node.output()), bShape = shapeOf(b);
  const Shape batch(result.begin(), result.end() - (a.rank() == 1 ? 1 : 2));
  const bool sharesB = elementCount(std::span(bShape).first(bShape.size() - 2)) == 1;
  Step step{.nodes = {&node}, .inputs = {stridedOperand(a, lowering)}};
  Product product{
      .a = Matrices::of(step.inputs[0].layout, params.transA, batch), .alpha = params.alpha, .beta = params.beta};
  if (sharesB) mergeBatch(product, step.inputs[0], params.transA);
  if (sharesB && b.constant()) {
    product.weights = *b.constant();
  } else {
    step.inputs.push_back(stridedOperand(b, lowering));
  }
  product.b = Matrices::of(product.weights ? Layout::dense(ElementType::Float, bShape) : step.inputs[1].layout,
                           params.transB, batch);
  require(product.a.columns() == product.b.rows(), "the operands' inner sizes differ");

  OwnTerms own{.biasScale = params.beta, .activation = params.activation};
  if (const Value* term = params.beta == 0 ? nullptr : node.inputIf(2)) {
    if (isBias(*term, result.back(), params.beta)) {
      own.bias = term;
    } else {
      own.accumulates = true;
      product.termInput = step.inputs.size();
      step.inputs.push_back(stridedOperand(*term, lowering));
      product.term = step.inputs.back().layout.broadcastTo(result);
    }
  }
  FusedOutput output(node.output(), rowMajorOrder(result.size()), own, lowering, context);
  output.addTo(step, lowering);
  step.outputs = {output.operand()};
  step.method = product.isThin() ? "thin gemm" : product.a.count() > 1 ? "batched gemm" : "gemm";
  if (product.keepsHalves()) step.method += kHalfWeightsNote;
  auto kernel = std::make_unique<MatMulKernel>(std::move(product), std::move(output), context);
  step.scratchBytes = kernel->scratchBytes();
  step.kernel = std::move(kernel);
  return step;
}

}  // namespace

CpuOperator matMulOperator() {
  return {{Op::Gemm, Op::FusedGemm, Op::MatMul, Op::FusedMatMul}, validateMatMul, lowerMatMul};
}

}  // namespace onnxfold::cpu
