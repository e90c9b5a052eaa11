#include <algorithm>

#include "runtime/opencl/ops/operators.h"
#include "runtime/opencl/ops/product.h"
#include "runtime/opencl/ops/winograd.h"

namespace onnxfold::opencl {
namespace {

/// With fewer channels, as in a first layer, the input is read as it lies instead of being reordered.
constexpr int64_t kMinChannelsToReorder = 8;
/// The depthwise kernel is unrolled over all taps.
constexpr int64_t kMaxDepthwiseTaps = 81;

struct Geometry {
  Plane plane;
  int64_t groups = 1;
  ActivationParams activation;
};

Geometry geometryOf(const Node& node) {
  const Shape input = shapeOf(node.input(0)), output = shapeOf(node.output());
  if (!node.is(Op::ConvTranspose)) {
    const auto params = read<ConvParams>(node);
    return {Plane::of(resolvedWindow(params.window, input), input, output), params.group, params.activation};
  }
  const auto params = read<ConvTransposeParams>(node).withExplicitPads({input.begin() + 2, input.end()});
  Plane plane = Plane::of(params.window, input, output);
  plane.transposed = true;
  return {plane, params.group};
}

bool isPointwise(const Plane& plane) {
  const auto copies = [](const WindowAxis& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.pad == 0 && axis.out == axis.in;
  };
  return copies(plane.y) && copies(plane.x);
}

/// [batch axes, rows, all columns] with the groups as the last batch axis.
Slot byGroup(const Slot& matrix, int64_t groups) { return matrix.split(1, groups).folded({{}, {}, {1}, {0}, {2}}); }

Epilogue convEpilogue(StepBuilder& step, const Product& product, const Geometry& geometry, int64_t groups) {
  const Shape shape = shapeOf(*product.result);
  EpilogueBuilder builder(step, shape, pixelAxes(shape.size()), product.emptyEpilogue(),
                          [groups](const Slot& slot) { return byGroup(slot, groups); });
  Shape perChannel(shape.size() - 1, 1);
  perChannel[0] = shape[1];
  return product.finishEpilogue(builder, {.activation = geometry.activation}, perChannel, perChannel);
}

/// [taps and the channels of one group, all output channels].
Slot readWeights(StepBuilder& step, const Value& weights) {
  const AxisGroups axes{flattened({axesFrom(2, shapeOf(weights).size()), {1}}), {0}};
  return step.readContiguous(weights, axes);
}

/// As a GEMM's B. A ConvTranspose's weights are [all input channels, the output channels of one group, taps].
Slot readGroupedWeights(StepBuilder& step, const Value& weights, const Geometry& geometry) {
  if (!geometry.plane.transposed) return byGroup(readWeights(step, weights), geometry.groups);
  const Ints taps = axesFrom(2, shapeOf(weights).size());
  if (geometry.groups == 1) return byGroup(step.readContiguous(weights, {flattened({taps, {0}}), {1}}), 1);
  const Tensor& tensor = *weights.constant();
  const Shape shape{geometry.groups, tensor.dim(0) / geometry.groups, tensor.dim(1),
                    tensor.size() / tensor.dim(0) / tensor.dim(1)};
  return constantSlot(tensor.reshaped(shape), {0, 3, 1, 2}).folded({{}, {}, {0}, {3, 1}, {2}});
}

struct Depthwise {
  Slot x, weights;
  Epilogue epilogue;
  Plane plane;
  std::optional<ZeroPoints> zeroPoints;
};

Launch depthwiseLaunch(const Depthwise& conv, int64_t height, int64_t width, const Binder& binder) {
  const Plane& plane = conv.plane;
  Launch launch({"activations", "operands", "depthwise"});
  addOperands(launch, binder, conv.x, conv.weights, conv.zeroPoints);
  plane.addTo(launch);
  // All rows at once would not fit the registers.
  launch.define("ROLLED", plane.y.kernel * plane.x.kernel > 9 ? 1 : 0);
  launch.define("KERNEL_HEIGHT", plane.y.kernel).define("KERNEL_WIDTH", plane.x.kernel);
  launch.define("OUT_Y", height).define("STEP_Y", height > 1 ? plane.y.stride : 0);
  launch.define("OUT_X", width).define("STEP_X", width > 1 ? plane.x.stride : 0);
  const int64_t down = ceilDiv(plane.y.out, height), across = ceilDiv(plane.x.out, width);
  launch.divisor("tilesDown", down).divisor("tilesAcross", across);
  launch.quadItems(conv.x.shape()[0] * down * across, conv.x.shape()[3], std::min(binder.groupLimit, 128));
  conv.epilogue.addTo(launch, binder);
  return launch;
}

/// Outputs per work-item as height and width, the likely fastest first. Several pay only where windows overlap.
std::vector<std::pair<int, int>> depthwiseTiles(const Plane& plane, const Device& device) {
  const auto shares = [](const WindowAxis& axis, int count) {
    return count == 1 || (axis.dilation == 1 && axis.stride < axis.kernel);
  };
  std::vector<std::pair<int, int>> tiles;
  for (const auto& [height, width] : {std::pair{2, 2}, {1, 2}, {2, 1}, {1, 1}, {4, 1}, {4, 2}}) {
    if (shares(plane.y, height) && shares(plane.x, width)) tiles.emplace_back(height, width);
  }
  // Seven divides the widths of most networks' maps.
  if (device.limits().hasTensorCores && shares(plane.x, 7) && plane.x.stride == 1 && plane.x.kernel > 3)
    tiles.insert(tiles.begin(), {1, 7});
  return tiles;
}

Step lowerDepthwise(StepBuilder& step, const Product& product, const Geometry& geometry) {
  const Shape input = shapeOf(*product.a);
  const Depthwise conv{step.readContiguous(*product.a, imageAxes(input.size())), readWeights(step, *product.b),
                       convEpilogue(step, product, geometry, 1), geometry.plane,
                       product.readZeroPoints(step, 1, input[1])};
  std::vector<Candidate> candidates;
  for (const std::pair<int, int>& tile : depthwiseTiles(conv.plane, step.context().device())) {
    candidates.push_back({cat("depthwise ", tile.first, "x", tile.second), [&step, &conv, tile] {
                            return step.finish("", [conv, tile](const Binder& binder) {
                              return std::vector{depthwiseLaunch(conv, tile.first, tile.second, binder)};
                            });
                          }});
  }
  const std::string problem =
      cat("depthwise ", typeName(conv.x.layout().type), conv.x.shape(), ", ", conv.plane.describe());
  return step.context().tuner.choose(problem, candidates);
}

Gemm implicitGemm(StepBuilder& step, const Product& product, const Geometry& geometry) {
  const Shape input = shapeOf(*product.a);
  const auto readInput = [&](const AxisGroups& axes) {
    return input[1] < kMinChannelsToReorder ? step.readFolded(*product.a, axes) : step.readContiguous(*product.a, axes);
  };
  Gemm gemm;
  if (isPointwise(geometry.plane)) {
    gemm.a = byGroup(readInput(pixelAxes(input.size())), geometry.groups);
  } else {
    gemm.a = readInput(imageAxes(input.size())).split(3, geometry.groups).folded({{3}, {0}, {1}, {2}, {4}});
    gemm.window = geometry.plane;
  }
  gemm.b = readGroupedWeights(step, *product.b, geometry);
  gemm.epilogue = convEpilogue(step, product, geometry, geometry.groups);
  gemm.zeroPoints = product.readZeroPoints(step, geometry.groups, shapeOf(*product.result)[1]);
  return gemm;
}

}  // namespace

std::string refuseConv(const Node& node) {
  const Product product(node);
  const Shape output = shapeOf(node.output());
  if (output.size() != 3 && output.size() != 4) return "its window has more than two axes";
  const Geometry geometry = geometryOf(node);
  if (std::string reason = geometry.plane.refuse(); !reason.empty()) return reason;
  if (!hasInstruction(geometry.activation.op)) return "no OpenCL kernel has its activation";
  if (product.addend != nullptr && shapeOf(*product.addend) != output) return "its addend is broadcast";
  if (geometry.plane.transposed && geometry.groups > 1 && product.b->constant() == nullptr) {
    return "it has groups and weights that are not constant";
  }
  return product.refuse(output[1]);
}

Step lowerConv(const Node& node, StepBuilder step) {
  const Product product(node);
  const Geometry geometry = geometryOf(node);
  const Plane& plane = geometry.plane;
  if (geometry.groups > 1 && geometry.groups == shapeOf(*product.a)[1] &&
      geometry.groups == shapeOf(*product.result)[1] && !plane.transposed &&
      plane.y.kernel * plane.x.kernel <= kMaxDepthwiseTaps) {
    return lowerDepthwise(step, product, geometry);
  }
  const Gemm gemm = implicitGemm(step, product, geometry);
  std::vector<Candidate> candidates = gemmCandidates(step, gemm);
  if (geometry.groups == 1 && !product.isQuantized() && product.b->constant() != nullptr) {
    const std::vector<Candidate> winograd = winogradCandidates(step, gemm, *product.b->constant());
    const bool leads = !winograd.empty() && prefersWinograd(gemm, step.context());
    candidates.insert(leads ? candidates.begin() : candidates.end(), winograd.begin(), winograd.end());
  }
  return step.context().tuner.choose(gemm.problem(), candidates);
}

}  // namespace onnxfold::opencl
