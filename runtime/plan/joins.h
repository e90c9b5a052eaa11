#pragma once

#include <optional>
#include <unordered_map>

#include "runtime/plan/schedule.h"

namespace onnxfold {

/// Sets the result of a Concat aside when its first part is about to be computed, so that the parts are written where
/// they belong. A part of several Concats goes into the largest; the others may then be views of that one.
class Joins {
 public:
  /// Only kernels of this backend write in place, since all Concats are its work.
  Joins(Schedule& schedule, Backend& backend) : schedule_(schedule), backend_(backend) {}

  /// Where in a Concat's result a kernel can write this operand, if anywhere.
  std::optional<Place> siteOf(const Operand& output, const Backend& backend);
  /// The Concat's result, if it has been set aside.
  std::optional<Place> resultOf(const Node& concat) const;

 private:
  /// A part's range along the axis of a Concat.
  struct Slot {
    const Node* concat;
    int64_t axis, start, count;
  };

  /// In the largest Concat that is set aside, or has no more than so many elements.
  std::optional<Slot> slotOf(const Value& part, int64_t maxElements);
  /// From the part outwards, up to a result that is set aside or that the part may set aside.
  std::vector<Slot> slotsAround(const Value& part);

  Schedule& schedule_;
  Backend& backend_;
  /// That of each Concat's own result, which all of its parts ask for.
  std::unordered_map<const Node*, std::optional<Slot>> outerSlots_;
  /// Where each input of a Concat starts.
  std::unordered_map<const Node*, Ints> starts_;
  std::unordered_map<const Node*, Place> results_;
};

}  // namespace onnxfold
