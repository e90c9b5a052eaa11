#include <algorithm>

#include "runtime/opencl/ops/operators.h"
#include "runtime/opencl/ops/rows.h"

namespace onnxfold::opencl {
namespace {

/// The macros of kernels/normalize.cl.
struct Normalization {
  std::string_view name, center, spread, scale, result;
};

constexpr std::string_view kInverseDeviation = "(1.0f / sqrt(sum / length + epsilon))";
constexpr Normalization kSoftmax{"softmax", "MAXIMUM", "exp(x)", "(1.0f / sum)", "(exp(x) * scale)"};
constexpr Normalization kLogSoftmax{"log-softmax", "MAXIMUM", "exp(x)", "log(sum)", "(x - scale)"};
constexpr Normalization kStandardize{"normalize", "MEAN", "(x * x)", kInverseDeviation, "(x * scale)"};
constexpr Normalization kRootMeanSquare{"normalize", "NO_CENTER", "(x * x)", kInverseDeviation, "(x * scale)"};

/// A row up to this length fits the registers of 32 work-items.
constexpr int64_t kMaxKeptLength = 1024;

bool isSoftmax(const Node& node) { return node.is(Op::Softmax) || node.is(Op::LogSoftmax); }

Launch normalizeLaunch(const Normalization& kind, float epsilon, const Slot& x, const Epilogue& epilogue, bool keeps,
                       const Binder& binder) {
  const int64_t rows = x.shape()[0] * x.shape()[1], length = x.shape()[2];
  const int64_t quads = ceilDiv(length, 4);
  const int group = keeps ? std::min(binder.groupLimit, 128) : binder.groupLimit;
  const int team = !keeps ? teamSize(rows, quads, binder) : std::min(group, quads > 32 ? 32 : quads > 4 ? 8 : 1);
  Launch launch({"activations", "team", "normalize"});
  launch.define("CENTER", kind.center).define("SPREAD(x)", kind.spread).define("SCALE(sum)", kind.scale);
  launch.define("RESULT(x, scale)", kind.result).define("TEAM", team).define("KEPT", keeps ? ceilDiv(quads, team) : 0);
  launch.input("x", x.bind(binder)).real("epsilon", epsilon);
  launch.integer("teams", rows).divisor("inners", x.shape()[1]).integer("length", length);
  launch.groups(ceilDiv(rows, group / team), group);
  epilogue.addTo(launch, binder);
  return launch;
}

/// {outer, inner, the normalized axes}.
AxisGroups rowAxes(const Node& node, const Layout& layout) {
  const auto rank = static_cast<int64_t>(layout.shape.size());
  if (node.is(Op::InstanceNormalization)) return {{0}, {1}, axesFrom(2, rank)};
  if (!isSoftmax(node)) {
    const int64_t axis = read<NormParams>(node).axis;
    return {inMemoryOrder(layout, axesFrom(0, axis)), {}, axesFrom(axis, rank)};
  }
  const auto params = read<SoftmaxParams>(node);
  const AxisGroups around =
      axesAround(layout, axesFrom(params.axis, params.coversTrailingAxes ? rank : params.axis + 1));
  return {around[0], around[2], around[1]};
}

Shape withoutLeadingOnes(const Shape& shape) {
  return {std::find_if(shape.begin(), shape.end(), [](int64_t size) { return size != 1; }), shape.end()};
}

std::string scaledAndShifted(const Node& node, EpilogueBuilder& builder) {
  const auto load = [&](const Value& value) {
    if (!node.is(Op::InstanceNormalization)) return builder.load(value, withoutLeadingOnes(shapeOf(value)));
    Shape perChannel(shapeOf(node.output()).size() - 1, 1);
    perChannel[0] = shapeOf(node.output())[1];
    return builder.load(value, perChannel);
  };
  const std::string scaled = "sum * " + load(node.input(1));
  return node.hasInput(2) ? scaled + " + " + load(node.input(2)) : scaled;
}

}  // namespace

std::string refuseNormalize(const Node& node) {
  for (const Value* input : node.inputs()) {
    if (input != nullptr && !holdsFloats(*input)) return noKernelFor(*input);
  }
  if (node.usesOutput(1) || node.usesOutput(2)) return "its statistics are used";
  if (isSoftmax(node) || node.is(Op::InstanceNormalization)) return "";
  const Shape shape = shapeOf(node.input(0));
  const Shape row = withoutLeadingOnes({shape.begin() + read<NormParams>(node).axis, shape.end()});
  for (const Value* factor : {node.inputIf(1), node.inputIf(2)}) {
    if (factor != nullptr && !isSingle(*factor) && withoutLeadingOnes(shapeOf(*factor)) != row) {
      return "its scale or bias does not have the shape of a row";
    }
  }
  return "";
}

Step lowerNormalize(const Node& node, StepBuilder step) {
  const AxisGroups axes = rowAxes(node, step.layoutOf(node.input(0)));
  const Slot x = step.readFolded(node.input(0), axes);
  EpilogueBuilder builder(step, shapeOf(node.output()), axes);
  const Epilogue epilogue =
      builder.storeWithFollowers(node.output(), isSoftmax(node) ? "sum" : scaledAndShifted(node, builder));
  const Normalization& kind = node.is(Op::Softmax)            ? kSoftmax
                              : node.is(Op::LogSoftmax)       ? kLogSoftmax
                              : node.is(Op::RMSNormalization) ? kRootMeanSquare
                                                              : kStandardize;
  const float epsilon = isSoftmax(node) ? 0 : read<NormParams>(node).epsilon;
  const auto candidate = [&](bool keeps) {
    const Describe describe = [=](const Binder& binder) {
      return std::vector{normalizeLaunch(kind, epsilon, x, epilogue, keeps, binder)};
    };
    return Candidate{cat(kind.name, keeps ? " in registers" : ""),
                     [&step, describe] { return step.finish("", describe); }};
  };
  std::vector candidates{candidate(false)};
  if (x.shape()[2] <= kMaxKeptLength)
    candidates.insert(step.context().device().info().isGpu ? candidates.begin() : candidates.end(), candidate(true));
  return step.context().tuner.choose(cat(kind.name, " ", typeName(x.layout().type), x.shape()), candidates);
}

}  // namespace onnxfold::opencl
