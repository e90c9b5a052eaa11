#pragma once

#include <ctime>

namespace onnxfold {

/// On the monotonic clock. It spares its users <chrono>, which is slow to compile.
class Stopwatch {
 public:
  double ms() const { return now() - start_; }

 private:
  static double now() {
    timespec time{};
    clock_gettime(CLOCK_MONOTONIC, &time);
    return static_cast<double>(time.tv_sec) * 1e3 + static_cast<double>(time.tv_nsec) * 1e-6;
  }

  double start_ = now();
};

}  // namespace onnxfold
