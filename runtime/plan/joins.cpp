#include "runtime/plan/joins.h"

#include <algorithm>
#include <ranges>

#include "core/base/checked.h"
#include "core/ops/tensor_params.h"

namespace onnxfold {
namespace {

/// Concats inside each other that one part may set aside. It keeps planning linear.
constexpr size_t kDeepestNesting = 64;
/// A result takes its memory from its first part on, so only a part that is this share of it or more sets it aside.
/// A smaller one that comes first is copied, which costs little.
constexpr int64_t kSmallestShare = 8;

/// Whether `wide` is the dense `narrow` with a gap after each run of the innermost axis.
bool differsOnlyInPitch(const Layout& narrow, const Layout& wide) {
  Ints order = narrow.order();
  std::erase_if(order, [&](int64_t axis) { return narrow.shape[axis] == 1; });
  if (narrow.type != wide.type || order.size() < 2 || wide.strides[order.back()] != 1) return false;
  for (size_t i = 0; i + 2 < order.size(); ++i) {
    if (wide.strides[order[i]] != wide.strides[order[i + 1]] * wide.shape[order[i + 1]]) return false;
  }
  // An axis of size 1 may be the kernel's innermost, and then the gaps are in the wrong place.
  return std::find(narrow.shape.begin() + 1, narrow.shape.end(), 1) == narrow.shape.end();
}

int64_t elementsOf(const Node& node) { return sizeOf(node.output()); }

}  // namespace

std::optional<Joins::Slot> Joins::slotOf(const Value& part, int64_t maxElements) {
  const Use* largest = nullptr;
  for (const Use& use : part.uses()) {
    if (use.node == nullptr || !use.node->is(Op::Concat)) continue;
    if (elementsOf(*use.node) > maxElements && !results_.contains(use.node)) continue;
    if (largest == nullptr || elementsOf(*use.node) > elementsOf(*largest->node)) largest = &use;
  }
  if (largest == nullptr) return std::nullopt;
  const Node& concat = *largest->node;
  const int64_t axis = read<AxisParams>(concat).axis;
  Ints& starts = starts_[&concat];
  if (starts.empty()) {
    starts.push_back(0);
    for (const Value* input : concat.inputs()) {
      const Shape shape = shapeOf(*input);
      starts.push_back(starts.back() + (elementCount(shape) == 0 ? 0 : shape[axis]));
    }
  }
  return Slot{&concat, axis, starts[largest->index], shapeOf(part)[axis]};
}

std::optional<Place> Joins::resultOf(const Node& concat) const {
  const auto found = results_.find(&concat);
  return found != results_.end() ? std::optional(found->second) : std::nullopt;
}

std::vector<Joins::Slot> Joins::slotsAround(const Value& part) {
  const int64_t maxElements = kSmallestShare * sizeOf(part);
  std::vector<Slot> slots;
  for (std::optional<Slot> slot = slotOf(part, maxElements); slot && slots.size() < kDeepestNesting;) {
    if (!slots.empty() && slot->axis != slots[0].axis) break;
    slots.push_back(*slot);
    if (results_.contains(slot->concat)) return slots;
    const auto [outer, isNew] = outerSlots_.try_emplace(slot->concat);
    if (isNew) outer->second = slotOf(slot->concat->output(), INT64_MAX);
    slot = outer->second;
  }
  std::erase_if(slots, [&](const Slot& slot) { return elementsOf(*slot.concat) > maxElements; });
  return slots;
}

std::optional<Place> Joins::siteOf(const Operand& output, const Backend& backend) {
  const Layout& own = output.layout;
  if (&backend != &backend_ || bitWidth(own.type) < 8) return std::nullopt;
  const std::vector<Slot> slots = slotsAround(*output.value);
  if (slots.empty()) return std::nullopt;
  const std::optional<Place> outermost = resultOf(*slots.back().concat);
  // A single channel cannot tell in which order the others will come.
  if (!outermost && slots[0].count == 1 && slots[0].axis == 1) return std::nullopt;

  Place site = outermost.value_or(Place{
      schedule_.buffers.size(), 0, Layout::ordered(own.type, shapeOf(slots.back().concat->output()), own.order())});
  std::vector<std::pair<const Node*, Place>> results;
  for (const Slot& slot : std::views::reverse(slots)) {
    results.emplace_back(slot.concat, site);
    site = site.narrowed(slot.axis, slot.start, slot.count);
  }
  if (site.layout.matches(own) && site.offset % backend.alignment() == 0) {
    site.layout = own;
  } else if (!output.acceptsPitch || !(site.layout.matches(own) || differsOnlyInPitch(own, site.layout))) {
    return std::nullopt;
  }
  if (!outermost) schedule_.buffers.push_back({&backend_, storageBytes(own.type, results[0].second.layout.size())});
  results_.insert(results.begin(), results.end());
  return site;
}

}  // namespace onnxfold
