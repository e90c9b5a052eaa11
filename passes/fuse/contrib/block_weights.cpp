#include <bit>

#include "core/base/checked.h"
#include "core/tensor/transform.h"
#include "passes/fuse/fuse.h"

namespace onnxfold::fuse {
namespace {

/// What makes 4-bit numbers of this type unsigned.
int64_t offsetOf(ElementType type) { return type == ElementType::Int4 ? 8 : 0; }

/// Each column of a 4-bit matrix as `bytes` bytes of unsigned numbers, the first one in the low half.
Tensor packColumns(const Tensor& matrix, int64_t bytes) {
  const int64_t rows = matrix.dim(0), columns = matrix.dim(1), offset = offsetOf(matrix.type());
  const std::vector<double> levels = matrix.toDoubles();
  std::vector<uint8_t> packed(columns * bytes);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      const int64_t level = static_cast<int64_t>(levels[row * columns + column]) + offset;
      packed[column * bytes + row / 2] |= static_cast<uint8_t>(level << (row % 2 * 4));
    }
  }
  return Tensor::of(Shape{columns, bytes}, packed);
}

Outcome fuseBlockWeights(const Node& product, Patch& patch) {
  const Node* dequantize = soleProducer(product.input(1), Op::DequantizeLinear);
  const std::optional<Quantization> blocked = dequantize != nullptr ? Quantization::of(*dequantize) : std::nullopt;
  if (!blocked || !mayRewriteConstant(dequantize->input(0)) || product.output().type() != ElementType::Float)
    return noMatch();
  const Tensor &weight = *dequantize->constantInput(0), &scales = blocked->scales, &given = blocked->zeroPoints;
  const ElementType type = weight.type();
  if ((type != ElementType::Int4 && type != ElementType::UInt4) || scales.type() != ElementType::Float)
    return noMatch();
  if (product.input(0).rank() < 2 || weight.rank() != 2 || weight.size() == 0) return noMatch();

  const int64_t block = blocked->params.blockSize, depth = weight.dim(0), columns = weight.dim(1);
  if (blocked->params.axis != 0 || block < 16 || block > 256 || !std::has_single_bit(static_cast<uint64_t>(block))) {
    return miss(product, "MatMulNBits needs blocks of 16, 32, 64, 128 or 256 rows");
  }
  const int64_t blocks = ceilDiv(depth, block);
  if (scales.shape() != Shape{blocks, columns} || (given && given.shape() != scales.shape())) return noMatch();

  const Tensor packed = packColumns(weight, blocks * block / 2).reshaped({columns, blocks, block / 2});
  NodeDraft draft = patch.draft(
      Op::MatMulNBits, {&product.input(0), &patch.constant(packed), &patch.constant(transposed(scales, {1, 0}))});
  // Without zero points the operator takes 8, which is the 0 of a signed weight.
  if (given || type == ElementType::UInt4) {
    const Tensor zeros = given ? given : Tensor::filled(type, scales.shape(), 0);
    draft.inputs.push_back(&patch.constant(packColumns(zeros, (blocks + 1) / 2)));
  }
  draft.attributes.setInt("K", depth).setInt("N", columns).setInt("bits", 4).setInt("block_size", block);
  return patch.replace(product, patch.addNode(std::move(draft)));
}

}  // namespace

Pass ortBlockWeightsPass() {
  return {.name = "ort-block-weights",
          .description = "Writes MatMulNBits for 4-bit weights. It computes in float; ONNX Runtime's own may use int8.",
          .phase = Phase::Target,
          .needs = Form::ContribOps,
          .byDefault = false,
          .changesRounding = true,
          .rules = {{"block-weights", {Op::MatMul}, fuseBlockWeights}}};
}

}  // namespace onnxfold::fuse
