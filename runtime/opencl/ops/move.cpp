#include <algorithm>

#include "runtime/backend/resize_filter.h"
#include "runtime/opencl/ops/operators.h"

namespace onnxfold::opencl {
namespace {

/// For each axis, the index in the input of each index of the result, or -1 for the filler. Empty where they agree.
using IndexMaps = std::vector<std::vector<int32_t>>;

template <class T>
Slot tableSlot(const std::vector<T>& entries) {
  return constantSlot(Tensor::of({std::ssize(entries)}, entries));
}

/// One group per mapped axis, and as few as can be for the others. The last is not mapped, and may be empty.
AxisGroups remapAxes(const Layout& layout, const IndexMaps& maps) {
  AxisGroups groups(1);
  for (const int64_t axis : layout.order()) {
    Ints joined = groups.back();
    joined.push_back(axis);
    if (maps[axis].empty() && fold(layout, {joined})) {
      groups.back() = joined;
      continue;
    }
    if (!groups.back().empty()) groups.emplace_back();
    groups.back().push_back(axis);
    if (!maps[axis].empty()) groups.emplace_back();
  }
  if (groups.size() == 1) groups.insert(groups.begin(), Ints{});
  return groups;
}

Step lowerRemap(const Node& node, StepBuilder& step, const IndexMaps& maps, const std::optional<Slot>& filler = {}) {
  const AxisGroups groups = remapAxes(step.layoutOf(node.input(0)), maps);
  const Slot x = step.readFolded(node.input(0), groups),
             y = step.write(node.output(), flattened(groups)).folded(groups);
  const Slot fill = (filler ? *filler : constantSlot(Tensor::scalar(x.layout().type, 0))).reshaped({1});
  std::vector<int32_t> entries{0};
  Ints firsts;
  for (const Ints& group : groups) {
    const bool isMapped = group.size() == 1 && !maps[group[0]].empty();
    firsts.push_back(isMapped ? std::ssize(entries) : -1);
    if (isMapped) entries.insert(entries.end(), maps[group[0]].begin(), maps[group[0]].end());
  }
  return step.finish("remap", [=, table = tableSlot(entries)](const Binder& binder) {
    const Shape& shape = y.shape();
    Launch launch({"remap"});
    launch.input("x", x.bind(binder)).input("table", table.bind(binder)).input("filler", fill.bind(binder));
    std::string locate;
    for (size_t axis = shape.size() - 1; axis-- > 0;) {
      launch.divisor(cat("size", axis), shape[axis]).integer(cat("first", axis), firsts[axis]);
      locate += cat("LOCATE(", axis, ") ");
    }
    launch.output("y", y.bind(binder)).define("LOCATE_ALL", locate).define("LAST_AXIS", std::ssize(shape) - 1);
    return std::vector{launch.quadItems(elementCount(shape) / shape.back(), shape.back(), binder.groupLimit)};
  });
}

/// Where a place before, in or after an axis of `size` elements takes its value from.
int64_t paddedSource(PadMode mode, int64_t place, int64_t size) {
  if (place >= 0 && place < size) return place;
  if (mode == PadMode::Constant) return -1;
  require(size > 0, "an empty axis can only be padded with a constant");
  if (mode == PadMode::Wrap) return (place % size + size) % size;
  if (mode == PadMode::Edge || size == 1) return std::clamp<int64_t>(place, 0, size - 1);
  return size - 1 - std::abs(std::abs(place) % (2 * size - 2) - (size - 1));
}

/// For gather.cl and interpolate.cl, whose x and y are [outer, rows, columns].
Launch rowsLaunch(const char* file, const Slot& x, const Slot& y, const Binder& binder) {
  const Shape& shape = y.shape();
  Launch launch({file});
  launch.input("x", x.bind(binder)).output("y", y.bind(binder)).divisor("count", shape[1]);
  return launch.quadItems(shape[0] * shape[1], shape[2], binder.groupLimit);
}

/// One axis of a linear or cubic Resize.
struct Interpolation {
  Interpolation(Slot from, Slot to, const std::vector<ResizeTaps>& filter) : x(std::move(from)), y(std::move(to)) {
    std::vector<int32_t> tapStarts{0}, tapSources;
    std::vector<float> tapWeights;
    for (const ResizeTaps& taps : filter) {
      tapSources.insert(tapSources.end(), taps.sources, taps.sources + taps.count);
      tapWeights.insert(tapWeights.end(), taps.weights, taps.weights + taps.count);
      tapStarts.push_back(static_cast<int32_t>(tapSources.size()));
    }
    starts = tableSlot(tapStarts);
    sources = tableSlot(tapSources);
    weights = tableSlot(tapWeights);
  }

  Launch launch(const Binder& binder) const {
    return rowsLaunch("interpolate", x, y, binder)
        .input("starts", starts.bind(binder))
        .input("sources", sources.bind(binder))
        .input("weights", weights.bind(binder));
  }

