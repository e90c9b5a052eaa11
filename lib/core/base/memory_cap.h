#pragma once

#include <cstdint>

namespace onnxfold {

/// While it lives, this thread runs out of memory once the live buffers have grown by `bytes`.
class MemoryCap {
 public:
  explicit MemoryCap(uint64_t bytes);
  MemoryCap(const MemoryCap&) = delete;
  MemoryCap& operator=(const MemoryCap&) = delete;
  ~MemoryCap();

 private:
  uint64_t outer_;
};

}  // namespace onnxfold
