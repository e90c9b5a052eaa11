#include <cstring>

#include "core/base/error.h"
#include "runtime/backend/rebindable_kernel.h"
#include "runtime/cpu/kernels/copy_kernels.h"
#include "runtime/cpu/kernels/half_kernels.h"
#include "runtime/cpu/ops/loop_nest.h"
#include "runtime/cpu/ops/operators.h"

namespace onnxfold::cpu {
namespace {

/// One side of a copy of two axes. The strides are in elements.
struct Plane {
  uint8_t* data;
  int64_t rowStride, columnStride;
};

template <size_t kSize>
void copyOneByOne(const Plane from, const Plane to, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      std::memcpy(to.data + (row * to.rowStride + column * to.columnStride) * kSize,
                  from.data + (row * from.rowStride + column * from.columnStride) * kSize, kSize);
    }
  }
}

/// Copies tile by tile. The columns are the output's innermost axis. If the input is contiguous along another one,
/// that gives the rows, so that both sides use whole cache lines.
class CopyKernel final : public RebindableKernel {
 public:
  explicit CopyKernel(const CpuContext& context) : context_(context), kernels_(copyKernels(context.isa)) {}

  void prepare(const KernelBindings& bindings) override {
    const Layout &from = bindings.inputs[0].layout, &to = bindings.outputs[0].layout;
    const auto isReal = [](ElementType type) { return type == ElementType::Float || type == ElementType::Float16; };
    if (from.type != to.type && !(isReal(from.type) && isReal(to.type)))
      unsupported("internal error: a kernel asks for ", typeName(from.type), " as ", typeName(to.type));
    from_ = bindings.inputs[0].host<uint8_t>();
    to_ = bindings.outputs[0].host<uint8_t>();
    fromSize_ = bitWidth(from.type) / 8;
    toSize_ = bitWidth(to.type) / 8;
    outer_ = LoopNest(to.shape, to.order(), {from.strides, to.strides});
    columns_ = outer_.takeInnermost();
    const auto contiguous = std::ranges::find_if(outer_.axes, [](const auto& axis) { return axis.strides[0] == 1; });
    const bool transposes = columns_.strides[0] > 1 && contiguous != outer_.axes.end();
    if (transposes) std::rotate(contiguous, contiguous + 1, outer_.axes.end());
    rows_ = outer_.takeInnermost();
    tileColumns_ = std::min(columns_.size, transposes ? std::max(kTileSide, kTileSize / rows_.size) : kTileSize);
    tileRows_ = std::min(rows_.size, kTileSize / tileColumns_);
  }

  void run() override {
    constexpr double kNanosecondsPerByte = 0.05;
    const int64_t across = (columns_.size + tileColumns_ - 1) / tileColumns_;
    const int64_t down = (rows_.size + tileRows_ - 1) / tileRows_;
    const double cost = kNanosecondsPerByte * static_cast<double>(outer_.size() * rows_.size * columns_.size * toSize_);
    splitRange(context_, outer_.size() * down * across, cost, [&](int64_t first, int64_t end, int) {
      for (int64_t tile = first; tile < end; ++tile) {
        copyTile(outer_.offsetsAt(tile / across / down), tile / across % down * tileRows_,
                 tile % across * tileColumns_);
      }
    });
  }

 private:
  static constexpr int64_t kTileSide = 64, kTileSize = kTileSide * kTileSide;

  void copyTile(const LoopNest::Offsets& offsets, int64_t row, int64_t column) const {
    const auto planeOf = [&](int side, uint8_t* data, int64_t size) {
      const int64_t rowStride = rows_.strides[side], columnStride = columns_.strides[side];
      return Plane{data + (offsets[side] + row * rowStride + column * columnStride) * size, rowStride, columnStride};
    };
    const Plane from = planeOf(0, from_, fromSize_), to = planeOf(1, to_, toSize_);
    const int64_t rows = std::min(tileRows_, rows_.size - row),
                  columns = std::min(tileColumns_, columns_.size - column);
    if (fromSize_ == toSize_) {
      move(from, to, rows, columns, toSize_);
    } else {
      convert(from, to, rows, columns);
    }
  }

  void move(const Plane& from, const Plane& to, int64_t rows, int64_t columns, int64_t size) const {
    const bool transposes = from.rowStride == 1 && to.columnStride == 1;
    if (from.columnStride == 1 && to.columnStride == 1) {
      kernels_.copyRows(from.data, from.rowStride * size, to.data, to.rowStride * size, rows, columns * size);
    } else if (transposes && size == sizeof(float)) {
      kernels_.transpose(reinterpret_cast<const float*>(from.data), from.columnStride,
                         reinterpret_cast<float*>(to.data), to.rowStride, rows, columns);
    } else if (transposes && size == 1 && columns == 3 && to.rowStride == 3) {
      kernels_.interleaveThree(from.data, from.columnStride, to.data, rows);
    } else {
      const auto copy = size == 1   ? copyOneByOne<1>
                        : size == 2 ? copyOneByOne<2>
                        : size == 4 ? copyOneByOne<4>
                        : size == 8 ? copyOneByOne<8>
                                    : copyOneByOne<16>;
      copy(from, to, rows, columns);
    }
  }

  void convert(const Plane& from, const Plane& to, int64_t rows, int64_t columns) const {
    const auto convertRun = fromSize_ < toSize_ ? halfKernels(context_.isa).widen : halfKernels(context_.isa).narrow;
    if (from.columnStride == 1 && to.columnStride == 1) {
      for (int64_t row = 0; row < rows; ++row) {
        convertRun(from.data + row * from.rowStride * fromSize_, to.data + row * to.rowStride * toSize_, columns);
      }
      return;
    }
    alignas(64) uint8_t before[kTileSize * sizeof(float)], after[kTileSize * sizeof(float)];
    move(from, {before, columns, 1}, rows, columns, fromSize_);
    convertRun(before, after, rows * columns);
    move({after, columns, 1}, to, rows, columns, toSize_);
  }

  CpuContext context_;
  const CopyKernels& kernels_;
  uint8_t *from_ = nullptr, *to_ = nullptr;
  int64_t fromSize_ = 0, toSize_ = 0;
  LoopNest outer_;
  LoopNest::Axis rows_, columns_;
  int64_t tileRows_ = 1, tileColumns_ = 1;
};

}  // namespace

std::unique_ptr<Kernel> makeCpuCopy(const CpuContext& context) { return std::make_unique<CopyKernel>(context); }

}  // namespace onnxfold::cpu
