// Times the CPU kernels on layers of well-known networks, and prints Markdown tables.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <map>

#include "core/base/checked.h"
#include "core/base/random.h"
#include "core/base/stopwatch.h"
#include "core/builder/builder.h"
#include "core/ops/nn_params.h"
#include "core/ops/tensor_params.h"
#include "runtime/cpu/cpu_backend.h"
#include "runtime/session/session.h"

namespace onnxfold {
namespace {

struct Layer {
  const char* name;
  /// The side of the input; for a plain product, the number of rows.
  int64_t size;
  int64_t inputs, outputs;
  /// 0 for a plain product.
  int64_t kernelHeight = 0, kernelWidth = 0;
  int64_t stride = 1, groups = 1;
};

constexpr Layer kLayers[] = {
    {"GEMM 1024 cubed", 1024, 1024, 1024},
    {"BERT feed-forward", 128, 256, 1024},
    {"ViT projection", 197, 192, 576},
    {"Whisper feed-forward", 1500, 1536, 384},
    {"ResNet classifier", 1, 2048, 1000},
    {"ResNet stem", 224, 3, 64, 7, 7, 2},
    {"ResNet 1x1, 56", 56, 64, 256, 1, 1},
    {"ResNet 1x1, 14", 14, 1024, 256, 1, 1},
    {"ResNet 1x1, 7", 7, 512, 2048, 1, 1},
    {"ResNet 3x3, 56", 56, 64, 64, 3, 3},
    {"ResNet 3x3, 28", 28, 128, 128, 3, 3},
    {"ResNet 3x3, 14", 14, 256, 256, 3, 3},
    {"ResNet 3x3, 7", 7, 512, 512, 3, 3},
    {"ResNet 3x3, stride 2", 56, 128, 128, 3, 3, 2},
    {"ResNeXt grouped", 14, 512, 512, 3, 3, 1, 32},
    {"DenseNet 3x3", 56, 128, 32, 3, 3},
    {"Inception 3x3", 147, 32, 64, 3, 3},
    {"Inception 5x5", 35, 48, 64, 5, 5},
    {"Inception 1x7", 17, 160, 160, 1, 7},
    {"MobileNet stem", 224, 3, 32, 3, 3, 2},
    {"MobileNet expand", 112, 16, 96, 1, 1},
    {"MobileNet project", 56, 144, 24, 1, 1},
    {"MobileNet depthwise, 112", 112, 32, 32, 3, 3, 1, 32},
    {"MobileNet depthwise, stride 2", 112, 96, 96, 3, 3, 2, 96},
    {"MobileNet depthwise, 14", 14, 576, 576, 3, 3, 1, 576},
    {"EfficientNet depthwise 5x5", 14, 672, 672, 5, 5, 1, 672},
    {"PNASNet depthwise 5x5", 42, 216, 216, 5, 5, 1, 216},
    {"ConvNeXt depthwise 7x7", 56, 40, 40, 7, 7, 1, 40},
};

/// One row times weights in blocks of 32, which no cache holds.
struct BlockProduct {
  static constexpr int64_t kDepth = 4096, kBlock = 32, kLevelBytes = int64_t{256} << 20;

