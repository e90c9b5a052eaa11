#pragma once

#include <cstdint>

#include "runtime/cpu/kernels/isa.h"

namespace onnxfold::cpu {

struct CopyKernels {
  /// Pitches are in bytes. Faster than a memcpy per row where rows are short.
  void (*copyRows)(const uint8_t* from, int64_t fromPitch, uint8_t* to, int64_t toPitch, int64_t rows, int64_t bytes);
  /// to[row * toPitch + column] = from[column * fromPitch + row]. It moves bits, so any type of 4 bytes will do.
  void (*transpose)(const float* from, int64_t fromPitch, float* to, int64_t toPitch, int64_t rows, int64_t columns);
  /// The same for bytes and three columns without gaps: the planes of an image become pixels.
  void (*interleaveThree)(const uint8_t* from, int64_t fromPitch, uint8_t* to, int64_t rows);
};

const CopyKernels& copyKernels(Isa isa);

}  // namespace onnxfold::cpu
