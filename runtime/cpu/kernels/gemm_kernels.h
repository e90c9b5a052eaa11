#pragma once

#include <cstdint>
#include <limits>

#include "runtime/cpu/kernels/isa.h"

namespace onnxfold::cpu {

/// What happens to a sum while it is still in a register: bias, then residual, then clamp. NaN stays NaN.
struct Epilogue {
  /// The same for the part of the result that starts at this row and column.
  Epilogue at(int64_t row, int64_t column) const {
    return {bias ? bias + column : nullptr, residual ? residual + row * residualStride + column : nullptr,
            residualStride, low, high};
  }
  bool clamps() const { return low != -kInfinity || high != kInfinity; }

  static constexpr float kInfinity = std::numeric_limits<float>::infinity();
  /// One per column, or null. It must be readable up to the end of a whole vector.
  const float* bias = nullptr;
  /// A matrix of the result's size, or null. It may be the result itself, if there is no bias.
  const float* residual = nullptr;
  int64_t residualStride = 0;
  float low = -kInfinity, high = kInfinity;
};

/// The left operand of a product. Each row is `taps` contiguous runs of `depth` floats.
struct GemmRows {
  /// A plain matrix, which has one tap.
  const float* data = nullptr;
  int64_t stride = 0;
  /// Or else the run of row r and tap t starts at table[t * stride + r] + offset.
  const float* const* table = nullptr;
  int64_t offset = 0;
  int64_t taps = 1, depth = 0;
  /// The entry of the table that stands for padding, if any. A tile that has only these for a tap skips it.
  const float* zeros = nullptr;
  /// If set, there is one tap and it is no run: step k of a row lies steps[k] floats after its start.
  const int64_t* steps = nullptr;
  /// The whole product has one row, however it is split among threads. Its sums may then be taken in another order.
  bool isVector = false;
};

enum class WeightFormat : uint8_t { Float, Float16, BFloat16 };

/// Points into packed weights.
class WeightPointer {
 public:
  WeightPointer(const float* floats = nullptr) : WeightPointer(floats, WeightFormat::Float) {}
  WeightPointer(const void* weights, WeightFormat format)
      : bytes_(static_cast<const char*>(weights)), format_(format) {}

  explicit operator bool() const { return bytes_ != nullptr; }
  WeightFormat format() const { return format_; }
  int64_t elementSize() const { return format_ == WeightFormat::Float ? sizeof(float) : sizeof(uint16_t); }
  template <class Weight>
  const Weight* as() const {
    return reinterpret_cast<const Weight*>(bytes_);
  }

  WeightPointer& operator+=(int64_t count) {
    bytes_ += count * elementSize();
    return *this;
  }
  WeightPointer operator+(int64_t count) const { return WeightPointer(*this) += count; }

 private:
  const char* bytes_;
  WeightFormat format_;
};

/// Some rows times one panel of a packed matrix.
struct PanelProduct {
  GemmRows a;
  int64_t rows = 0;
  /// For each tap and step of depth, `columns` weights and zeros up to a whole vector.
  WeightPointer panel;
  int64_t columns = 0;
  float* c = nullptr;
  int64_t cStride = 0;
  /// The sums start from what `c` holds, in place of the bias.
  bool resumes = false;
  Epilogue epilogue;
  /// The weights that the next call will need. They are fetched bit by bit, so that memory never stalls the tiles.
  const void* upcoming = nullptr;
  int64_t upcomingBytes = 0;
  /// The whole matrix is too large to be expected in the cache.
  bool isLarge = false;
};

struct GemmKernels {
  static constexpr int64_t kMaxTileColumns = 64;

  /// Floats per vector, and the tile that is held in registers.
  int64_t lanes, tileRows, tileColumns;
  /// The most steps of depth for which a panel stays in cache.
  int64_t blockDepth;
  /// For weights of float, and of 16 bits. All taps together have at most `blockDepth` steps.
  void (*multiplyPanel)(const PanelProduct& product);
  void (*multiplyHalfPanel)(const PanelProduct& product);
  /// out[k * outStride + n] = source[k * depthStride + n * columnStride], and zeros up to a whole vector.
  /// `source` need not be aligned even to a float.
  void (*packPanel)(const float* source, int64_t depthStride, int64_t columnStride, int64_t depth, int64_t columns,
                    float* out, int64_t outStride);
  /// Runs nothing but independent multiply-adds, and gives the number of floating-point operations.
  double (*saturateMultipliers)(int64_t rounds);
};

const GemmKernels& gemmKernels(Isa isa);

}  // namespace onnxfold::cpu
