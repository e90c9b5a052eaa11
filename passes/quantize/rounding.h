#pragma once

#include "passes/quantize/layer.h"
#include "passes/quantize/statistics.h"

namespace onnxfold::quantize {

/// The second moments of what a layer's matrix multiplies. Only those within a block of channels are kept.
class Moments {
 public:
  struct Block {
    int64_t firstChannel = 0, channels = 0;
    /// The lower triangle of a square, by columns. Its index runs over the taps, and within each over the channels.
    std::vector<float> sums;
  };

  /// The layer has one group. A block has at most `blockDepth` of its columns.
  Moments(Layer layer, int64_t blockDepth);

  /// Takes at most `windows` of the pixels or tokens.
  void add(const Tensor& data, int64_t windows);

  const std::vector<Block>& blocks() const { return blocks_; }
  int64_t count() const { return count_; }

 private:
  Layer layer_;
  std::vector<Block> blocks_;
  int64_t count_ = 0;
};

struct WeightFormat {
  int bits = 8;
  /// The columns that share a scale; 0 for all.
  int64_t block = 0;
  /// Without VNNI, x86 adds the products of two neighbours in 16 bits, which then must not saturate.
  bool boundsPairs = false;
};

struct IntegerWeights {
  /// int8 in the shape of the matrix, and a float for each row and block.
  Tensor levels, scales;
  WeightFormat format;
  /// The layer's own, less the mean error that rounding has brought.
  std::vector<float> bias;
};

/// With moments, each weight is rounded so as to make up for the errors of those before it (GPTQ).
/// They and the data's statistics may be null.
IntegerWeights roundWeights(const Layer& layer, WeightFormat format, const Moments* moments,
                            const TensorStatistics* data);

}  // namespace onnxfold::quantize
