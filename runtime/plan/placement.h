#pragma once

#include <unordered_map>
#include <unordered_set>

#include "runtime/plan/joins.h"

namespace onnxfold {

/// Knows where each value lies while a schedule is being written, and adds the copies that move one elsewhere.
class Placement final : public Lowering {
 public:
  Placement(Schedule& schedule, Backend& preferred) : schedule_(schedule), joins_(schedule, preferred) {}

  bool isAvailable(const Value& value) const override {
    return value.constant() != nullptr || places_.contains(&value);
  }
  Layout layoutOf(const Value& value) const override;
  bool isAbsorbed(const Node& node) const override { return absorbed_.contains(&node); }

  /// A new buffer, for a dense layout.
  Place allocate(Backend& backend, const Layout& layout);
  /// Where a kernel is to write the operand: inside the result of a Concat if it can, else in a new buffer.
  Place allocate(Backend& backend, const Operand& output);
  const Joins& joins() const { return joins_; }
  void assign(const Value& value, Place place);
  /// The value as it lies now. Only for one that is not constant.
  const Place& placeOf(const Value& value) const;
  Backend& backendOf(const Place& place) const { return *schedule_.buffers[place.buffer].backend; }

  /// Before the node is lowered: an input that is a small view on another backend gets a buffer of its own, since
  /// buffers are transferred whole.
  void isolateTensorsToTransfer(const Node& node, const Backend& backend);
  /// The value on that backend in that layout, copied there if need be.
  Place demand(const Value& value, Backend& backend, const Layout& layout);
  /// Both lie on one backend. `node` is the one that the copy stands for, if any.
  void copy(const Place& from, const Place& to, const Node* node);
  /// Places the step's operands and appends it.
  Task& append(Step step, Backend& backend);

 private:
  Place transferred(Place place, Backend& backend);
  /// A copy on the same backend.
  Place rearranged(const Place& place, const Layout& layout);

  Schedule& schedule_;
  Joins joins_;
  /// Where it lies, then its copies.
  std::unordered_map<const Value*, std::vector<Place>> places_;
  /// From a buffer to its copy on the other backend, until more of the buffer is written.
  std::unordered_map<size_t, size_t> twins_;
  std::unordered_set<const Node*> absorbed_;
};

}  // namespace onnxfold
