#include <cstring>

#include "runtime/cpu/ops/integer_layer.h"
#include "runtime/cpu/ops/loop_nest.h"
#include "runtime/cpu/ops/quantization.h"

namespace onnxfold::cpu {
namespace {

constexpr int64_t kTallestKernel = 16;
/// Beyond these most of the interleaved pixels would not be read.
constexpr int64_t kWidestExtent = 128, kLongestStride = 8;

/// [channel, row, tap], less their zero points.
Ints centeredWeights(const IntegerLayer& layer) {
  Ints weights = layer.weights->constant()->toInts();
  const size_t taps = weights.size() / layer.columns;
  for (size_t i = 0; i < weights.size(); ++i) weights[i] -= layer.weightZeros[i / taps];
  return weights;
}

class IntegerDepthwise final : public Kernel {
 public:
  IntegerDepthwise(const IntegerLayer& layer, const CpuContext& context, Step& step)
      : context_(context),
        layer_(layer),
        window_(*layer.window),
        in_(*layer.input),
        out_(*layer.output),
        centered_(centeredWeights(layer)) {
    const bool wide =
        std::ranges::any_of(centered_, [](int64_t weight) { return weight != static_cast<int8_t>(weight); });
    kernel_ = integerDepthwiseKernel(context.isa, in_.channels, wide);
    const int64_t perGroup = elementsPerGroup(kernel_.format);
    const auto zero = static_cast<uint8_t>(layer.inputZero ? layer.inputZero->constant()->intAt(0) : 0);
    zeroValue_ = activationValue(zero, layer.input->type(), kernel_.format);
    row_ = {.rowGroups = (window_.kernel[0] + perGroup - 1) / perGroup,
            .channels = in_.channels,
            .width = in_.width,
            .zero = zero,
            .flip = flipFor(layer.input->type(), kernel_.format),
            .taps = window_.kernel[1],
            .stride = window_.strides[1],
            .dilation = window_.dilations[1],
            .narrowing = layer.narrowing};
    constexpr int64_t kGroupsInCache = 3072, kPixels = IntegerDepthwiseRow::kSparePixels + 1;
    chunk_ = std::max<int64_t>(1, kGroupsInCache / (row_.rowGroups * kernel_.block * row_.stride * kPixels)) * kPixels;
    workerGroups_ = (chunk_ * row_.stride + window_.extent(1)) * row_.rowGroups * kernel_.block;
    step.scratchBytes = context.pool.threads() * workerGroups_ * sizeof(int32_t);
  }

  void prepare(const KernelBindings& bindings) override {
    input_ = bindings.inputs[0].host<uint8_t>();
    row_.out = bindings.outputs[0].host<uint8_t>();
    row_.scratch = bindings.scratch.host<int32_t>();
    padding_.assign(in_.width * in_.channels, row_.zero);
    const int64_t places = (in_.channels + kernel_.block - 1) / kernel_.block * kernel_.block;
    weights_ = AlignedBuffer(places * (row_.taps * row_.rowGroups + 3) * sizeof(int32_t));
    std::memset(weights_.data(), 0, weights_.size());
    int32_t* starts = weights_.as<int32_t>() + places * row_.taps * row_.rowGroups;
    auto* scales = reinterpret_cast<float*>(starts + places);
    for (int64_t block = 0; block < places; block += kernel_.block) {
      const int64_t first = std::max<int64_t>(0, std::min(block, in_.channels - kernel_.block));
      for (int64_t i = 0; i < std::min(kernel_.block, in_.channels); ++i) {
        const int64_t channel = first + i, place = block + kernel_.placeOf(i);
        const int64_t sum =
            packChannel(channel, weights_.as<int32_t>() + block * row_.taps * row_.rowGroups + kernel_.placeOf(i));
        starts[place] = static_cast<int32_t>(layer_.bias[channel] - zeroValue_ * sum);
        scales[place] = layer_.scale[channel];
        scales[places + place] = layer_.offset[channel];
      }
    }
    row_.weights = weights_.as<int32_t>();
    row_.terms = {starts, scales, scales + places};
    centered_ = Ints();
  }

