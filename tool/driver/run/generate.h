#pragma once

#include <optional>

#include "tool/driver/run/inputs.h"
#include "tool/driver/run/kv_cache.h"

namespace onnxfold {

using InputShapes = std::map<std::string, Shape>;

/// Attempt 0 has usual sizes and values, attempt 1 odd ones, and the later ones suit graphs that refuse those.
constexpr int kAttempts = 8;

/// How to generate a sample. What is not set follows from the attempt.
struct SampleStyle {
  enum class Signs { Mixed, Positive, Negative };
  enum class Padding { None, Right, Left, Both };
  /// Any share from 0 to 1, or 0 and minus infinity with no view of later tokens.
  enum class FloatMasks { Soft, Additive };

  int attempt = 0;
  /// Other random numbers in the same style.
  int draw = 0;

  /// If not empty, the shape of every input.
  InputShapes shapes;
  /// The size of axis 0, and of the other dynamic axes.
  std::optional<int64_t> batch, length;
  /// For a decoder: how many tokens are cached, and how many are new.
  std::optional<int64_t> cachedTokens, newTokens;

  /// A factor on all numbers that are no indices, masks or sizes.
  double gain = 1;
  std::optional<Signs> signs;
  /// With Both, the rows of a batch alternate.
  std::optional<Padding> padding;
  /// If not set, a float mask holds ones and zeros.
  std::optional<FloatMasks> floatMasks;
  /// Bit i turns on the graph's i-th input that is a switch.
  std::optional<uint64_t> switches;
  /// Values to scatter over an input. One with few elements takes the first ones.
  std::map<std::string, std::vector<double>> injected;
};

/// Generates inputs for one model, which needs its facts. Both arguments must outlive it.
class SampleGenerator {
 public:
  SampleGenerator(const Model& model, const InputOptions& options)
      : model_(model), options_(options), cache_(findKvCache(*model.graph)) {}

  /// The shapes of the inputs that `given` lacks.
  InputShapes chooseShapes(const SampleStyle& style = {}, const Feed& given = {}) const;
  /// Inputs that the graph accepts. Those in `given` are kept.
  Sample generate(const SampleStyle& style = {}, Feed given = {}) const;

  const Model& model() const { return model_; }
  const KvCache& cache() const { return cache_; }

 private:
  const Model& model_;
  const InputOptions& options_;
  KvCache cache_;
};

/// Whether an output's size depends on the data, as that of speech does.
bool growsWithData(const Graph& graph);
/// Whether the graph turns a row of tokens into an output of such a size. Each token may become thousands of numbers.
bool expandsTokens(const Graph& graph);

}  // namespace onnxfold
