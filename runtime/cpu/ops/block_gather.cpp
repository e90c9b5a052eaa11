// GatherBlockQuantized: rows of a table whose numbers have 2, 4 or 8 bits, and a scale for each block of a row.

#include "core/base/checked.h"
#include "core/ops/microsoft_params.h"
#include "runtime/cpu/ops/loop_nest.h"
#include "runtime/cpu/ops/operands.h"
#include "runtime/cpu/ops/operators.h"

namespace onnxfold::cpu {
namespace {

struct BlockTable {
  /// Nothing if the node has another form, or if its shapes do not fit.
  static std::optional<BlockTable> of(const Node& node);

  int64_t rows = 0, columns = 0, blockSize = 0, blocks = 0;
  /// Zero points from one row to the next.
  int64_t zeroPitch = 0;
  int bits = 0;
  /// Flipping this bit makes a number unsigned. Without zero points, `middle` is that of all blocks.
  int signBit = 0, middle = 0;
};

std::optional<BlockTable> BlockTable::of(const Node& node) {
  const auto params = read<BlockGatherParams>(node);
  const ElementType type = node.input(0).type(), indexType = node.input(1).type();
  const Shape data = shapeOf(node.input(0));
  if (data.size() != 2 || params.gatherAxis != 0 || params.blockAxis != 1) return std::nullopt;
  if (!isInteger(type) || bitWidth(type) > 8 || !holdsFloats(node.input(2))) return std::nullopt;
  if (indexType != ElementType::Int64 && indexType != ElementType::Int32) return std::nullopt;
  BlockTable table{data[0], checkedMul(data[1], params.perByte), params.blockSize};
  table.blocks = ceilDiv(table.columns, table.blockSize);
  table.zeroPitch = roundUp(table.blocks, params.perByte);
  table.bits = static_cast<int>(bitWidth(type) / params.perByte);
  table.signBit = lowestValue(type) < 0 ? 1 << (table.bits - 1) : 0;
  table.middle = type == ElementType::UInt8 ? 1 << (table.bits - 1) : table.signBit;
  const bool zerosFit =
      !node.hasInput(3) ||
      (node.input(3).type() == type && shapeOf(node.input(3)) == Shape{data[0], table.zeroPitch / params.perByte});
  return zerosFit && shapeOf(node.input(2)) == Shape{data[0], table.blocks} ? std::optional(table) : std::nullopt;
}

template <int kBits>
int numberAt(const uint8_t* bytes, uint64_t index) {
  return bytes[index / (8 / kBits)] >> (index % (8 / kBits) * kBits) & ((1 << kBits) - 1);
}

/// Inputs are the table, the indices, the scales as floats, and any zero points.
template <int kBits>
class BlockGatherKernel final : public Kernel {
 public:
  BlockGatherKernel(const BlockTable& table, const CpuContext& context) : table_(table), context_(context) {}

  void prepare(const KernelBindings& bindings) override {
    data_ = bindings.inputs[0].host<uint8_t>();
    indices_ = bindings.inputs[1];
    scales_ = bindings.inputs[2].host<float>();
    if (bindings.inputs.size() > 3) zeros_ = bindings.inputs[3].host<uint8_t>();
    out_ = bindings.outputs[0].host<float>();
  }

  void run() override {
    const int64_t count = indices_.layout.size();
    // On this thread, since a bad index throws.
    for (int64_t i = 0; i < count; ++i) {
      if (indexAt(i) < -table_.rows || indexAt(i) >= table_.rows)
        badInput("the index ", indexAt(i), " is outside an axis of size ", table_.rows);
    }
    splitRange(context_, count, 0.2 * static_cast<double>(count * table_.columns),
               [&](int64_t first, int64_t end, int) {
                 for (int64_t i = first; i < end; ++i)
                   decodeRow(indexAt(i) + (indexAt(i) < 0 ? table_.rows : 0), out_ + i * table_.columns);
               });
  }

 private:
  static constexpr int kPerByte = 8 / kBits, kStripBytes = 16, kStrip = kStripBytes * kPerByte;

  int64_t indexAt(int64_t i) const {
    return indices_.layout.type == ElementType::Int64 ? indices_.host<int64_t>()[i] : indices_.host<int32_t>()[i];
  }

  /// Its loops have a fixed length, so that the compiler vectorizes them.
  static void decodeStrip(const uint8_t* __restrict bytes, int signBit, int zero, float scale, float* __restrict out) {
    uint8_t numbers[kStrip];
    for (int i = 0; i < kStripBytes; ++i) {
#pragma GCC unroll 4
      for (int part = 0; part < kPerByte; ++part)
        numbers[i * kPerByte + part] = (bytes[i] >> (part * kBits) & ((1 << kBits) - 1)) ^ signBit;
    }
    for (int i = 0; i < kStrip; ++i) out[i] = static_cast<float>(numbers[i] - zero) * scale;
  }

  void decodeRow(int64_t row, float* out) const {
    const int signBit = table_.signBit;
    for (int64_t block = 0, at = row * table_.columns; block < table_.blocks; ++block) {
      const int zero = zeros_ ? numberAt<kBits>(zeros_, row * table_.zeroPitch + block) ^ signBit : table_.middle;
      const float scale = scales_[row * table_.blocks + block];
      const int64_t end = at + std::min(table_.blockSize, (row + 1) * table_.columns - at);
      for (; at % kPerByte == 0 && at + kStrip <= end; at += kStrip, out += kStrip)
        decodeStrip(data_ + at / kPerByte, signBit, zero, scale, out);
      for (; at < end; ++at) *out++ = static_cast<float>((numberAt<kBits>(data_, at) ^ signBit) - zero) * scale;
    }
  }

  BlockTable table_;
  CpuContext context_;
  const uint8_t *data_ = nullptr, *zeros_ = nullptr;
  Binding indices_;
  const float* scales_ = nullptr;
  float* out_ = nullptr;
};

std::string validateBlockGather(const Node& node) {
  return BlockTable::of(node) ? "" : "it takes rows of a matrix whose blocks lie along them";
}

Step lowerBlockGather(const Node& node, const Lowering& /*lowering*/, const CpuContext& context) {
  const BlockTable table = *BlockTable::of(node);
  Step step{
      .nodes = {&node}, .outputs = {rowMajor(node.output())}, .method = cat("gather, ", table.bits, "-bit table")};
  for (size_t i = 0; i < 4; ++i) {
    if (node.hasInput(i)) step.inputs.push_back(rowMajor(node.input(i)));
  }
  if (table.bits == 2) step.kernel = std::make_unique<BlockGatherKernel<2>>(table, context);
  if (table.bits == 4) step.kernel = std::make_unique<BlockGatherKernel<4>>(table, context);
  if (table.bits == 8) step.kernel = std::make_unique<BlockGatherKernel<8>>(table, context);
  return step;
}

}  // namespace

CpuOperator blockGatherOperator() { return {{Op::GatherBlockQuantized}, validateBlockGather, lowerBlockGather}; }

}  // namespace onnxfold::cpu
