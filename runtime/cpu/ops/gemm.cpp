#include "runtime/cpu/ops/gemm.h"

#include <algorithm>
#include <cstring>

#include "core/base/checked.h"

namespace onnxfold::cpu {
namespace {

/// The largest part no larger than `limit` that cuts `size` into nearly equal ones.
int64_t evenPart(int64_t size, int64_t limit) { return size <= limit ? size : ceilDiv(size, ceilDiv(size, limit)); }

/// One block of `size` weights. Those after it are fetched meanwhile.
void multiplyBlock(const GemmKernels& kernels, PanelProduct& block, int64_t size) {
  block.upcoming = (block.panel + size).as<void>();
  block.upcomingBytes = size * block.panel.elementSize();
  (block.panel.format() == WeightFormat::Float ? kernels.multiplyPanel : kernels.multiplyHalfPanel)(block);
}

/// One panel, in blocks of depth: several whole taps, or a part of one.
void multiplyInBlocks(const GemmKernels& kernels, const PanelProduct& whole, int64_t width) {
  const GemmRows& a = whole.a;
  const int64_t depthStep = std::min(a.depth, roundUp(evenPart(a.depth, kernels.blockDepth), 16));
  const int64_t tapStep = evenPart(a.taps, std::max<int64_t>(1, kernels.blockDepth / a.depth));
  PanelProduct block = whole;
  block.epilogue = {.bias = whole.epilogue.bias};
  // A residual that is the result itself would be overwritten by the first block.
  const bool inPlace = whole.epilogue.residual == whole.c;
  block.resumes = inPlace;
  for (int64_t tap = 0; tap < a.taps; tap += tapStep) {
    for (int64_t k = 0; k < a.depth; k += depthStep) {
      block.a.taps = std::min(tapStep, a.taps - tap);
      block.a.depth = std::min(depthStep, a.depth - k);
      block.a.data = a.table ? nullptr : a.data + k;
      block.a.table = a.table ? a.table + tap * a.stride : nullptr;
      block.a.offset = a.steps ? a.offset : a.offset + k;
      block.a.steps = a.steps ? a.steps + k : nullptr;
      if (tap + tapStep >= a.taps && k + depthStep >= a.depth) block.epilogue = whole.epilogue;
      if (inPlace) block.epilogue.residual = nullptr;
      const int64_t size = block.a.taps * block.a.depth * width;
      multiplyBlock(kernels, block, size);
      block.panel += size;
      block.resumes = true;
    }
  }
}

}  // namespace

PackedMatrix::PackedMatrix(Isa isa, int64_t depth, int64_t columns)
    : kernels(&gemmKernels(isa)), depth(depth), columns(columns) {
  // 80 columns run faster as 48 and 32 than as 64 and 16.
  panelWidth = roundUp(evenPart(columns, kernels->tileColumns), kernels->lanes);
  constexpr int64_t kMaxCachedWeights = 96 << 10;
  isLarge = depth * columns > kMaxCachedWeights;
}

int64_t PackedMatrix::size() const { return depth * roundUp(columns, kernels->lanes); }

int64_t PackedMatrix::panels() const { return ceilDiv(columns, panelWidth); }

PackedMatrix PackedMatrix::slice(int64_t first, int64_t count) const {
  PackedMatrix part = *this;
  if (data) part.data += first * panelWidth * depth;
  part.columns = std::min(count * panelWidth, columns - first * panelWidth);
  return part;
}

void PackedMatrix::pack(const MatrixView& source, float* out) {
  data = out;
  for (int64_t column = 0; column < columns; column += panelWidth) {
    const int64_t count = std::min(panelWidth, columns - column);
    kernels->packPanel(source.data + column * source.columnStride, source.rowStride, source.columnStride, depth, count,
                       out + column * depth, roundUp(count, kernels->lanes));
  }
}

void PackedMatrix::packHalfPanel(const std::byte* source, int64_t rowStride, int64_t columnStride, int64_t panel,
                                 uint16_t* out) const {
  constexpr int64_t kHalf = sizeof(uint16_t);
  const int64_t first = panel * panelWidth, count = std::min(panelWidth, columns - first);
  const int64_t width = roundUp(count, kernels->lanes);
  for (int64_t k = 0; k < depth; ++k) {
    const std::byte* from = source + (k * rowStride + first * columnStride) * kHalf;
    uint16_t* to = out + first * depth + k * width;
    if (columnStride == 1) {
      std::memcpy(to, from, count * kHalf);
    } else {
      for (int64_t n = 0; n < count; ++n) std::memcpy(to + n, from + n * columnStride * kHalf, kHalf);
    }
    std::fill(to + count, to + width, 0);
  }
}

void multiply(const GemmRows& a, int64_t rows, const PackedMatrix& b, float* c, int64_t cStride,
              const Epilogue& epilogue) {
  const GemmKernels& kernels = *b.kernels;
  PanelProduct product{.a = a, .rows = rows, .cStride = cStride, .isLarge = b.isLarge};
  for (int64_t column = 0; column < b.columns; column += b.panelWidth) {
    product.panel = b.data + column * b.depth;
    product.columns = std::min(b.panelWidth, b.columns - column);
    product.c = c + column;
    product.epilogue = epilogue.at(0, column);
    const int64_t width = (product.columns + kernels.lanes - 1) & -kernels.lanes;
    if (b.depth > kernels.blockDepth) {
      multiplyInBlocks(kernels, product, width);
    } else {
      multiplyBlock(kernels, product, b.depth * width);
    }
  }
}

}  // namespace onnxfold::cpu
