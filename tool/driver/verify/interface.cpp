#include "tool/driver/verify/interface.h"

#include <algorithm>

#include "core/base/text.h"

namespace onnxfold {
namespace {

const Facts& declared(const Value& value) {
  return value.declaration != nullptr ? value.declaration->facts : value.facts();
}

bool pinsDifferently(const Facts& a, const Facts& b) {
  for (size_t axis = 0; a.shape && b.shape && axis < a.shape->size(); ++axis) {
    if ((*a.shape)[axis].isConstant() != (*b.shape)[axis].isConstant()) return true;
  }
  return false;
}

/// Inputs with a default may come and go: other tools freeze them, and callers do not pass them.
std::vector<Value*> requiredOf(std::vector<Value*> inputs) {
  std::erase_if(inputs, [](const Value* input) { return input->initializer() != nullptr; });
  return inputs;
}

void compareSide(std::string_view side, const std::vector<Value*>& before, const std::vector<Value*>& after,
                 Strings& changes) {
  const auto index = [](const std::vector<Value*>& values) {
    std::map<std::string_view, const Value*> byName;
    for (const Value* value : values) byName.emplace(value->name(), value);
    return byName;
  };
  const auto old = index(before), now = index(after);
  const size_t known = changes.size();
  for (const Value* value : before) {
    const auto counterpart = now.find(value->name());
    if (counterpart == now.end()) {
      changes.push_back(cat(side, ' ', quote(value->name()), " is gone"));
      continue;
    }
    const Facts& a = declared(*value);
    const Facts& b = declared(*counterpart->second);
    // An output's dimension that has become known changes nothing for a caller.
    if (contradict(a, b) || (side == "input" && pinsDifferently(a, b))) {
      changes.push_back(cat(side, ' ', quote(value->name()), " was ", describe(a), " and is now ", describe(b)));
    }
  }
  for (const Value* value : after) {
    if (!old.contains(value->name())) changes.push_back(cat(side, ' ', quote(value->name()), " is new"));
  }
  const auto sameName = [](const Value* a, const Value* b) { return a->name() == b->name(); };
  if (changes.size() == known && !std::equal(before.begin(), before.end(), after.begin(), after.end(), sameName)) {
    changes.push_back(cat("the ", side, "s are in another order"));
  }
}

}  // namespace

std::vector<std::string> interfaceChanges(const Model& first, const Model& second) {
  Strings changes;
  compareSide("input", requiredOf(first.graph->inputs()), requiredOf(second.graph->inputs()), changes);
  compareSide("output", first.graph->outputs(), second.graph->outputs(), changes);
  return changes;
}

}  // namespace onnxfold
