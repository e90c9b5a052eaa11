#pragma once

#include <cstdint>

#include "runtime/cpu/kernels/isa.h"

/// Exact products of 8-bit integers. Kernels see activations as unsigned and weights as signed: flipping the top bit
/// and moving the zero point by 128 turns one kind into the other.
namespace onnxfold::cpu {

inline constexpr uint8_t kTopBit = 0x80;

/// What a group of 4 bytes holds. One instruction multiplies two groups and adds all products to a 32-bit lane.
enum class DotFormat {
  /// VNNI: four unsigned activations, four signed weights.
  UnsignedQuads,
  /// Arm's sdot: the activations are signed too.
  SignedQuads,
  /// Two 16-bit numbers. The instruction for 8 bits that CPUs without VNNI have would saturate.
  Pairs,
};

constexpr int64_t elementsPerGroup(DotFormat format) { return format == DotFormat::Pairs ? 2 : 4; }

/// From rounded numbers to bytes: add `zero`, clamp, and flip bits for a signed result.
struct Narrowing {
  uint8_t zero = 0, low = 0, high = 255, flip = 0;
};

/// One value per column each, readable up to the end of a panel. A sum starts at `start`, and unless it is stored as it
/// is, becomes sum * scale + offset.
struct ColumnTerms {
  ColumnTerms from(int64_t column) const { return {start + column, scale + column, offset + column}; }

  const int32_t* start = nullptr;
  const float *scale = nullptr, *offset = nullptr;
};

/// Some rows times one panel of packed weights.
struct IntegerProduct {
  enum class Output { Sums, Floats, Bytes };

  /// Each row is `groups` groups. The pitches are in bytes.
  const uint8_t* a = nullptr;
  int64_t aPitch = 0, rows = 0, groups = 0;
  /// For each step of depth, the weights of `columns` columns, and zeros up to whole `lanes`.
  const int32_t* panel = nullptr;
  int64_t columns = 0;
  ColumnTerms terms;
  /// If not null, each sum gains rowSums[row] * rowSumFactors[column].
  const int32_t *rowSums = nullptr, *rowSumFactors = nullptr;
  Output output = Output::Sums;
  Narrowing narrowing;
  uint8_t* c = nullptr;
  int64_t cPitch = 0;
};

struct IntegerGemmKernels {
  DotFormat format;
  /// Groups per vector, and the tile that is held in registers.
  int64_t lanes, tileRows, tileColumns;
  /// So many groups of one column lie side by side. A product has a whole number of such steps.
  int64_t groupsPerStep;
  void (*multiplyPanel)(const IntegerProduct& product);
  /// Flips the bits `flip` of each byte, and widens it if the format is Pairs. It may fill up the last vector.
  void (*convertRow)(const uint8_t* from, int64_t size, uint8_t flip, uint8_t* to);
  /// Of the unsigned bytes, with the bits `flip` flipped.
  int32_t (*sumRow)(const uint8_t* from, int64_t size, uint8_t flip);
};

const IntegerGemmKernels& integerGemmKernels(Isa isa);

/// Part of one output row of an NHWC depthwise convolution. A group holds the taps of neighbouring kernel rows.
struct IntegerDepthwiseRow {
  /// The pixels whose sums are in registers at a time may reach this far past the last one.
  static constexpr int64_t kSparePixels = 3;

  /// The input row under each kernel row, repeating the last up to whole groups. Padding is a row of zero points.
  const uint8_t* const* rows = nullptr;
  int64_t rowGroups = 0, channels = 0, width = 0;
  /// The input pixel under the first tap of the first output. Those outside the row hold `zero`.
  int64_t firstPixel = 0;
  uint8_t zero = 0;
  /// Turns the input into the format's activations.
  uint8_t flip = 0;
  int64_t taps = 0, stride = 1, dilation = 1;
  /// For each block of channels, tap and group of rows, one group per channel.
  const int32_t* weights = nullptr;
  ColumnTerms terms;
  Narrowing narrowing;
  uint8_t* out = nullptr;
  int64_t outputs = 0;
  /// Aligned to 64 bytes, with room for a block's groups of each input pixel.
  int32_t* scratch = nullptr;
};

struct IntegerDepthwiseKernel {
  /// Where a block's channel lies among its weights and terms: interleaving bytes leaves them in this order.
  int64_t placeOf(int64_t channel) const { return channel % 16 / 4 * (block / 4) + channel / 16 * 4 + channel % 4; }

  DotFormat format;
  /// Channels per block. The last block ends at the last channel, and so may overlap the one before it.
  int64_t block;
  void (*run)(const IntegerDepthwiseRow& row);
};

/// `wideWeights`: less their zero point, some weights do not fit into 8 bits.
IntegerDepthwiseKernel integerDepthwiseKernel(Isa isa, int64_t channels, bool wideWeights);

}  // namespace onnxfold::cpu
