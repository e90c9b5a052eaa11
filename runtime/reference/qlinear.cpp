#include <algorithm>

#include "core/ops/microsoft_params.h"
#include "runtime/reference/call.h"
#include "runtime/reference/moves.h"
#include "runtime/reference/numerics.h"
#include "runtime/reference/sliding.h"

/// The operators of ONNX Runtime's quantizer that mean: dequantize, compute in float, and quantize again.
namespace onnxfold::reference {
namespace {

/// The input at `index`, which its scale and zero point follow.
Tensor realInput(const Call& call, size_t index) {
  return dequantize(call.input(index), call.scalar(index + 1),
                    call.has(index + 2) ? call.scalar(index + 2) : zeroOf(ElementType::Int8));
}

/// With the scale at `index` and the zero point after it. Without one, the type is that of input `like`.
void giveQuantized(Call& call, const Tensor& result, size_t index, size_t like = 0) {
  const Tensor zero = call.has(index + 1) ? call.scalar(index + 1) : zeroOf(call.input(like).type());
  require(zero.type() == call.input(like).type(), "the result's zero point must have the input's type");
  call.give(quantize(castTo(result, ElementType::Float), call.scalar(index), zero));
}

void binary(Call& call) {
  giveQuantized(call, arithmetic(call.is(Op::QLinearAdd) ? Op::Add : Op::Mul, realInput(call, 0), realInput(call, 3)),
                6);
}

void activation(Call& call) {
  const ActivationParams function = call.is(Op::QLinearSigmoid)
                                        ? ActivationParams{Op::Sigmoid}
                                        : ActivationParams{Op::LeakyRelu, call.params<QLinearLeakyReluParams>().alpha};
  giveQuantized(call, activate(function, realInput(call, 0), ElementType::Float), 3);
}

void quantizedSoftmax(Call& call) { giveQuantized(call, softmax(realInput(call, 0), call.params<SoftmaxParams>()), 3); }

Tensor moveChannels(const Tensor& x, bool toEnd) {
  requireMinimumRank(x, 3);
  Ints perm = offsetsOf({x.rank()}).toInts();
  std::rotate(perm.begin() + 1, toEnd ? perm.begin() + 2 : perm.end() - 1, perm.end());
  return permute(x, perm);
}

/// Unlike AveragePool, it also counts as padding what ceil_mode lets hang over the end.
Tensor average(const Tensor& x, PoolParams params) {
  Window& window = params.window;
  if (params.countIncludePad && window.ceilMode) {
    const Sliding sliding = Sliding::over(subShape(x.shape(), 2), window);
    window = sliding.window;
    window.autoPad = AutoPad::NotSet;
    window.ceilMode = false;
    for (size_t axis = 0; axis < window.rank(); ++axis) {
      const int64_t lastTap =
          (sliding.positions[axis] - 1) * window.strides[axis] + (window.kernel[axis] - 1) * window.dilations[axis];
      window.padsEnd[axis] = lastTap + 1 - window.padsBegin[axis] - sliding.image[axis];
    }
  }
  return averagePool(x, params);
}

void pool(Call& call) {
  const auto params = call.params<PoolParams>();
  const Tensor x = realInput(call, 0);
  giveQuantized(
      call, params.channelsLast ? moveChannels(average(moveChannels(x, false), params), true) : average(x, params), 3);
}

void concat(Call& call) {
  std::vector<Tensor> parts;
  for (size_t i = 2; i < call.inputCount(); i += 3) parts.push_back(realInput(call, i));
  giveQuantized(call, concatenate(parts, call.params<AxisParams>().axis), 0, 2);
}

void where(Call& call) { giveQuantized(call, choose(call.input(0), realInput(call, 1), realInput(call, 4)), 7, 1); }

/// Bytes that hold `rows` rows of packed numbers, each padded to whole bytes, as [rows, count].
Tensor unpackRows(const Tensor& bytes, int64_t bits, int64_t rows, int64_t count) {
  if (bits != 2 && bits != 4 && bits != 8) unsupported("weights of ", bits, " bits are not supported");
  const ElementType type = bits == 2 ? ElementType::UInt2 : bits == 4 ? ElementType::UInt4 : ElementType::UInt8;
  const int64_t perRow = ceilDiv(count, 8 / bits);
  require(bytes.type() == ElementType::UInt8 && bytes.size() == checkedMul(rows, perRow), "the packed input ",
          bytes.shape(), " does not fit K and N");
  return narrow(Tensor::copyOf(type, {rows, perRow * (8 / bits)}, bytes.materialized().bytes()), 1, 0, count);
}

void matMulNBits(Call& call) {
  const auto params = call.params<BlockWeightParams>();
  const int64_t columns = params.columns, blocks = ceilDiv(params.depth, params.blockSize);
  const Tensor codes =
      narrow(unpackRows(call.input(1), params.bits, columns, checkedMul(blocks, params.blockSize)), 1, 0, params.depth);
  const auto toBlock = [&](int64_t k) { return k / params.blockSize; };
  const Tensor blockOf = call.has(4) ? narrow(call.inputOfRank(4, 1), 0, 0, params.depth)
                                     : mapElements<int64_t>(ElementType::Int64, toBlock, offsetsOf({params.depth}));
  const auto spread = [&](const Tensor& perBlock) {
    return gatherAlong(perBlock.reshaped({columns, blocks}), 1, blockOf);
  };
  Tensor zero = Tensor::scalar(ElementType::Float, 1 << (params.bits - 1));
  if (call.has(3))
    zero = spread(isFloating(call.input(3).type()) ? call.input(3)
                                                   : unpackRows(call.input(3), params.bits, columns, blocks));
  const Tensor weights = transposedIf(true, dequantize(codes, spread(call.input(2)), zero));
  call.give(affine(matrixProduct(call.input(0), weights), Tensor::scalar(ElementType::Float, 1), call.inputOr(5, 0),
                   call.input(0).type()));
}

/// Reads only the rows that are picked, since the table may hold a vocabulary.
void gatherBlockQuantized(Call& call) {
  const auto params = call.params<BlockGatherParams>();
  const Tensor &data = call.input(0), &scales = call.input(2);
  const int64_t last = data.rank() - 1, bits = bitWidth(data.type()) / params.perByte;
  require(isInteger(data.type()) && bitWidth(data.type()) <= 8, "its data must have 4 or 8 bits, not ",
          typeName(data.type()));
  require(params.perByte == 1 || (params.blockAxis == last && params.gatherAxis != last),
          "packed bytes need blocks on the last axis");
  const Shape shape = withDim(data.shape(), last, checkedMul(data.dim(last), params.perByte));
  const Shape blocks = withDim(shape, params.blockAxis, ceilDiv(shape[params.blockAxis], params.blockSize));
  call.inputOfShape(2, blocks);
  const Shape zeroShape = withDim(blocks, last, ceilDiv(blocks[last], params.perByte));
  if (call.has(3)) requireSameType(call.inputOfShape(3, zeroShape), data);
  const auto levelAt = [&](const Tensor& table, int64_t row, int64_t column) {
    const int64_t stored = table.intAt(row * table.dim(last) + column / params.perByte);
    return params.perByte == 1 ? stored : stored >> (column % params.perByte * bits) & ((1 << bits) - 1);
  };
  const int64_t middle = data.type() == ElementType::UInt8 ? 1 << (bits - 1) : 0;
  const int64_t inner = elementCount(subShape(shape, params.gatherAxis + 1, last + 1)), size = shape[params.gatherAxis];
  const int64_t run = elementCount(subShape(shape, params.blockAxis + 1, last + 1)), length = shape[params.blockAxis];
  const Integers indices = checkedIndices(call.input(1), size);
  Shape resultShape = subShape(shape, 0, params.gatherAxis);
  resultShape.insert(resultShape.end(), call.input(1).shape().begin(), call.input(1).shape().end());
  resultShape.insert(resultShape.end(), shape.begin() + params.gatherAxis + 1, shape.end());
  const Reals result = Reals::filled(resultShape);
  for (int64_t i = 0; i < result.size(); ++i) {
    const int64_t at = (i / inner / indices.size() * size + indices[i / inner % indices.size()]) * inner + i % inner;
    const int64_t block =
        (at / run / length * blocks[params.blockAxis] + at / run % length / params.blockSize) * run + at % run;
    const int64_t zero = call.has(3) ? levelAt(call.input(3), block / blocks[last], block % blocks[last]) : middle;
    result[i] = static_cast<double>(levelAt(data, at / shape[last], at % shape[last]) - zero) * scales.doubleAt(block);
  }
  call.give(result.to(scales.type()));
}

}  // namespace

void addQLinearKernels(KernelTable& table) {
  table.add({Op::QLinearAdd, Op::QLinearMul}, binary);
  table.add({Op::QLinearLeakyRelu, Op::QLinearSigmoid}, activation);
  table.add({Op::QLinearSoftmax}, quantizedSoftmax);
  table.add({Op::QLinearAveragePool, Op::QLinearGlobalAveragePool}, pool);
  table.add({Op::QLinearConcat}, concat);
  table.add({Op::QLinearWhere}, where);
  table.add({Op::GatherBlockQuantized}, gatherBlockQuantized);
  table.add({Op::MatMulNBits}, matMulNBits);
}

}  // namespace onnxfold::reference
