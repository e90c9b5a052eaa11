#include "runtime/cpu/ops/block_weights.h"

#include <bit>
#include <cstring>
#include <utility>

#include "core/base/checked.h"
#include "core/ops/microsoft_params.h"
#include "core/ops/quantization.h"
#include "runtime/backend/host_memory.h"
#include "runtime/cpu/ops/product_split.h"

namespace onnxfold::cpu {
namespace {

/// A block is a whole number of the widest vectors. Where one scale serves a column, short blocks keep sums small.
constexpr int64_t kBlockStep = 16, kColumnBlock = 128;

bool holdsBytes(const Tensor* tensor, int64_t count) {
  return tensor != nullptr && tensor->type() == ElementType::UInt8 && tensor->size() == count;
}

}  // namespace

std::optional<BlockWeights> BlockWeights::of(const Node& product) {
  if (product.is(Op::MatMulNBits)) return ofMatMulNBits(product);
  const Value& weights = product.input(1);
  // In float16 each weight would be rounded.
  const bool isPlain = isDequantize(weights.producer()) && weights.rank() == 2 && weights.type() == ElementType::Float;
  return isPlain && weights.constant() != nullptr ? ofDequantized(*weights.producer()) : std::nullopt;
}

std::optional<BlockWeights> BlockWeights::ofMatMulNBits(const Node& node) {
  const auto params = read<BlockWeightParams>(node);
  if ((params.bits != 4 && params.bits != 8) || params.blockSize % kBlockStep != 0 || node.hasInput(4))
    return std::nullopt;
  const int64_t blocks = ceilDiv(params.depth, params.blockSize), perByte = 8 / params.bits;
  const int64_t paddedDepth = checkedMul(blocks, params.blockSize), paddedBlocks = roundUp(blocks, perByte);
  const Tensor *levels = node.constantInput(1), *scales = node.constantInput(2), *zeros = node.constantInput(3);
  if (!holdsBytes(levels, checkedMul(params.columns, paddedDepth / perByte)) || scales == nullptr ||
      scales->size() != params.columns * blocks ||
      (node.hasInput(3) && !holdsBytes(zeros, params.columns * paddedBlocks / perByte)))
    return std::nullopt;
  BlockWeights weights;
  weights.depth = params.depth;
  weights.columns = params.columns;
  weights.format = {nullptr, params.bits, params.blockSize, blocks, zeros != nullptr};
  weights.rowsPerScale_ = params.blockSize;
  weights.levels_ = {*levels, 1, paddedDepth};
  weights.levelsAreWords_ = true;
  weights.scales_ = {*scales, 1, blocks};
  if (zeros != nullptr) weights.zeros_ = {*zeros, 1, paddedBlocks};
  return weights;
}

std::optional<BlockWeights> BlockWeights::ofDequantized(const Node& node) {
  using enum ElementType;
  const std::optional<Quantization> grid = Quantization::of(node);
  const Tensor* levels = node.constantInput(0);
  const ElementType type = node.input(0).type();
  if (!grid || levels == nullptr || (type != Int4 && type != UInt4 && !isByte(type)) || grid->scales.type() != Float)
    return std::nullopt;
  const int64_t block = grid->params.blockSize, depth = levels->dim(0), columns = levels->dim(1);
  const bool isSingle = grid->scales.size() == 1 && block == 0;
  const bool fits = block > 0 ? grid->params.axis == 0 && block % kBlockStep == 0 && block <= depth &&
                                    grid->scales.shape() == Shape{ceilDiv(depth, block), columns}
                              : isSingle || (grid->params.axis == 1 && grid->scales.size() == columns);
  const Tensor& zeros = grid->zeroPoints;
  if (!fits || (zeros && (zeros.size() != grid->scales.size() || zeros.type() != type))) return std::nullopt;
  BlockWeights weights;
  weights.depth = depth;
  weights.columns = columns;
  weights.isSigned_ = type == Int4 || type == Int8;
  const int64_t blockDepth = block > 0 ? block : kColumnBlock;
  weights.format = {nullptr, bitWidth(type), blockDepth, ceilDiv(depth, blockDepth), zeros || !weights.isSigned_};
  weights.rowsPerScale_ = block > 0 ? block : depth;
  weights.levels_ = {*levels, columns, 1};
  weights.scales_ = {grid->scales, columns, isSingle ? 0 : 1};
  weights.zeros_ = {zeros, columns, isSingle ? 0 : 1};
  return weights;
}

void BlockWeights::packPanel(int64_t first, int64_t width, const std::vector<float>& scales, uint32_t* out) const {
  const int64_t bits = format.bits, perWord = 32 / bits;
  const uint32_t flip = isSigned_ ? 1U << (bits - 1) : 0;
  const auto unsignedAt = [&](const std::byte* bytes, int64_t index) {
    const auto byte = static_cast<uint32_t>(bytes[bits == 8 ? index : index / 2]);
    return (bits == 8 ? byte : byte >> (index % 2 * 4) & 15) ^ flip;
  };
  const std::byte *levels = levels_.tensor.bytes().data(),
                  *zeros = zeros_.tensor ? zeros_.tensor.bytes().data() : nullptr;
  std::fill_n(out, format.blocks * format.wordsPerColumn() * width, 0);
  for (int64_t column = first; column < std::min(columns, first + width); ++column) {
    uint32_t* next = out + (column - first);
    const auto put = [&](uint32_t word) { *std::exchange(next, next + width) = word; };
    for (int64_t start = 0; start < depth; start += format.blockDepth) {
      const int64_t row = start / rowsPerScale_;
      put(std::bit_cast<uint32_t>(scales[row * scales_.rowStride + column * scales_.columnStride]));
      const uint32_t zero = zeros ? unsignedAt(zeros, row * zeros_.rowStride + column * zeros_.columnStride) : 0;
      if (format.hasZeros) put(std::bit_cast<uint32_t>(static_cast<float>(zero)));
      for (int64_t k = start; k < start + format.blockDepth; k += perWord) {
        uint32_t word = 0;
        if (levelsAreWords_) {
          std::memcpy(&word, levels + (k + column * levels_.columnStride) * bits / 8, sizeof(word));
          put(word);
          continue;
        }
        for (int64_t i = 0; i < std::min(perWord, depth - k); ++i)
          word |= unsignedAt(levels, (k + i) * levels_.rowStride + column * levels_.columnStride) << i * bits;
        put(word);
      }
    }
  }
}

BlockPanel BlockWeights::packed(WeightCache& cache, int64_t width, const CpuContext& context) const {
  std::vector<Tensor> sources = {levels_.tensor, scales_.tensor};
  if (zeros_.tensor) sources.push_back(zeros_.tensor);
  const std::string name =
      cat("cpu blocks ", Ints{depth, columns, format.bits, rowsPerScale_, levelsAreWords_ ? 1 : 0});
  const Memory& memory = cache.packed(sources, name, [&] {
    const int64_t panels = ceilDiv(columns, width), words = format.blocks * format.wordsPerColumn() * width;
    std::unique_ptr<Memory> result = allocateHostWeights(checkedMul(panels, words * sizeof(uint32_t)));
    BlockWeights loaded = *this;
    loaded.levels_.tensor = levels_.tensor.materialized();
    if (zeros_.tensor) loaded.zeros_.tensor = zeros_.tensor.materialized();
    const std::vector<float> scales = scales_.tensor.toFloats();
    runTasks(context, panels, static_cast<double>(depth * columns), [&](int64_t panel, int) {
      loaded.packPanel(panel * width, width, scales, reinterpret_cast<uint32_t*>(result->host()) + panel * words);
    });
    return result;
  });
  BlockPanel first = format;
  first.words = reinterpret_cast<const uint32_t*>(memory.host());
  return first;
}

}  // namespace onnxfold::cpu