  Slot x, y, starts, sources, weights;
};

bool keepsEveryPlace(const std::vector<ResizeTaps>& filter, int64_t size) {
  for (int64_t i = 0; i < std::ssize(filter); ++i) {
    if (filter[i].count != 1 || filter[i].sources[0] != i) return false;
  }
  return std::ssize(filter) == size;
}

using Filters = std::vector<std::vector<ResizeTaps>>;

/// The axes that change, one launch each, from the innermost on. `filters` is empty for the others.
Step lowerInterpolation(const Node& node, StepBuilder& step, const Filters& filters) {
  const Ints order = step.layoutOf(node.input(0)).order();
  const Slot result = step.write(node.output(), order);
  auto remaining = std::count_if(filters.begin(), filters.end(), [](const auto& filter) { return !filter.empty(); });
  std::vector<Interpolation> passes;
  Slot from = step.readOrdered(node.input(0), order);
  for (auto axis = order.end(); axis != order.begin();) {
    if (filters[*--axis].empty()) continue;
    Shape shape = from.shape();
    shape[*axis] = result.shape()[*axis];
    const Slot to = --remaining == 0 ? result : step.scratch(Layout::ordered(ElementType::Float, shape, order));
    const AxisGroups groups{{order.begin(), axis}, {*axis}, {axis + 1, order.end()}};
    passes.emplace_back(from.folded(groups), to.folded(groups), filters[*axis]);
    from = to;
  }
  return step.finish("interpolate", [passes](const Binder& binder) {
    std::vector<Launch> launches;
    launches.reserve(passes.size());
    for (const Interpolation& pass : passes) launches.push_back(pass.launch(binder));
    return launches;
  });
}

}  // namespace

std::string refuseMove(const Node& node) {
  if (scalarType(node.input(0).type()).empty()) return noKernelFor(node.input(0));
  if (node.is(Op::Pad) && node.hasInput(2) && node.constantInput(2) == nullptr && !isSingle(node.input(2)))
    return "its fill value is no scalar";
  const bool isKnown = node.is(Op::Pad) ? tryRead<PadParams>(node).has_value()
                                        : !node.is(Op::Slice) || tryRead<SliceParams>(node).has_value();
  return isKnown ? "" : "its bounds are computed at run time";
}

Step lowerGather(const Node& node, StepBuilder step) {
  const int64_t axis = read<AxisParams>(node).axis;
  const int64_t rank = std::ssize(shapeOf(node.input(0))), indexRank = std::ssize(shapeOf(node.input(1)));
  const Slot x = step.readFolded(node.input(0), {axesFrom(0, axis), {axis}, axesFrom(axis + 1, rank)});
  const Slot indices = step.readFolded(node.input(1), {axesFrom(0, indexRank)});
  const AxisGroups axes{axesFrom(0, axis), axesFrom(axis, axis + indexRank),
                        axesFrom(axis + indexRank, rank - 1 + indexRank)};
  const Slot y = step.write(node.output(), flattened(axes)).folded(axes);
  const std::string fault = cat(node.describe(), ": an index is out of range for an axis of size ", x.shape()[1]);
  return step.finish("gather", [=](const Binder& binder) {
    Launch launch = rowsLaunch("gather", x, y, binder);
    launch.input("indices", indices.bind(binder)).integer("size", x.shape()[1]).fault(binder.queue, fault);
    return std::vector{launch};
  });
}

Step lowerPad(const Node& node, StepBuilder step) {
  const auto params = read<PadParams>(node);
  const Shape input = shapeOf(node.input(0)), output = shapeOf(node.output());
  IndexMaps maps(input.size());
  for (size_t axis = 0; axis < input.size(); ++axis) {
    const int64_t begin = params.begin[axis].value(), end = params.end[axis].value();
    if (begin == 0 && end == 0) continue;
    // What negative amounts cut off is neither reflected nor wrapped around.
    const int64_t cut = std::max<int64_t>(-begin, 0), kept = input[axis] - cut + std::min<int64_t>(end, 0);
    requireRoomFor(output[axis] * 2 * sizeof(int32_t));
    for (int64_t i = 0; i < output[axis]; ++i) {
      const int64_t source = paddedSource(params.mode, i - begin - cut, kept);
      maps[axis].push_back(static_cast<int32_t>(source < 0 ? -1 : source + cut));
    }
  }
  return lowerRemap(node, step, maps, params.value ? constantSlot(params.value) : step.read(node.input(2)));
}

Step lowerSlice(const Node& node, StepBuilder step) {
  const Shape input = shapeOf(node.input(0));
  IndexMaps maps(input.size());
  for (const SliceParams::Axis& axis : read<SliceParams>(node).axes) {
    const SliceSpan span = axis.resolve(input[axis.axis]);
    requireRoomFor(span.count.value() * 2 * sizeof(int32_t));
    for (int64_t i = 0; i < span.count.value(); ++i) {
      maps[axis.axis].push_back(static_cast<int32_t>(span.start.value() + i * span.step));
    }
  }
  return lowerRemap(node, step, maps);
}

std::string refuseResize(const Node& node) {
  const std::optional<ResizeParams> params = tryRead<ResizeParams>(node);
  if (!params) return "its scales are computed at run time";
  if (params->antialias) return "it antialiases";
  if (params->coordinates == ResizeParams::Coordinates::TfCropAndResize) return "it crops";
  if (params->mode == ResizeParams::Mode::Nearest) return refuseMove(node);
  return holdsFloats(node.input(0)) ? "" : noKernelFor(node.input(0));
}

Step lowerResize(const Node& node, StepBuilder step) {
  const auto params = read<ResizeParams>(node);
  const Shape input = shapeOf(node.input(0)), output = shapeOf(node.output());
  Filters filters(input.size());
  IndexMaps maps(input.size());
  bool interpolates = false;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    filters[axis] = resizeFilter(params, axis, input[axis], output[axis]);
    if (keepsEveryPlace(filters[axis], input[axis])) filters[axis].clear();
    for (const ResizeTaps& taps : filters[axis]) maps[axis].push_back(static_cast<int32_t>(taps.sources[0]));
    interpolates = interpolates || (params.mode != ResizeParams::Mode::Nearest && !filters[axis].empty());
  }
  return interpolates ? lowerInterpolation(node, step, filters) : lowerRemap(node, step, maps);
}

}  // namespace onnxfold::opencl
