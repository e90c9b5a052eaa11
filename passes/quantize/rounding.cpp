#include "passes/quantize/rounding.h"

#include <Eigen/Cholesky>
#include <algorithm>
#include <numeric>

#include "core/base/checked.h"
#include "core/base/random.h"

namespace onnxfold::quantize {
namespace {

using Matrix = Eigen::MatrixXf;
using Array = Eigen::ArrayXf;

constexpr int64_t kOutside = -1;
/// 255 times this is the last multiple that an int16 holds.
constexpr int kLargestPair = 128;
constexpr float kSmallestScale = 0x1p-50F;

/// For some windows of an image, where each tap lies in the first channel.
Ints tapOffsets(const Layer& layer, const Shape& shape, int64_t windows, Random& random) {
  const Window window = *read<ConvParams>(*layer.node).window.withExplicitPads(Dims(shape.begin() + 2, shape.end()));
  Ints sizes;
  for (size_t axis = 0; axis < window.rank(); ++axis) sizes.push_back(window.outputSize(axis, shape[axis + 2]).value());
  const int64_t total = shape[0] * elementCount(sizes), taken = std::min(total, windows);
  Ints offsets;
  for (int64_t i = 0; i < taken; ++i) {
    const int64_t place = random.between(i * total / taken, (i + 1) * total / taken - 1);
    for (int64_t tap = 0; tap < layer.taps(); ++tap) {
      int64_t offset = 0, stride = 1, placeLeft = place, tapLeft = tap;
      bool isInside = true;
      for (size_t axis = window.rank(); axis-- > 0;) {
        const int64_t at = placeLeft % sizes[axis] * window.strides[axis] - window.padsBegin[axis] +
                           tapLeft % window.kernel[axis] * window.dilations[axis];
        isInside = isInside && at >= 0 && at < shape[axis + 2];
        offset += at * stride;
        stride *= shape[axis + 2];
        placeLeft /= sizes[axis];
        tapLeft /= window.kernel[axis];
      }
      offsets.push_back(isInside ? offset + placeLeft * stride * shape[1] : kOutside);
    }
  }
  return offsets;
}

Ints rowOffsets(int64_t total, int64_t depth, int64_t windows, Random& random) {
  Ints offsets(std::min(total, windows));
  const int64_t taken = std::ssize(offsets);
  for (int64_t i = 0; i < taken; ++i)
    offsets[i] = depth * random.between(i * total / taken, (i + 1) * total / taken - 1);
  return offsets;
}

class Rounder {
 public:
  Rounder(const Layer& layer, WeightFormat format)
      : layer_(layer),
        format_(format),
        held_(layer.matrix().materialized()),
        weights_(held_.values<float>()),
        rows_(layer.rows()),
        depth_(layer.depth()),
        block_(format.block > 0 ? format.block : depth_),
        blocks_(ceilDiv(depth_, block_)),
        levels_(weights_.size()),
        scales_(rows_ * blocks_) {
    highest_ = (1 << (format.bits - 1)) - 1;
    // With an odd number of channels, kernels differ in which weights they pair.
    if (format.boundsPairs && layer.taps() > 1 && layer.groupChannels() % 2 == 1) highest_ = kLargestPair / 2.F;
    lowest_ = format.bits == 4 ? -highest_ - 1 : -highest_;
  }

  /// `importance` is the mean square of what each column multiplies.
  void chooseScales(const Array& importance, const std::vector<float>& floors) {
    for (int64_t row = 0; row < rows_; ++row) {
      for (int64_t block = 0; block < blocks_; ++block) {
        const int64_t start = block * block_, size = std::min(block_, depth_ - start);
        const Eigen::Map<const Array> part(&weights_[row * depth_ + start], size);
        const float scale = format_.bits == 4 ? searchedScale(part, importance.segment(start, size)) : fullScale(part);
        scales_[row * blocks_ + block] = std::abs(scale) > floors[row] ? scale : floors[row];
      }
    }
  }

  void roundToNearest(const Ints& columns) {
    for (int64_t row = 0; row < rows_; ++row) {
      for (const int64_t column : columns) round(row, column, weights_[row * depth_ + column]);
    }
  }

