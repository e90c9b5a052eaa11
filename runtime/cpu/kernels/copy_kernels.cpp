#include "runtime/cpu/kernels/copy_kernels.h"

#include <cstring>

#include "runtime/cpu/kernels/targets.h"
#define HWY_TARGET_INCLUDE "runtime/cpu/kernels/copy_kernels.cpp"
#include <hwy/foreach_target.h>

#include "runtime/cpu/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnxfold::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::ScalableTag<uint8_t> kBytes;
constexpr int64_t kByteLanes = hn::MaxLanes(kBytes);

void copyRows(const uint8_t* from, int64_t fromPitch, uint8_t* to, int64_t toPitch, int64_t rows, int64_t bytes) {
  constexpr int64_t kLongRow = 2048;
  for (int64_t row = 0; row < rows; ++row, from += fromPitch, to += toPitch) {
    if (bytes < kByteLanes || bytes > kLongRow) {
      std::memcpy(to, from, bytes);
      continue;
    }
    // The last vector overlaps the one before it.
    const int64_t last = bytes - kByteLanes;
    for (int64_t i = 0; i < last; i += kByteLanes) hn::StoreU(hn::LoadU(kBytes, from + i), kBytes, to + i);
    hn::StoreU(hn::LoadU(kBytes, from + last), kBytes, to + last);
  }
}

/// Each round interleaves the upper half of the vectors with the lower, which rotates the bits of every index by one.
HWY_INLINE void transposeVectors(FloatVector (&vectors)[kLanes]) {
  ONNXFOLD_UNROLLED
  for (int round = 1; round < kLanes; round *= 2) {
    FloatVector mixed[kLanes];
    ONNXFOLD_UNROLLED
    for (int i = 0; i < kLanes / 2; ++i) {
      mixed[2 * i] = hn::InterleaveWholeLower(kFloats, vectors[i], vectors[i + kLanes / 2]);
      mixed[2 * i + 1] = hn::InterleaveWholeUpper(kFloats, vectors[i], vectors[i + kLanes / 2]);
    }
    ONNXFOLD_UNROLLED
    for (int i = 0; i < kLanes; ++i) vectors[i] = mixed[i];
  }
}

HWY_INLINE void transposeSquare(const float* from, int64_t fromPitch, float* to, int64_t toPitch) {
  FloatVector vectors[kLanes];
  ONNXFOLD_UNROLLED
  for (int i = 0; i < kLanes; ++i) vectors[i] = hn::LoadU(kFloats, from + i * fromPitch);
  transposeVectors(vectors);
  ONNXFOLD_UNROLLED
  for (int i = 0; i < kLanes; ++i) hn::StoreU(vectors[i], kFloats, to + i * toPitch);
}

void transpose(const float* from, int64_t fromPitch, float* to, int64_t toPitch, int64_t rows, int64_t columns) {
  if (rows < kLanes || columns < kLanes) {
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t row = 0; row < rows; ++row) {
        std::memcpy(to + row * toPitch + column, from + column * fromPitch + row, sizeof(float));
      }
    }
    return;
  }
  // The last squares overlap those before them.
  for (int64_t nextRow = 0; nextRow < rows; nextRow += kLanes) {
    for (int64_t nextColumn = 0; nextColumn < columns; nextColumn += kLanes) {
      const int64_t row = HWY_MIN(nextRow, rows - kLanes), column = HWY_MIN(nextColumn, columns - kLanes);
      transposeSquare(from + column * fromPitch + row, fromPitch, to + row * toPitch + column, toPitch);
    }
  }
}

void interleaveThree(const uint8_t* from, int64_t fromPitch, uint8_t* to, int64_t rows) {
  int64_t row = 0;
  for (; row + kByteLanes <= rows; row += kByteLanes) {
    hn::StoreInterleaved3(hn::LoadU(kBytes, from + row), hn::LoadU(kBytes, from + fromPitch + row),
                          hn::LoadU(kBytes, from + 2 * fromPitch + row), kBytes, to + 3 * row);
  }
  for (; row < rows; ++row) {
    for (int64_t column = 0; column < 3; ++column) to[3 * row + column] = from[column * fromPitch + row];
  }
}

}  // namespace

constexpr CopyKernels kCopyKernels{copyRows, transpose, interleaveThree};

}  // namespace onnxfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxfold::cpu {

const CopyKernels& copyKernels(Isa isa) { return ONNXFOLD_FOR_ISA(isa, kCopyKernels); }

}  // namespace onnxfold::cpu
#endif
