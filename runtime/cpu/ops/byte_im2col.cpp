#include "runtime/cpu/ops/byte_im2col.h"

#include <cstring>

namespace onnxfold::cpu {

ByteIm2col::ByteIm2col(const IntegerLayer& layer)
    : in_(*layer.input),
      out_(*layer.output),
      window_(*layer.window),
      channels_(in_.channels / layer.convolutionGroups) {
  const bool rowsAreRuns = layer.convolutionGroups == 1 && window_.dilations[1] == 1;
  runBytes_ = rowsAreRuns ? window_.kernel[1] * channels_ : channels_;
  for (int64_t y = 0; y < window_.kernel[0]; ++y) {
    for (int64_t x = 0; x < (rowsAreRuns ? 1 : window_.kernel[1]); ++x) {
      runOffsets_.push_back((y * window_.dilations[0] * in_.width + x * window_.dilations[1]) * in_.channels);
    }
  }
}

bool ByteIm2col::isIdentity() const {
  return window_.kernel == Ints{1, 1} && window_.strides == Ints{1, 1} && !window_.hasPads();
}

void ByteIm2col::gatherAtBorder(const uint8_t* image, uint8_t zero, int64_t top, int64_t left, uint8_t* out) const {
  for (int64_t row = 0; row < window_.kernel[0]; ++row) {
    for (int64_t tap = 0; tap < window_.kernel[1]; ++tap, out += channels_) {
      const int64_t y = top + row * window_.dilations[0], x = left + tap * window_.dilations[1];
      if (y >= 0 && y < in_.height && x >= 0 && x < in_.width) {
        std::memcpy(out, image + (y * in_.width + x) * in_.channels, channels_);
      } else {
        std::memset(out, zero, channels_);
      }
    }
  }
}

void ByteIm2col::gather(const uint8_t* input, uint8_t zero, int64_t group, int64_t first, int64_t count, uint8_t* out,
                        int64_t pitch) const {
  const int64_t imageBytes = in_.height * in_.width * in_.channels, runBytes = runBytes_;
  const int64_t lastTop = in_.height - window_.extent(0), lastLeft = in_.width - window_.extent(1);
  const int64_t stride = window_.strides[1], pad = window_.padsBegin[1], pixelBytes = in_.channels;
  const std::span<const int64_t> runs = runOffsets_;
  // Short runs are copied with one vector, which must not read past the input.
  const int64_t overhang = runs.back() + kSlack;
  while (count > 0) {
    const int64_t line = first / out_.width, begin = first % out_.width, end = std::min(out_.width, begin + count);
    const int64_t top = line % out_.height * window_.strides[0] - window_.padsBegin[0];
    const int64_t image = line / out_.height * imageBytes + group * channels_,
                  start = image + top * in_.width * pixelBytes;
    for (int64_t left = begin * stride - pad; left < end * stride - pad; left += stride, out += pitch) {
      const int64_t corner = start + left * pixelBytes;
      if (top < 0 || top > lastTop || left < 0 || left > lastLeft) {
        gatherAtBorder(input + image, zero, top, left, out);
      } else if (runBytes <= kSlack && corner + overhang <= in_.batch * imageBytes) {
        for (size_t i = 0; i < runs.size(); ++i) std::memcpy(out + i * runBytes, input + corner + runs[i], kSlack);
      } else {
        for (size_t i = 0; i < runs.size(); ++i) std::memcpy(out + i * runBytes, input + corner + runs[i], runBytes);
      }
    }
    first += end - begin;
    count -= end - begin;
  }
}

}  // namespace onnxfold::cpu
