#include "core/ops/params_support.h"

#include <algorithm>

#include "core/ops/rule_support.h"

namespace onnxfold {

std::optional<int64_t> frontAxis(int64_t axis, std::optional<int64_t> rank, std::string_view attribute) {
  if (rank) return checkedAxis(axis, *rank, attribute);
  return axis >= 0 ? std::optional(axis) : std::nullopt;
}

size_t readChoice(const OpView& view, std::string_view attribute, std::span<const std::string_view> choices,
                  size_t fallback) {
  const std::string given = view.attributes().getString(attribute, "");
  if (given.empty()) return fallback;
  const auto found = std::find(choices.begin(), choices.end(), given);
  if (found == choices.end()) {
    badInput(attribute, " is ", quote(given), ", which is none of ",
             join(Strings(choices.begin(), choices.end()), ", "));
  }
  return found - choices.begin();
}

bool hasOutputFrom(const Node& node, size_t first) {
  for (size_t i = first; i < node.outputCount(); ++i) {
    // A node of no graph is still being made, and has no names yet.
    if (node.usesOutput(i) || !node.output(i).name().empty() || !node.graph()) return true;
  }
  return false;
}

void writeList(NodeDraft& draft, std::string_view name, const Ints& values) {
  draft.inputs.resize(1);
  if (draft.opset < firstOpset(draft.op, Feature::ComputedParams)) {
    draft.attributes.setInts(name, values);
  } else {
    draft.setConstant(1, Tensor::list(values));
  }
}

void writeInt(NodeDraft& draft, std::string_view name, int64_t value, int64_t fallback) {
  if (value != fallback) draft.attributes.setInt(name, value);
}

void writeFloat(NodeDraft& draft, std::string_view name, float value, float fallback) {
  if (value != fallback) draft.attributes.setFloat(name, value);
}

void writeFlag(NodeDraft& draft, std::string_view name, bool value, bool fallback) {
  writeInt(draft, name, value ? 1 : 0, fallback ? 1 : 0);
}

}  // namespace onnxfold