  const char* name;
  int64_t bits;
};

constexpr BlockProduct kBlockProducts[] = {{"4-bit weights, one row", 4}, {"8-bit weights, one row", 8}};

Tensor randomTensor(const Shape& shape) {
  Random random(1);
  std::vector<float> values(elementCount(shape));
  for (float& value : values) value = static_cast<float>(random.uniform(-1, 1));
  return Tensor::of(shape, values);
}

/// Inside a network a layer finds its input as NHWC, so here it is transposed for free.
Model modelOf(const Layer& layer, Feed& feed) {
  Builder graph;
  const auto input = [&](const Shape& shape) {
    feed["x"] = randomTensor(shape);
    return &graph.input("x", ElementType::Float, Dims(shape.begin(), shape.end()));
  };
  if (layer.kernelHeight == 0) {
    const Value& weights = graph.constant(randomTensor({layer.inputs, layer.outputs}));
    graph.output("y", graph.add(Op::MatMul, {input({layer.size, layer.inputs}), &weights}));
    return graph.finish();
  }
  const Value* x = layer.inputs == 3 ? input({1, 3, layer.size, layer.size})
                                     : &graph.add(Op::Transpose, {input({1, layer.size, layer.size, layer.inputs})},
                                                  TransposeParams{{0, 3, 1, 2}});
  const Ints pads{layer.kernelHeight / 2, layer.kernelWidth / 2};
  const Window window{{layer.kernelHeight, layer.kernelWidth}, {layer.stride, layer.stride}, {1, 1}, pads, pads};
  const Value& weights =
      graph.constant(randomTensor({layer.outputs, layer.inputs / layer.groups, layer.kernelHeight, layer.kernelWidth}));
  const Value& y = graph.add(Op::Conv, {x, &weights, &graph.constant(randomTensor({layer.outputs}))},
                             ConvParams{window, layer.groups});
  graph.output("y", graph.add(Op::Transpose, {&graph.add(Op::Relu, {&y})}, TransposeParams{{0, 2, 3, 1}}));
  return graph.finish();
}

/// The fastest run of the step that does the arithmetic.
StepProfile timeLayer(const Layer& layer, const RuntimeOptions& options) {
  Feed feed;
  const Model model = modelOf(layer, feed);
  const std::unique_ptr<Runner> runner = makeRunner(model, options);
  StepProfile best;
  const auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds(150);
  for (int run = 0; run < 10 || std::chrono::steady_clock::now() < end; ++run) {
    const StepProfile step = std::ranges::max(runner->profile(feed), {}, &StepProfile::flops);
    if (run == 0 || step.ms < best.ms) best = step;
  }
  return best;
}

/// Reads one word of each cache line, in several streams at once.
template <int kStreams>
double readingMs(const Tensor& bytes, int64_t prefetchDistance) {
  constexpr int64_t kLine = 64;
  const int64_t length = bytes.size() / kStreams;
  const std::byte* start = bytes.bytes().data();
  const Stopwatch watch;
  for (int64_t offset = 0; offset < length; offset += kLine) {
#pragma GCC unroll 8
    for (int stream = 0; stream < kStreams; ++stream) {
      const std::byte* line = start + stream * length + offset;
      if (prefetchDistance > 0 && offset + prefetchDistance < length) __builtin_prefetch(line + prefetchDistance);
      [[maybe_unused]] const std::byte read = *static_cast<const volatile std::byte*>(line);
    }
  }
  return watch.ms();
}

/// The product and the fastest of several ways to only read take turns.
void timeBlockProduct(const BlockProduct& product, const RuntimeOptions& options) {
  constexpr int64_t kDepth = BlockProduct::kDepth, kBlocks = kDepth / BlockProduct::kBlock;
  const int64_t columns = BlockProduct::kLevelBytes * 8 / product.bits / kDepth;
  AlignedBuffer buffer(BlockProduct::kLevelBytes);
  Random random(1);
  std::generate_n(buffer.as<uint64_t>(), buffer.size() / sizeof(uint64_t), [&] { return random.next(); });
  const Tensor levels = Tensor::owning(ElementType::UInt8, {columns, kBlocks, BlockProduct::kBlock * product.bits / 8},
                                       std::move(buffer));
  const Tensor scales = randomTensor({columns * kBlocks});
  Builder graph;
  NodeDraft draft = graph.draft(Op::MatMulNBits, {&graph.input("x", ElementType::Float, {1, kDepth}),
                                                  &graph.constant(levels), &graph.constant(scales)});
  draft.attributes.setInt("K", kDepth)
      .setInt("N", columns)
      .setInt("bits", product.bits)
      .setInt("block_size", BlockProduct::kBlock);
  graph.output("y", graph.addNode(std::move(draft)).output());
  const Model model = graph.finish();
  const std::unique_ptr<Runner> runner = makeRunner(model, options);
  Feed feed;
  feed["x"] = randomTensor({1, kDepth});
  double ms = std::numeric_limits<double>::infinity(), reading = ms;
  for (int round = 0; round < 10; ++round) {
    for (int64_t distance : {0, 4096, 16384}) {
      ms = std::min(ms, std::ranges::max(runner->profile(feed), {}, &StepProfile::ms).ms);
      reading = std::min(
          {reading, readingMs<1>(levels, distance), readingMs<2>(levels, distance), readingMs<4>(levels, distance)});
    }
  }
  const double rate = static_cast<double>(levels.bytes().size() + scales.bytes().size()) / ms / 1e6,
               bandwidth = static_cast<double>(levels.size()) / reading / 1e6;
  std::printf("| %s | %.2f | %.1f | %.1f | %.0f%% |\n", product.name, ms, rate, bandwidth, 100 * rate / bandwidth);
}

int benchmark(std::span<char*> arguments) {
  std::map<std::string, std::string> flags{{"--isa", ""}, {"--threads", "1"}, {"--only", ""}};
  for (size_t i = 0; i < arguments.size(); i += 2) {
    require(flags.contains(arguments[i]) && i + 1 < arguments.size(),
            "usage: kernel_benchmark [--isa NAME] [--threads N] [--only TEXT]");
    flags[arguments[i]] = arguments[i + 1];
  }
  const RuntimeOptions options{.threads = static_cast<int>(std::strtol(flags["--threads"].c_str(), nullptr, 10)),
                               .isa = flags["--isa"]};
  require(options.threads > 0, "--threads takes a positive number");
  const auto isWanted = [&](std::string_view name) { return name.find(flags["--only"]) != std::string_view::npos; };
  if (std::ranges::any_of(kLayers, isWanted, &Layer::name))
    std::printf("| layer | method | ms | GFLOP/s | share of the peak |\n| --- | --- | ---: | ---: | ---: |\n");
  for (const Layer& layer : kLayers) {
    if (!isWanted(layer.name)) continue;
    const StepProfile step = timeLayer(layer, options);
    // The clock rate drifts, so the peak is measured beside each layer.
    const double rate = step.flops / step.ms / 1e6, peak = measureCpuPeak(options.isa) * options.threads;
    std::printf("| %s | %s | %.3f | %.1f | %.0f%% |\n", layer.name, step.kernel.c_str(), step.ms, rate,
                100 * rate / peak);
  }
  if (std::ranges::any_of(kBlockProducts, isWanted, &BlockProduct::name))
    std::printf("\n| product | ms | GB/s | one core's bandwidth | share |\n| --- | ---: | ---: | ---: | ---: |\n");
  for (const BlockProduct& product : kBlockProducts) {
    if (isWanted(product.name)) timeBlockProduct(product, options);
  }
  return 0;
}

}  // namespace
}  // namespace onnxfold

int main(int argc, char** argv) {
  try {
    return onnxfold::benchmark({argv + 1, argv + argc});
  } catch (const onnxfold::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 2;
  }
}
