#pragma once

#include <cstdint>

namespace onnxfold {

/// SplitMix64. Unlike <random>'s distributions, it gives the same numbers with every standard library.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t next() {
    uint64_t z = state_ += 0x9e3779b97f4a7c15;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
  }
  /// In [low, high).
  double uniform(double low = 0, double high = 1) {
    return low + (high - low) * (static_cast<double>(next() >> 11) * 0x1p-53);
  }
  /// In [low, high], both included.
  int64_t between(int64_t low, int64_t high);
  bool chance(double probability) { return uniform() < probability; }
  double normal();

 private:
  uint64_t state_;
};

}  // namespace onnxfold
