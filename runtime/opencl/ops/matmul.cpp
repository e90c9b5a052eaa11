#include <algorithm>

#include "runtime/opencl/ops/attention.h"
#include "runtime/opencl/ops/operators.h"
#include "runtime/opencl/ops/product.h"

namespace onnxfold::opencl {
namespace {

constexpr size_t kBatchAxes = 3;
/// From this many uses of each element on, an operand that lies transposed is worth a copy.
constexpr int64_t kMinReuseToReorder = 256;

GemmParams paramsOf(const Node& node) {
  const bool hasNone = node.is(Op::MatMulInteger) || node.is(Op::QLinearMatMul);
  return hasNone ? GemmParams{} : read<GemmParams>(node);
}

/// The axes of an operand's rows and columns. A vector has only the one that is summed over.
struct MatrixAxes {
  Ints batch, rows, columns;
};

MatrixAxes axesOf(const Value& operand, bool transposed, bool isLeft) {
  const auto rank = static_cast<int64_t>(shapeOf(operand).size());
  if (rank == 1) return isLeft ? MatrixAxes{.columns = {0}} : MatrixAxes{.rows = {0}};
  return {axesFrom(0, rank - 2), {transposed ? rank - 1 : rank - 2}, {transposed ? rank - 2 : rank - 1}};
}

MatrixAxes resultAxes(const Product& product) {
  auto end = static_cast<int64_t>(shapeOf(*product.result).size());
  MatrixAxes axes;
  if (shapeOf(*product.b).size() > 1) axes.columns = {--end};
  if (shapeOf(*product.a).size() > 1) axes.rows = {--end};
  axes.batch = axesFrom(0, end);
  return axes;
}

int64_t sizeOf(const Value& value, const Ints& axes) {
  int64_t size = 1;
  for (const int64_t axis : axes) size *= shapeOf(value)[axis];
  return size;
}

/// The result's batch axes as the kernel's: those of size 1 join a neighbour. There may be too many.
AxisGroups batchGroups(const Product& product) {
  AxisGroups groups(1);
  for (const int64_t axis : resultAxes(product).batch) {
    if (sizeOf(*product.result, {axis}) > 1 && sizeOf(*product.result, groups.back()) > 1) groups.emplace_back();
    groups.back().push_back(axis);
  }
  if (groups.size() < kBatchAxes) groups.insert(groups.begin(), kBatchAxes - groups.size(), {});
  return groups;
}

/// Whether all batches share B, so that they are only more rows of one product.
bool sharesB(const Product& product, const GemmParams& params) {
  return !params.transA && sizeOf(*product.b, axesOf(*product.b, params.transB, false).batch) == 1;
}

Slot readMatrix(StepBuilder& step, const Value& value, const AxisGroups& groups, int64_t reuse) {
  return reuse >= kMinReuseToReorder ? step.readContiguous(value, groups) : step.readFolded(value, groups);
}

/// [the kernel's batch axes, rows, columns].
Slot readBatched(StepBuilder& step, const Product& product, const Value& value, const MatrixAxes& axes, int64_t reuse) {
  AxisGroups own;
  for (const int64_t axis : axes.batch) own.push_back({axis});
  own.insert(own.end(), {axes.rows, axes.columns});
  const Slot matrices = readMatrix(step, value, own, reuse);

  Shape shape = shapeOf(*product.result);
  shape.resize(resultAxes(product).batch.size());
  const auto rank = static_cast<int64_t>(shape.size());
  shape.insert(shape.end(), matrices.shape().end() - 2, matrices.shape().end());
  AxisGroups groups = batchGroups(product);
  groups.insert(groups.end(), {{rank}, {rank + 1}});
  return matrices.broadcastTo(shape).folded(groups);
}

/// The NHWC image that a fully connected layer's input flattens, if there is one. The layer reads it as it
/// lies, with its weights reordered to match.
const Value* flattenedImage(const StepBuilder& step, const Product& product, const GemmParams& params) {
  const Node* flatten = product.a->producer();
  if (flatten == nullptr || !(flatten->is(Op::Flatten) || flatten->is(Op::Reshape))) return nullptr;
  const Value& image = flatten->input(0);
  const Shape shape = shapeOf(image), matrix = shapeOf(*product.a);
  const bool fits = !params.transA && shape.size() == 4 && matrix.size() == 2 && matrix[0] == shape[0] &&
                    shape[2] * shape[3] > 1 && product.b->constant() != nullptr && shapeOf(*product.b).size() == 2;
  if (!fits || !step.lowering().isAvailable(image)) return nullptr;
  const Layout layout = step.layoutOf(image);
  return layout.matches(Layout::channelsLast(layout.type, shape)) ? &image : nullptr;
}

void readFlattened(StepBuilder& step, const Value& image, const Tensor& weights, bool transB, Gemm& gemm) {
  const Shape shape = shapeOf(image);
  const int64_t channels = shape[1], pixels = shape[2] * shape[3], columns = weights.dim(transB ? 0 : 1);
  gemm.a = step.readOrdered(image, {0, 2, 3, 1}).folded({{}, {}, {}, {0}, {2, 3, 1}});
  const AxisGroups axes = transB ? AxisGroups{{}, {}, {}, {2, 1}, {0}} : AxisGroups{{}, {}, {}, {1, 0}, {2}};
  const Shape unfolded = transB ? Shape{columns, channels, pixels} : Shape{channels, pixels, columns};
  gemm.b = constantSlot(weights.reshaped(unfolded), flattened(axes)).folded(axes);
}

/// Where all batches share B, the rows are taken in the order in which they lie.
Ints sharedRows(const StepBuilder& step, const Product& product, const MatrixAxes& a) {
  const Ints rows = flattened({a.batch, a.rows});
  return product.b->rank() <= product.a->rank() ? inMemoryOrder(step.layoutOf(*product.a), rows) : rows;
}

/// The kernel's axes over the result.
AxisGroups resultGroups(const Product& product, const GemmParams& params, const Ints& rowsOfA) {
  const MatrixAxes axes = resultAxes(product);
  const Ints rows = flattened({axes.batch, axes.rows});
  if (sharesB(product, params)) return {{}, {}, {}, rows.size() == rowsOfA.size() ? rowsOfA : rows, axes.columns};
  AxisGroups groups = batchGroups(product);
  groups.insert(groups.end(), {axes.rows, axes.columns});
  return groups;
}

}  // namespace

std::string refuseMatMul(const Node& node) {
  const Product product(node);
  if (node.is(Op::FusedMatMul) && !tryRead<GemmParams>(node)) return "it transposes its batch axes";
  if (node.is(Op::Gemm) && node.input(0).rank() != 2) return "its left operand is no matrix";
  const GemmParams params = paramsOf(node);
  if (!hasInstruction(params.activation.op)) return "no OpenCL kernel has its activation";
  if (!sharesB(product, params) && batchGroups(product).size() > kBatchAxes) return "it has more than three batch axes";
  return product.refuse(sizeOf(*product.result, resultAxes(product).columns));
}

Step lowerMatMul(const Node& node, StepBuilder step) {
  if (std::optional<Step> attention = lowerAttentionPattern(node, step)) return *std::move(attention);
  const Product product(node);
  const GemmParams params = paramsOf(node);
  const MatrixAxes a = axesOf(*product.a, params.transA, true), b = axesOf(*product.b, params.transB, false);
  const Ints rowsOfA = sharedRows(step, product, a);
  const AxisGroups groups = resultGroups(product, params, rowsOfA);
  const int64_t rows = sizeOf(*product.result, groups[3]), columns = sizeOf(*product.result, groups[4]);

  Gemm gemm;
  if (const Value* image = flattenedImage(step, product, params)) {
    readFlattened(step, *image, *product.b->constant(), params.transB, gemm);
  } else if (sharesB(product, params)) {
    gemm.a = readMatrix(step, *product.a, {{}, {}, {}, rowsOfA, a.columns}, columns);
    gemm.b = readMatrix(step, *product.b, {{}, {}, b.batch, b.rows, b.columns}, rows);
  } else {
    gemm.a = readBatched(step, product, *product.a, a, columns);
    gemm.b = readBatched(step, product, *product.b, b, rows);
  }
  gemm.zeroPoints = product.readZeroPoints(step, 1, columns);
  EpilogueBuilder builder(step, shapeOf(*product.result), groups, product.emptyEpilogue());
  gemm.epilogue =
      product.finishEpilogue(builder, params, {columns}, product.bias != nullptr ? shapeOf(*product.bias) : Shape{});
  return step.context().tuner.choose(gemm.problem(), gemmCandidates(step, gemm));
}

}  // namespace onnxfold::opencl
