#pragma once

#include "core/builder/stream.h"

/// What a Stream takes. Windows are square and cover all spatial axes. Weights keep activations at their scale.
namespace onnxfold::layers {

/// Names the nodes and weights that follow.
struct Scope {
  const Value& addTo(Stream& stream) const;
  std::string name;
};

/// Zeros around the spatial axes.
struct Pad {
  explicit Pad(int64_t both) : before(both), after(both) {}
  Pad(int64_t first, int64_t last) : before(first), after(last) {}
  const Value& addTo(Stream& stream) const;

  int64_t before, after;
};

class Conv {
 public:
  Conv(int64_t channels, int64_t kernel) : channels_(channels), kernel_(kernel) {}
  /// One filter for each channel of the input.
  static Conv depthwise(int64_t kernel) { return {0, kernel}; }
  Conv& stride(int64_t step) {
    stride_ = step;
    return *this;
  }
  /// Padding as the Conv's own attribute.
  Conv& pads(int64_t amount) {
    pads_ = amount;
    return *this;
  }
  Conv& bias() {
    hasBias_ = true;
    return *this;
  }
  const Value& addTo(Stream& stream) const;

 private:
  int64_t channels_, kernel_, stride_ = 1, pads_ = 0;
  bool hasBias_ = false;
};

struct BatchNorm {
  const Value& addTo(Stream& stream) const;
  /// About what it multiplies by. Below 1, it keeps sums of residual branches from growing.
  double gain = 1;
};

struct Relu {
  const Value& addTo(Stream& stream) const;
};

struct Relu6 {
  const Value& addTo(Stream& stream) const;
};

struct MaxPool {
  const Value& addTo(Stream& stream) const;
  int64_t kernel = 2, stride = 1;
};

struct AveragePool {
  const Value& addTo(Stream& stream) const;
  int64_t kernel = 2, stride = 1;
};

struct GlobalAveragePool {
  const Value& addTo(Stream& stream) const;
};

struct Flatten {
  const Value& addTo(Stream& stream) const;
};

/// Fully connected, with a bias.
struct Dense {
  const Value& addTo(Stream& stream) const;
  int64_t features = 0;
};

struct Add {
  const Value& addTo(Stream& stream) const;
  Stream other;
};

/// Goes on with the branches' channels, one after the other.
struct Concat {
  const Value& addTo(Stream& stream) const;
  std::vector<Stream> branches;
};

}  // namespace onnxfold::layers