  /// With moments = L L', the output's squared error is |E L|^2 for the weights' errors E. Its column j depends only
  /// on the errors from j on, so going backwards each weight can cancel what those behind it have left there.
  void roundInTurn(const Ints& columns, const Matrix& lower) {
    constexpr int64_t kRows = 256, kPanel = 32;
    const int64_t size = std::ssize(columns);
    for (int64_t first = 0; first < rows_; first += kRows) {
      const int64_t count = std::min(kRows, rows_ - first);
      Matrix errors(count, size), left;
      for (int64_t end = size; end > 0; end -= kPanel) {
        const int64_t start = std::max<int64_t>(0, end - kPanel);
        left.noalias() = errors.rightCols(size - end) * lower.block(end, start, size - end, end - start);
        for (int64_t j = end - 1; j >= start; --j) {
          for (int64_t i = 0; i < count; ++i) {
            const float weight = weights_[(first + i) * depth_ + columns[j]];
            errors(i, j) = weight - round(first + i, columns[j], weight + left(i, j - start) / lower(j, j));
          }
          for (int64_t k = start; k < j; ++k) left.col(k - start) += errors.col(j) * lower(j, k);
        }
      }
    }
  }

  void correct(std::vector<float>& bias, const TensorStatistics& data) const {
    const int64_t channels = layer_.groupChannels();
    std::vector<double> means(data.channels().size());
    for (size_t i = 0; i < means.size(); ++i) means[i] = data.mean(i);
    for (int64_t row = 0; row < rows_; ++row) {
      const double* mean = &means[layer_.firstChannel(row)];
      double shift = 0;
      for (int64_t column = 0, at = row * depth_; column < depth_; ++column, ++at)
        shift += (levels_[at] * scaleAt(row, column) - weights_[at]) * mean[column % channels];
      bias[row] -= static_cast<float>(shift);
    }
  }

  IntegerWeights finish(std::vector<float> bias) const {
    return {Tensor::of({rows_, depth_}, levels_), Tensor::of({rows_, blocks_}, scales_), format_, std::move(bias)};
  }

 private:
  float scaleAt(int64_t row, int64_t column) const { return scales_[row * blocks_ + column / block_]; }

  float fullScale(const Eigen::Map<const Array>& part) const {
    float scale = part.abs().maxCoeff() / highest_;
    for (int64_t i = 0; format_.boundsPairs && i + 1 < part.size(); i += 2)
      scale = std::max(scale, std::abs(part[i] + part[i + 1]) / kLargestPair);
    return scale;
  }

  /// The scale's sign puts the largest weight on the side that has one level more.
  float searchedScale(const Eigen::Map<const Array>& part, const Eigen::Ref<const Array>& importance) const {
    Eigen::Index place = 0;
    if (part.abs().maxCoeff(&place) < kSmallestScale) return 0;
    float best = 0, least = INFINITY;
    for (const float level : {-8.F, -7.F, -7.4F, -7.7F, -8.3F, -8.6F, -9.F, -9.5F, 7.F, 7.4F}) {
      const float scale = part[place] / level;
      const float error =
          (((part * (1 / scale)).max(lowest_).min(highest_).rint() * scale - part).square() * importance).sum();
      if (error >= least) continue;
      least = error;
      best = scale;
    }
    return best;
  }

  /// Gives the number that the level stands for. A neighbour that is not yet rounded counts as 0.
  float round(int64_t row, int64_t column, float wanted) {
    const int64_t neighbour = column ^ 1;
    const float beside = format_.boundsPairs && neighbour < depth_ ? levels_[row * depth_ + neighbour] : 0;
    const float scale = scaleAt(row, column);
    const float low = std::max(lowest_, -kLargestPair - beside), high = std::min(highest_, kLargestPair - beside);
    const float level = std::rint(std::min(high, std::max(low, wanted / scale)));
    levels_[row * depth_ + column] = static_cast<int8_t>(level);
    return level * scale;
  }

