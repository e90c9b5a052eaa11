#include "runtime/opencl/ops/winograd.h"

#include <array>

#include "core/base/checked.h"

namespace onnxfold::opencl {
namespace {

constexpr int64_t kPoints = 36;
/// With fewer channels, the transforms cost more than the products save.
constexpr int64_t kMinChannels = 32;
constexpr int64_t kMaxScratchElements = int64_t{1} << 28;

/// Three taps at the points 0, 1, -1, 2, -2 and infinity.
std::array<double, 6> transformTaps(double a, double b, double c) {
  return {a / 4, -(a + b + c) / 6, -(a - b + c) / 6, a / 24 + b / 12 + c / 6, a / 24 - b / 12 + c / 6, c};
}

/// [outputs, inputs, 3, 3] to [36, inputs, outputs].
void transformWeights(const Tensor& weights, std::span<std::byte> out) {
  const std::vector<float> taps = weights.toFloats();
  const int64_t outputs = weights.dim(0), inputs = weights.dim(1);
  auto* const transformed = reinterpret_cast<float*>(out.data());
  for (int64_t input = 0; input < inputs; ++input) {
    for (int64_t output = 0; output < outputs; ++output) {
      const float* g = &taps[(output * inputs + input) * 9];
      const std::array rows{transformTaps(g[0], g[1], g[2]), transformTaps(g[3], g[4], g[5]),
                            transformTaps(g[6], g[7], g[8])};
      for (int x = 0; x < 6; ++x) {
        const std::array<double, 6> column = transformTaps(rows[0][x], rows[1][x], rows[2][x]);
        for (int y = 0; y < 6; ++y) {
          transformed[((y * 6 + x) * inputs + input) * outputs + output] = static_cast<float>(column[y]);
        }
      }
    }
  }
}

int64_t tileCount(const Gemm& conv) {
  return conv.a.shape()[1] * ceilDiv(conv.window->y.out, 4) * ceilDiv(conv.window->x.out, 4);
}

Launch transformLaunch(const char* file, const Plane& plane) {
  Launch launch({"activations", file});
  plane.addTo(launch);
  launch.divisor("tilesDown", ceilDiv(plane.y.out, 4)).divisor("tilesAcross", ceilDiv(plane.x.out, 4));
  return launch;
}

Step lowerWinograd(StepBuilder step, const Gemm& conv, const Tensor& weights, const GemmTile& tile) {
  const int64_t tiles = tileCount(conv), inputs = weights.dim(1), outputs = weights.dim(0);
  const auto points = [](int64_t rows, int64_t columns) {
    return Layout::dense(ElementType::Float, {kPoints, rows, columns});
  };
  const Slot v = step.scratch(points(tiles, inputs)), m = step.scratch(points(tiles, outputs));
  const Slot u = packedSlot(weights, cat("winograd", weights.shape()), points(inputs, outputs), transformWeights);
  const AxisGroups batched{{}, {}, {0}, {1}, {2}};
  Gemm products{v.folded(batched), u.folded(batched), Epilogue()};
  products.epilogue.store(m.folded(batched), "sum");
  const auto multiply = planGemm(step, products, tile);

  return step.finish("", [=](const Binder& binder) {
    Launch before = transformLaunch("winograd_input", *conv.window);
    before.input("x", conv.a.folded({{1}, {2}, {3}, {4}}).bind(binder)).output("v", v.bind(binder));
    before.divisor("channels", inputs).items(tiles * inputs, std::min(binder.groupLimit, 128));
    Launch after = transformLaunch("winograd_output", *conv.window);
    after.input("m", m.bind(binder)).quadItems(tiles, outputs, std::min(binder.groupLimit, 64));
    conv.epilogue.addTo(after, binder);
    return std::vector{before, multiply(binder), after};
  });
}

}  // namespace

std::vector<Candidate> winogradCandidates(const StepBuilder& step, const Gemm& conv, const Tensor& weights) {
  const auto fits = [](const WindowAxis& axis) { return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1; };
  if (!conv.window || conv.window->transposed || !fits(conv.window->y) || !fits(conv.window->x)) return {};
  const GemmSizes sizes{kPoints, tileCount(conv), weights.dim(0), weights.dim(1)};
  const Device& device = step.context().device();
  const int64_t scratch = kPoints * sizes.rows * (sizes.columns + sizes.depth);
  if (std::min(sizes.columns, sizes.depth) < kMinChannels || scratch > kMaxScratchElements ||
      scratch * sizeof(float) > device.limits().bufferBytes / 4) {
    return {};
  }
  std::vector<Candidate> candidates;
  for (const GemmTile& tile : gemmTiles(sizes, device)) {
    candidates.push_back({"winograd, " + tile.name(),
                          [&step, &conv, &weights, tile] { return lowerWinograd(step, conv, weights, tile); }});
  }
  return candidates;
}

bool prefersWinograd(const Gemm& conv, const Context& context) {
  // Below this, two more launches and four times the weights cost more than is saved.
  constexpr int64_t kMinTiles = 16, kMinProductsPerUnit = 2'000'000;
  const GemmSizes sizes = conv.sizes();
  // Its products are in float, so they would leave the float16 tensor cores.
  if (sizes.type == ElementType::Float16 && context.device().limits().hasTensorCores) return false;
  return !context.shortLived && tileCount(conv) >= kMinTiles &&
         sizes.rows * sizes.columns * sizes.depth >= kMinProductsPerUnit * context.device().info().computeUnits;
}

}  // namespace onnxfold::opencl
