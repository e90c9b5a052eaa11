#include "runtime/opencl/ops/attention.h"

#include <algorithm>
#include <bit>

#include "core/base/checked.h"

namespace onnxfold::opencl {
namespace {

constexpr size_t kHeadAxes = 3;
/// The tensor cores' kernel holds a query and its result in registers.
constexpr int64_t kMaxTensorDepth = 128;

/// The fewest axes that strides allow for the heads, then rows and columns.
AxisGroups stackAxes(const Slot& stack) {
  const int64_t rank = std::ssize(stack.shape());
  AxisGroups groups(1);
  for (int64_t axis = 0; axis < rank - 2; ++axis) {
    if (!fold(stack.layout(), {flattened({groups.back(), {axis}})})) groups.emplace_back();
    groups.back().push_back(axis);
  }
  if (groups.size() < kHeadAxes) groups.insert(groups.begin(), kHeadAxes - groups.size(), {});
  groups.insert(groups.end(), {{rank - 2}, {rank - 1}});
  return groups;
}

struct Sizes {
  explicit Sizes(const Attention& attention)
      : queries(attention.queries.shape().end()[-2]),
        keys(attention.keys.shape().end()[-2]),
        depth(attention.keys.shape().back()),
        valueDepth(attention.values.shape().back()),
        heads(elementCount(attention.queries.shape()) / queries / depth) {}

  int64_t queries, keys, depth, valueDepth, heads;
};

/// Says what kernels/attention_operands.cl needs.
Launch attentionLaunch(std::vector<std::string> files, const Attention& attention, const Binder& binder) {
  Launch launch(std::move(files));
  const auto stack = [&](const std::string& name, const Slot& slot) {
    const Slot folded = slot.folded(stackAxes(slot));
    launch.divisor(name + "Middle", folded.shape()[1]).divisor(name + "Inner", folded.shape()[2]);
    return folded.bind(binder);
  };
  launch.input("q", stack("q", attention.queries));
  launch.input("k", stack("k", attention.keys));
  launch.input("v", stack("v", attention.values));
  launch.output("y", stack("y", attention.result));
  std::string masks;
  for (size_t i = 0; i < attention.masks.size(); ++i) {
    const auto& [slot, kind, fill] = attention.masks[i];
    const std::string name = cat("mask", i);
    launch.input(name, stack(name, slot)).real(name + "Fill", fill);
    masks += cat(kind == MaskKind::Add        ? "ADD"
                 : kind == MaskKind::KeepTrue ? "KEEP_TRUE"
                                              : "KEEP_FALSE",
                 "(", name, ") ");
  }
  const Sizes sizes(attention);
  launch.define("MASKED", masks.empty() ? 0 : 1)
      .define("MASKS", masks)
      .define("SOFTCAP", attention.softcap > 0 ? 1 : 0);
  launch.real("scale", attention.scale).real("softcap", attention.softcap);
  launch.integer("queries", sizes.queries).integer("keys", sizes.keys);
  launch.integer("depth", sizes.depth).integer("valueDepth", sizes.valueDepth);
  launch.integer("causalOffset", attention.causalOffset.value_or(sizes.keys - 1));
  launch.integer("zeroesBlindQueries", attention.zeroesBlindQueries ? 1 : 0);
  if (attention.keyLengths) {
    attention.keyLengths->addTo(launch, binder);
    launch.divisor("headsPerRow", sizes.heads / attention.keyLengths->lengths.shape()[0]);
  }
  return launch;
}

Launch portableLaunch(const Attention& attention, const Binder& binder) {
  constexpr int kMaxQuads = 4;
  const Sizes sizes(attention);
  const int group = std::min(binder.groupLimit, 128), across = std::min(sizes.valueDepth > 32 ? 16 : 8, group);
  const int down = group / across;
  // Small problems take short tiles, to fill the device.
  int rows = 4;
  while (rows > 1 && (sizes.queries <= down * rows / 2 ||
                      sizes.heads * ceilDiv(sizes.queries, down * rows) < binder.queue.device().info().computeUnits))
    rows /= 2;
  const int64_t quads = std::min<int64_t>(ceilDiv(sizes.valueDepth, across * 4), kMaxQuads);
  const int64_t tilesDown = ceilDiv(sizes.queries, down * rows),
                tilesAcross = ceilDiv(sizes.valueDepth, quads * across * 4);
  Launch launch = attentionLaunch({"attention_operands", "attention"}, attention, binder);
  launch.define("ACROSS", across).define("ROWS", rows).define("QUADS", quads);
  launch.divisor("tilesDown", tilesDown).divisor("tilesAcross", tilesAcross);
  return launch.groups(sizes.heads * tilesDown * tilesAcross, group);
}

Launch tensorLaunch(const Attention& attention, const Binder& binder) {
  constexpr int kGroup = 128, kQueries = 64;
  // Where a view starts is known only now.
  const auto isChunked = [&](const Slot& slot) { return liesInChunks(slot.bind(binder)); };
  if (binder.groupLimit < kGroup ||
      !std::ranges::all_of(std::array{attention.queries, attention.keys, attention.values}, isChunked))
    return portableLaunch(attention, binder);
  const Sizes sizes(attention);
  const auto chunks =
      static_cast<int64_t>(std::bit_ceil<uint64_t>(std::max({sizes.depth, sizes.valueDepth, int64_t{32}}) / 8));
  Launch launch = attentionLaunch({"attention_operands", "warp", "attention_tensor"}, attention, binder);
  launch.define("ROW_WIDTH", chunks);
  launch.define("DEEP", ceilDiv(sizes.depth, 16)).define("WIDE", ceilDiv(sizes.valueDepth, 16));
  launch.divisor("tilesDown", ceilDiv(sizes.queries, kQueries));
  return launch.groups(sizes.heads * ceilDiv(sizes.queries, kQueries), kGroup);
}

bool suitsTensorCores(const Slot& operand) {
  const Layout& layout = operand.layout();
  return layout.type == ElementType::Float16 && layout.shape.back() <= kMaxTensorDepth &&
         liesInChunks({.layout = layout});
}

}  // namespace

void KeyLengths::addTo(Launch& launch, const Binder& binder) const {
  launch.define("LENGTHS", 1).input("lengths", lengths.bind(binder)).integer("isPrompt", isPrompt ? 1 : 0);
}

bool Attention::fits() const {
  std::vector stacks{queries, keys, values, result};
  for (const Mask& mask : masks) stacks.push_back(mask.slot);
  return std::ranges::all_of(stacks, [](const Slot& stack) { return stackAxes(stack).size() == kHeadAxes + 2; });
}

Step Attention::finish(const StepBuilder& step, const Describe& before) const {
  const bool isOnTensorCores = step.context().device().limits().hasTensorCores &&
                               std::ranges::all_of(std::array{queries, keys, values}, suitsTensorCores);
  const auto launch = isOnTensorCores ? tensorLaunch : portableLaunch;
  return step.finish(isOnTensorCores ? "fused attention, tensor" : "fused attention",
                     [attention = *this, before, launch](const Binder& binder) {
                       std::vector<Launch> launches = before ? before(binder) : std::vector<Launch>();
                       launches.push_back(launch(attention, binder));
                       return launches;
                     });
}

}  // namespace onnxfold::opencl