  void run() override {
    const int64_t lines = out_.batch * out_.height, chunks = (out_.width + chunk_ - 1) / chunk_;
    const double cost = 0.04 * static_cast<double>(lines * out_.width * out_.channels * row_.taps * row_.rowGroups);
    splitRange(context_, lines * chunks, cost, [&](int64_t first, int64_t end, int worker) {
      for (int64_t index = first; index < end; ++index) runChunk(index / chunks, index % chunks * chunk_, worker);
    });
  }

 private:
  /// Gives the sum of the weights.
  int64_t packChannel(int64_t channel, int32_t* out) const {
    const int64_t perGroup = elementsPerGroup(kernel_.format), bits = 32 / perGroup;
    const int64_t* weight = centered_.data() + channel * window_.kernel[0] * row_.taps;
    int64_t sum = 0;
    for (int64_t row = 0; row < window_.kernel[0]; ++row) {
      for (int64_t tap = 0; tap < row_.taps; ++tap, ++weight) {
        const int64_t field = (*weight & ((1 << bits) - 1)) << (row % perGroup * bits);
        out[(tap * row_.rowGroups + row / perGroup) * kernel_.block] |= static_cast<int32_t>(field);
        sum += *weight;
      }
    }
    return sum;
  }

  void runChunk(int64_t line, int64_t x, int worker) const {
    const uint8_t* rows[kTallestKernel];
    const int64_t image = line / out_.height, top = line % out_.height * window_.strides[0] - window_.padsBegin[0];
    for (int64_t i = 0; i < row_.rowGroups * elementsPerGroup(kernel_.format); ++i) {
      const int64_t y = top + std::min(i, window_.kernel[0] - 1) * window_.dilations[0];
      rows[i] =
          y >= 0 && y < in_.height ? input_ + (image * in_.height + y) * in_.width * in_.channels : padding_.data();
    }
    IntegerDepthwiseRow row = row_;
    row.rows = rows;
    row.firstPixel = x * row.stride - window_.padsBegin[1];
    row.out += (line * out_.width + x) * out_.channels;
    row.outputs = std::min(chunk_, out_.width - x);
    row.scratch += worker * workerGroups_;
    kernel_.run(row);
  }

  CpuContext context_;
  IntegerLayer layer_;
  Window window_;
  ImageShape in_, out_;
  Ints centered_;
  IntegerDepthwiseKernel kernel_{};
  /// All that the chunks have in common.
  IntegerDepthwiseRow row_;
  int64_t zeroValue_ = 0;
  /// Output pixels per call, and the room that their input takes.
  int64_t chunk_ = 0, workerGroups_ = 0;
  AlignedBuffer weights_;
  std::vector<uint8_t> padding_;
  const uint8_t* input_ = nullptr;
};

}  // namespace

bool isIntegerDepthwise(const IntegerLayer& layer) {
  if (!layer.window || !isByte(layer.output->type()) || (layer.inputZero && !layer.inputZero->constant())) return false;
  const Window& window = *layer.window;
  return layer.convolutionGroups == layer.columns && layer.convolutionGroups == ImageShape(*layer.input).channels &&
         window.kernel[0] <= kTallestKernel && window.extent(1) <= kWidestExtent && window.strides[1] <= kLongestStride;
}

Step lowerIntegerDepthwise(const IntegerLayer& layer, const CpuContext& context) {
  Step step{.nodes = layer.nodes,
            .inputs = {layerOperand(layer, *layer.input)},
            .outputs = {layerOperand(layer, *layer.output)},
            .method = "int8 depthwise"};
  step.kernel = std::make_unique<IntegerDepthwise>(layer, context, step);
  return step;
}

}  // namespace onnxfold::cpu
