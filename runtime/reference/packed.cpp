#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "core/ops/packed_params.h"
#include "core/tensor/convert.h"
#include "runtime/reference/call.h"
#include "runtime/reference/numerics.h"

/// DequantizePacked: the block formats of GGUF. The spec rounds each step to float.
namespace onnxfold::reference {
namespace {

class Block {
 public:
  explicit Block(const std::byte* bytes) : bytes_(bytes) {}

  int byte(int at) const { return std::to_integer<int>(bytes_[at]); }
  int signedByte(int at) const { return byte(at) < 128 ? byte(at) : byte(at) - 256; }
  float half(int at) const { return decodeSmallFloat(ElementType::Float16, loadPattern(bytes_ + at, 0, 16)); }
  float single(int at) const {
    return std::bit_cast<float>(loadPattern(bytes_ + at, 0, 16) | uint32_t{loadPattern(bytes_ + at, 1, 16)} << 16);
  }
  /// Code `index` of those that start at `at`. Each run of bytes gives its lowest `bits` first, then the next higher.
  int code(int at, int bits, int run, int index) const {
    const int planes = 8 / bits, plane = index / run % planes;
    return byte(at + index / (run * planes) * run + index % run) >> (bits * plane) & ((1 << bits) - 1);
  }

 private:
  const std::byte* bytes_;
};

float times(float scale, int level) { return scale * static_cast<float>(level); }

int nonlinear(int code) {
  constexpr std::array kLevels = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
  return kLevels.at(code);
}

/// Twice the value of a float4e2m1, so that the largest scale stays finite.
int doubledFloat4(int code) { return static_cast<int>(2 * decodeSmallFloat(ElementType::Float4E2M1, code)); }

int fiveBits(Block b, int at, int j) { return b.code(at + 4, 4, 16, j) + 16 * b.code(at, 1, 1, j); }

float q2k(Block b, int j) {
  const int both = b.byte(j / 16);
  return times(times(b.half(80), both % 16), b.code(16, 2, 32, j)) - times(b.half(82), both / 16);
}

float q3k(Block b, int j) {
  const int scale = b.code(96, 4, 8, j / 16) + 16 * b.code(104, 2, 4, j / 16) - 32;
  return times(times(b.half(108), scale), b.code(32, 2, 32, j) + 4 * b.code(0, 1, 32, j) - 4);
}

/// Q4_K and Q5_K have a scale and a minimum of 6 bits for each 32 levels.
float withSixBitScales(Block b, int j, int level) {
  const int k = j / 32;
  const int scale = k < 4 ? b.byte(4 + k) % 64 : b.byte(8 + k) % 16 + b.byte(k) / 64 * 16;
  const int minimum = k < 4 ? b.byte(8 + k) % 64 : b.byte(8 + k) / 16 + b.byte(4 + k) / 64 * 16;
  return times(times(b.half(0), scale), level) - times(b.half(2), minimum);
}

float q6k(Block b, int j) {
  return times(times(b.half(208), b.signedByte(192 + j / 16)), b.code(0, 4, 64, j) + 16 * b.code(128, 2, 32, j) - 32);
}

float iq4xs(Block b, int j) {
  const int scale = b.code(4, 4, 1, j / 32) + 16 * b.code(2, 2, 1, j / 32) - 32;
  return times(times(b.half(0), scale), nonlinear(b.code(8, 4, 16, j)));
}

/// A byte is a fraction of 256 in base 3. There are runs of 32, 16 and 4 bytes.
float tq1(Block b, int j) {
  constexpr std::array kPowers = {1, 3, 9, 27, 81};
  const int start = j < 160 ? 0 : j < 240 ? 32 : 48, run = j < 160 ? 32 : j < 240 ? 16 : 4, index = j - 5 * start;
  return times(b.half(52), b.byte(start + index % run) * kPowers.at(index / run) % 256 * 3 / 256 - 1);
}

float nvfp4(Block b, int j) {
  const int pattern = b.byte(j / 16);
  // The scale is a float8e4m3fn without a sign and without NaN.
  const float scale = pattern == 127   ? 0
                      : pattern == 255 ? 480
                                       : decodeSmallFloat(ElementType::Float8E4M3FN, pattern % 128);
  return times(scale / 2, doubledFloat4(b.code(4, 4, 8, j)));
}

struct Format {
  std::string_view name;
  int elements, bytes;
  float (*element)(Block block, int index);
};

constexpr Format kFormats[] = {
    {"gguf:q1_0", 128, 18, [](Block b, int j) { return b.code(2, 1, 1, j) == 1 ? b.half(0) : -b.half(0); }},
    {"gguf:q2_0", 64, 18, [](Block b, int j) { return times(b.half(0), b.code(2, 2, 1, j) - 1); }},
    {"gguf:q4_0", 32, 18, [](Block b, int j) { return times(b.half(0), b.code(2, 4, 16, j) - 8); }},
    {"gguf:q4_1", 32, 20, [](Block b, int j) { return times(b.half(0), b.code(4, 4, 16, j)) + b.half(2); }},
    {"gguf:q5_0", 32, 22, [](Block b, int j) { return times(b.half(0), fiveBits(b, 2, j) - 16); }},
    {"gguf:q5_1", 32, 24, [](Block b, int j) { return times(b.half(0), fiveBits(b, 4, j)) + b.half(2); }},
    {"gguf:q8_0", 32, 34, [](Block b, int j) { return times(b.half(0), b.signedByte(2 + j)); }},
    {"gguf:q8_1", 32, 36, [](Block b, int j) { return times(b.half(0), b.signedByte(4 + j)); }},
    {"gguf:q2_k", 256, 84, q2k},
    {"gguf:q3_k", 256, 110, q3k},
    {"gguf:q4_k", 256, 144, [](Block b, int j) { return withSixBitScales(b, j, b.code(16, 4, 32, j)); }},
    {"gguf:q5_k", 256, 176,
     [](Block b, int j) { return withSixBitScales(b, j, b.code(48, 4, 32, j) + 16 * b.code(16, 1, 32, j)); }},
    {"gguf:q6_k", 256, 210, q6k},
    {"gguf:q8_k", 256, 292, [](Block b, int j) { return times(b.single(0), b.signedByte(4 + j)); }},
    {"gguf:iq4_nl", 32, 18, [](Block b, int j) { return times(b.half(0), nonlinear(b.code(2, 4, 16, j))); }},
    {"gguf:iq4_xs", 256, 136, iq4xs},
    {"gguf:tq1_0", 256, 54, tq1},
    {"gguf:tq2_0", 256, 66, [](Block b, int j) { return times(b.half(64), b.code(0, 2, 32, j) - 1); }},
    {"gguf:mxfp4", 32, 17,
     [](Block b, int j) { return times(std::ldexp(1.0F, b.byte(0) - 128), doubledFloat4(b.code(1, 4, 16, j))); }},
    {"gguf:nvfp4", 64, 36, nvfp4},
};

void dequantizePacked(Call& call) {
  const auto params = call.params<PackedParams>();
  const Format* format = std::ranges::find(kFormats, params.format, &Format::name);
  if (format == std::end(kFormats)) unsupported("the format ", quote(params.format), " is not supported");
  require(call.input(0).type() == ElementType::UInt8, "the input must hold bytes");
  require(params.shape.back() % format->elements == 0, "the rows of ", params.shape, " are no whole blocks of ",
          format->elements);
  const int64_t blocks = elementCount(params.shape) / format->elements;
  const Tensor packed = call.inputOfShape(0, {checkedMul(blocks, format->bytes)}).materialized();
  AlignedBuffer result = allocateElements(ElementType::Float, params.shape);
  auto* element = result.as<float>();
  for (int64_t i = 0; i < blocks; ++i) {
    const Block block(packed.bytes().data() + i * format->bytes);
    for (int j = 0; j < format->elements; ++j) *element++ = format->element(block, j);
  }
  call.give(castTo(Tensor::owning(ElementType::Float, params.shape, std::move(result)), params.type));
}

}  // namespace

void addPackedKernels(KernelTable& table) { table.add({Op::DequantizePacked}, dequantizePacked); }

}  // namespace onnxfold::reference
