#include "runtime/cpu/ops/block_weights.h"

#include "core/base/checked.h"
#include "core/ops/microsoft_params.h"

namespace onnxfold::cpu {
namespace {

int levelAt(const uint8_t* bytes, int64_t index, int64_t bits) {
  return bits == 8 ? bytes[index] : bytes[index / 2] >> (index % 2 * 4) & 15;
}

bool holdsBytes(const Tensor* tensor, int64_t count) {
  return tensor != nullptr && tensor->type() == ElementType::UInt8 && tensor->size() == count;
}

}  // namespace

Tensor blockWeightsOf(const Node& node) {
  const auto params = read<BlockWeightParams>(node);
  if ((params.bits != 4 && params.bits != 8) || params.blockSize % 2 != 0 || node.hasInput(4)) return {};
  const int64_t blocks = ceilDiv(params.depth, params.blockSize);
  const int64_t rowBytes = checkedMul(blocks, params.blockSize) / (8 / params.bits),
                zeroBytes = ceilDiv(blocks, 8 / params.bits);
  const Tensor *levels = node.constantInput(1), *scales = node.constantInput(2), *zeros = node.constantInput(3);
  if (!holdsBytes(levels, checkedMul(params.columns, rowBytes)) || scales == nullptr ||
      scales->size() != params.columns * blocks || (node.hasInput(3) && !holdsBytes(zeros, params.columns * zeroBytes)))
    return {};
  const auto decode = [=](std::span<const Tensor> inputs, std::span<std::byte> out) {
    const std::vector<float> factors = inputs[1].toFloats();
    auto* next = reinterpret_cast<float*>(out.data());
    for (int64_t column = 0; column < params.columns; ++column) {
      const uint8_t* row = inputs[0].values<uint8_t>().data() + column * rowBytes;
      for (int64_t block = 0, k = 0; block < blocks; ++block) {
        const int zero = inputs.size() > 2
                             ? levelAt(inputs[2].values<uint8_t>().data() + column * zeroBytes, block, params.bits)
                             : 1 << (params.bits - 1);
        const float factor = factors[column * blocks + block];
        for (const int64_t end = std::min(params.depth, k + params.blockSize); k < end; ++k)
          *next++ = static_cast<float>(levelAt(row, k, params.bits) - zero) * factor;
      }
    }
  };
  std::vector<Tensor> inputs = {*levels, *scales};
  if (zeros != nullptr) inputs.push_back(*zeros);
  return Tensor::lazy(ElementType::Float, {params.columns, params.depth}, std::move(inputs), decode);
}

}  // namespace onnxfold::cpu
