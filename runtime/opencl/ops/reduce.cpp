#include <algorithm>

#include "core/ops/tensor_params.h"
#include "runtime/opencl/ops/operators.h"
#include "runtime/opencl/ops/plane.h"
#include "runtime/opencl/ops/rows.h"

namespace onnxfold::opencl {
namespace {

/// The macros of kernels/reduce.cl and pool.cl, and what the epilogue makes of their `sum` of `length` terms.
struct Reduction {
  void addTo(Launch& launch) const { launch.define("START", start).define("TERM(x)", term).define("COMBINE", combine); }

  std::string_view start = "0.0f", term = "(x)", combine = "PLUS", result = "sum";
};

Reduction normOf(const Node& node) {
  return read<PoolParams>(node).p == 1 ? Reduction{.term = "fabs(x)"}
                                       : Reduction{.term = "(x * x)", .result = "sqrt(sum)"};
}

Reduction reductionOf(const Node& node) {
  switch (node.op()) {
    case Op::GlobalAveragePool:
    case Op::ReduceMean: return {.result = "sum / (float)length"};
    case Op::GlobalMaxPool:
    case Op::MaxPool:
    case Op::ReduceMax: return {.start = "-INFINITY", .combine = "larger"};
    case Op::ReduceMin: return {.start = "INFINITY", .combine = "smaller"};
    case Op::ReduceProd: return {.start = "1.0f", .combine = "TIMES"};
    case Op::ReduceL1: return {.term = "fabs(x)"};
    case Op::ReduceL2: return {.term = "(x * x)", .result = "sqrt(sum)"};
    case Op::ReduceSumSquare: return {.term = "(x * x)"};
    case Op::ReduceLogSum: return {.result = "log(sum)"};
    case Op::ReduceLogSumExp: return {.start = "-INFINITY", .combine = "logAddExp"};
    case Op::GlobalLpPool:
    case Op::LpPool: return normOf(node);
    default: return {};
  }
}

bool isGlobalPool(const Node& node) {
  return node.is(Op::GlobalAveragePool) || node.is(Op::GlobalMaxPool) || node.is(Op::GlobalLpPool);
}

std::string refuseNorm(const Node& node) {
  if (!node.is(Op::LpPool) && !node.is(Op::GlobalLpPool)) return "";
  const double p = read<PoolParams>(node).p;
  return p == 1 || p == 2 ? "" : "its p is neither 1 nor 2";
}

/// The result's axes for the input's {outer, reduced, inner}: {outer, inner}.
AxisGroups resultAxes(const AxisGroups& around, bool keepDims) {
  if (keepDims) return {flattened({around[1], around[0]}), around[2]};
  AxisGroups axes{around[0], around[2]};
  for (Ints& group : axes) {
    for (int64_t& axis : group) {
      axis -= std::count_if(around[1].begin(), around[1].end(), [&](int64_t reduced) { return reduced < axis; });
    }
  }
  return axes;
}

Launch reduceLaunch(const Reduction& reduction, const Slot& x, const Epilogue& epilogue, const Binder& binder) {
  const int64_t length = x.shape()[1], columns = x.shape()[2], quads = ceilDiv(columns, 4);
  const int64_t teams = x.shape()[0] * quads;
  const bool along = columns == 1;
  int team = teamSize(teams, along ? ceilDiv(length, 4) : length, binder);
  // Teams side by side read whole cache lines.
  if (!along) team = std::min(team, std::max(binder.groupLimit / 4, 1));
  Launch launch({"activations", "team", "reduce"});
  reduction.addTo(launch);
  launch.define("ALONG", along ? 1 : 0).define("TEAM", team);
  launch.input("x", (along ? x.folded({{0}, {2}, {1}}) : x).bind(binder));
  launch.integer("teams", teams).integer("length", length).integer("columns", columns).divisor("quads", quads);
  launch.groups(ceilDiv(teams, binder.groupLimit / team), binder.groupLimit);
  epilogue.addTo(launch, binder);
  return launch;
}

Plane planeOf(const Node& pool) {
  const Shape input = shapeOf(pool.input(0));
  return Plane::of(resolvedWindow(read<PoolParams>(pool).window, input), input, shapeOf(pool.output()));
}

Launch poolLaunch(const Reduction& reduction, const Slot& x, const Plane& plane, const Binder& binder) {
  Launch launch({"activations", "team", "pool"});
  reduction.addTo(launch);
  plane.addTo(launch);
  launch.input("x", x.bind(binder));
  launch.quadItems(x.shape()[0] * plane.y.out * plane.x.out, x.shape()[3], binder.groupLimit);
  return launch;
}

}  // namespace

AxisGroups axesAround(const Layout& layout, const Ints& chosen) {
  AxisGroups groups(3);
  bool isInside = false;
  for (const int64_t axis : layout.order()) {
    const bool isChosen = std::find(chosen.begin(), chosen.end(), axis) != chosen.end();
    groups[isChosen ? 1 : isInside ? 2 : 0].push_back(axis);
    isInside = isInside || (isChosen && layout.shape[axis] > 1);
  }
  return groups;
}

int teamSize(int64_t rows, int64_t steps, const Binder& binder) {
  const Device& device = binder.queue.device();
  // On a CPU a team only helps to add long rows accurately. Few sizes make few programs.
  if (!device.info().isGpu) return steps > 1024 ? std::min(32, binder.groupLimit) : 1;
  const int64_t wanted = int64_t{device.info().computeUnits} * 1024;
  int team = 1;
  for (const int size : {8, 32, 256}) {
    const bool helps = size == 256 ? rows * team < wanted && steps >= 192 : steps > 2 * team;
    if (helps) team = size;
  }
  return std::min(team, binder.groupLimit);
}

std::string refuseReduce(const Node& node) {
  return holdsFloats(node.input(0)) ? refuseNorm(node) : noKernelFor(node.input(0));
}

Step lowerReduce(const Node& node, StepBuilder step) {
  const Value& input = node.input(0);
  const ReduceParams params =
      isGlobalPool(node) ? ReduceParams{axesFrom(2, shapeOf(input).size())} : read<ReduceParams>(node);
  const AxisGroups around = axesAround(step.layoutOf(input), params.axes);
  const Slot x = step.readFolded(input, around);
  const Reduction reduction = reductionOf(node);
  const Epilogue epilogue = EpilogueBuilder(step, shapeOf(node.output()), resultAxes(around, params.keepDims))
                                .storeWithFollowers(node.output(), std::string(reduction.result));
  return step.finish("reduce",
                     [=](const Binder& binder) { return std::vector{reduceLaunch(reduction, x, epilogue, binder)}; });
}

std::string refusePool(const Node& node) {
  const Value& input = node.input(0);
  if (!holdsFloats(input) && !(isByte(input) && node.is(Op::MaxPool))) return noKernelFor(input);
  if (node.usesOutput(1)) return "its indices are used";
  if (shapeOf(input).size() > 4) return "its window has more than two axes";
  // One work-item visits every tap, those in the padding too.
  constexpr int64_t kMaxTaps = 1 << 16;
  if (elementCount(read<PoolParams>(node).window.kernel) > kMaxTaps) return "its window is too large";
  const Plane plane = planeOf(node);
  if (std::string reason = plane.refuse(); !reason.empty()) return reason;
  if (plane.y.hasEmptyWindow() || plane.x.hasEmptyWindow()) return "a window holds only padding";
  return refuseNorm(node);
}

Step lowerPool(const Node& node, StepBuilder step) {
  const Value& result = node.output();
  const Shape input = shapeOf(node.input(0)), output = shapeOf(result);
  const auto params = read<PoolParams>(node);
  const Plane plane = planeOf(node);
  const Slot x = step.readFolded(node.input(0), imageAxes(input.size()));
  const Reduction reduction = reductionOf(node);
  EpilogueBuilder builder(step, output, pixelAxes(output.size()));
  const Epilogue epilogue = holdsFloats(result)
                                ? builder.storeWithFollowers(result, std::string(reduction.result))
                                : builder.store(result, cat("convert_", scalarType(result.type()), "4_sat(sum)"));
  const bool averages = node.is(Op::AveragePool);
  const auto margin = [counts = params.countIncludePad](int64_t pad) { return counts ? pad : 0; };
  return step.finish("pool", [=](const Binder& binder) {
    Launch launch = poolLaunch(reduction, x, plane, binder);
    launch.define("AVERAGE", averages ? 1 : 0);
    launch.integer("marginTop", margin(plane.y.pad)).integer("marginBottom", margin(plane.y.padEnd));
    launch.integer("marginLeft", margin(plane.x.pad)).integer("marginRight", margin(plane.x.padEnd));
    epilogue.addTo(launch, binder);
    return std::vector{launch};
  });
}

}  // namespace onnxfold::opencl
