#include "runtime/cpu/ops/integer_matrix.h"

#include <algorithm>

#include "core/base/checked.h"

namespace onnxfold::cpu {

IntegerPacking::IntegerPacking(const IntegerGemmKernels& kernels, int64_t depth, int64_t columns)
    : kernels_(&kernels),
      depth_(depth),
      columns_(columns),
      groups_(roundUp(ceilDiv(depth, elementsPerGroup(kernels.format)), kernels.groupsPerStep)) {}

template <class Element>
void IntegerPacking::packPanel(const ByteMatrix& source, int64_t panel, int32_t* out) const {
  constexpr int64_t kPerGroup = sizeof(int32_t) / sizeof(Element);
  const int64_t first = panel * kernels_->tileColumns, count = std::min(kernels_->tileColumns, columns_ - first);
  const int64_t width = padded(count), depthStride = source.depthStride, columnStride = source.columnStride;
  const uint8_t flip = source.isSigned ? 0 : kTopBit;
  const int64_t together = kernels_->groupsPerStep;
  int32_t* sums = out + sumsOffset() + first;
  for (int64_t group = 0; group < groups_; ++group) {
    const uint8_t* from = source.data + group * kPerGroup * depthStride + first * columnStride;
    const int64_t steps = std::min(kPerGroup, depth_ - group * kPerGroup);
    int32_t* to = out + panelOffset(panel) + group / together * together * width + group % together;
    for (int64_t column = 0; column < count; ++column, from += columnStride) {
      const int32_t zero = source.zeros[first + column] - flip;
      uint32_t bits = 0, sum = 0;
#pragma GCC unroll 4
      for (int64_t step = 0; step < kPerGroup; ++step) {
        if (step >= steps) break;
        const int32_t weight = static_cast<int8_t>(from[step * depthStride] ^ flip);
        bits |= uint32_t{static_cast<Element>(kPerGroup == 2 ? weight - zero : weight)} << (step * 8 * sizeof(Element));
        sum += weight - zero;
      }
      to[column * together] = static_cast<int32_t>(bits);
      sums[column] = static_cast<int32_t>(sums[column] + sum);
    }
    for (int64_t column = count; column < width; ++column) to[column * together] = 0;
  }
}

void IntegerPacking::pack(const ByteMatrix& source, int32_t* out) const {
  std::fill(out + sumsOffset(), out + size(), 0);
  for (int64_t panel = 0; panel < panels(); ++panel) {
    if (kernels_->format == DotFormat::Pairs) {
      packPanel<uint16_t>(source, panel, out);
    } else {
      packPanel<uint8_t>(source, panel, out);
    }
  }
}

}  // namespace onnxfold::cpu