  const Layer& layer_;
  WeightFormat format_;
  Tensor held_;
  std::span<const float> weights_;
  int64_t rows_, depth_, block_, blocks_;
  float lowest_ = 0, highest_ = 0;
  std::vector<int8_t> levels_;
  std::vector<float> scales_;
};

Ints columnsOf(const Layer& layer, const Moments::Block& block) {
  Ints columns;
  for (int64_t tap = 0; tap < layer.taps(); ++tap) {
    for (int64_t i = 0; i < block.channels; ++i)
      columns.push_back(tap * layer.groupChannels() + block.firstChannel + i);
  }
  return columns;
}

/// The moments as they may be trusted after so few windows.
Matrix dampened(const Moments::Block& block, int64_t size, int64_t windows) {
  Matrix moments = Eigen::Map<const Matrix>(block.sums.data(), size, size).selfadjointView<Eigen::Lower>();
  moments /= std::max(moments.diagonal().mean(), kSmallestScale);
  const float doubt = static_cast<float>(size) / static_cast<float>(windows);
  moments.diagonal() = moments.diagonal().array() * (1 + 0.25F * doubt) + 0.01F * (1 + doubt);
  return moments;
}

void roundBlock(Rounder& rounder, const Ints& columns, const Matrix& moments) {
  // The columns that matter most are rounded first, while the others can still make up for them.
  Ints order(columns.size()), sorted;
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int64_t i) { return moments(i, i); });
  for (const int64_t i : order) sorted.push_back(columns[i]);
  const Eigen::LLT<Matrix> cholesky(moments(order, order));
  if (cholesky.info() != Eigen::Success) return rounder.roundToNearest(columns);
  rounder.roundInTurn(sorted, cholesky.matrixL());
}

}  // namespace

Moments::Moments(Layer layer, int64_t blockDepth) : layer_(std::move(layer)) {
  const int64_t channels = layer_.groupChannels();
  const int64_t parts = ceilDiv(channels, std::max<int64_t>(1, blockDepth / layer_.taps()));
  for (int64_t i = 0; i < parts; ++i) {
    const int64_t first = channels * i / parts, count = channels * (i + 1) / parts - first;
    blocks_.push_back({first, count, std::vector<float>(checkedMul(count * layer_.taps(), count * layer_.taps()))});
  }
}

void Moments::add(const Tensor& data, int64_t windows) {
  if (data.size() == 0) return;
  Random random(count_);
  const int64_t taps = layer_.taps(), channels = layer_.groupChannels();
  const Ints offsets = layer_.isImage() ? tapOffsets(layer_, data.shape(), windows, random)
                                        : rowOffsets(data.size() / channels, channels, windows, random);
  const int64_t taken = std::ssize(offsets) / taps,
                stride = layer_.isImage() ? data.size() / data.dim(0) / channels : 1;
  const std::span<const float> numbers = data.values<float>();
  for (Block& block : blocks_) {
    const int64_t size = taps * block.channels;
    Matrix seen(size, taken);
    float* next = seen.data();
    for (const int64_t offset : offsets) {
      for (int64_t i = 0; i < block.channels; ++i)
        *next++ = offset == kOutside ? 0 : numbers[offset + (block.firstChannel + i) * stride];
    }
    if (!seen.allFinite()) continue;
    Eigen::Map<Matrix>(block.sums.data(), size, size).selfadjointView<Eigen::Lower>().rankUpdate(seen);
  }
  count_ += taken;
}

IntegerWeights roundWeights(const Layer& layer, WeightFormat format, const Moments* moments,
                            const TensorStatistics* data) {
  if (moments != nullptr && moments->count() == 0) moments = nullptr;
  Rounder rounder(layer, format);
  std::vector<float> bias = layer.bias(), floors(layer.rows(), kSmallestScale);
  // The bias is added in 32 bits, in steps of the product of the two scales, and the data's may be 1/3000 of its range.
  for (size_t row = 0; data != nullptr && data->magnitude() > 0 && format.block == 0 && row < bias.size(); ++row)
    floors[row] = std::max<double>(kSmallestScale, std::abs(bias[row]) / (data->magnitude() / 3000 * 0x1p30));
  Array importance = Array::Ones(layer.depth());
  std::vector<Matrix> blocks;
  for (size_t i = 0; moments != nullptr && i < moments->blocks().size(); ++i) {
    const Ints columns = columnsOf(layer, moments->blocks()[i]);
    importance(columns) =
        blocks.emplace_back(dampened(moments->blocks()[i], std::ssize(columns), moments->count())).diagonal();
  }
  rounder.chooseScales(importance.sqrt(), floors);
  for (size_t i = 0; i < blocks.size(); ++i) roundBlock(rounder, columnsOf(layer, moments->blocks()[i]), blocks[i]);
  if (blocks.empty()) {
    Ints columns(layer.depth());
    std::iota(columns.begin(), columns.end(), 0);
    rounder.roundToNearest(columns);
  }
  if (data != nullptr && data->hasChannelsOn(layer.channelAxis()) && !layer.node->is(Op::MatMul))
    rounder.correct(bias, *data);
  return rounder.finish(std::move(bias));
}

}  // namespace onnxfold::quantize
