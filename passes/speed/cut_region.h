#pragma once

#include "core/ops/axis_flow.h"
#include "passes/speed/speed.h"

namespace onnxfold::speed {

/// The nodes before a value that compute nothing but its entries along one axis, each apart from the others, from
/// the first product on. Where only some of the entries are needed, they can work on those alone.
class CutRegion {
 public:
  /// Takes the wanted entries from an axis of a value.
  using Cut = std::function<const Value&(const Value& value, int64_t axis)>;

  /// `end` has one use. With `takesOneEnd`, only the first or the last entry is wanted, which an axis that is
  /// broadcast has too.
  CutRegion(const Value& end, int64_t axis, bool takesOneEnd);

  /// Empty if no product would get smaller.
  std::vector<const Node*> nodes() const;
  bool cutsOnlyConstants() const;
  /// The cut of `end`.
  const Value& build(Patch& patch, const Cut& cut) const;

 private:
  struct Step {
    const Node* node;
    int64_t axis;
    std::vector<InputAxis> sources;
  };

  /// Each after its producers.
  std::vector<Step> steps_;
};

}  // namespace onnxfold::speed
