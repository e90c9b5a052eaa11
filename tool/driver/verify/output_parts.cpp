#include "tool/driver/verify/output_parts.h"

#include <unordered_set>

#include "core/ops/op_info.h"
#include "core/ops/tensor_params.h"

namespace onnxfold {
namespace {

using Seams = std::map<int64_t, std::set<int64_t>>;

/// An axis of `to` that has the same size and stride as one of `from`.
std::optional<int64_t> reshapedAxis(const Dims& from, int64_t axis, const Dims& to) {
  const Dim stride = product(Dims(from.begin() + axis + 1, from.end()));
  for (int64_t i = 0; i < std::ssize(to); ++i) {
    if (to[i] == from[axis] && product(Dims(to.begin() + i + 1, to.end())) == stride) return i;
  }
  return std::nullopt;
}

Seams seamsOf(const Value& value, int& visitsLeft);

Seams joinedSeams(const Node& concat, int& visitsLeft) {
  const int64_t along = read<AxisParams>(concat).axis;
  Seams seams;
  std::optional<int64_t> start = 0;
  for (const Value* input : concat.inputs()) {
    if (start > 0) seams[along].insert(*start);
    for (const auto& [axis, places] : seamsOf(*input, visitsLeft)) {
      for (const int64_t place : places) {
        if (axis != along || start) seams[axis].insert(place + (axis == along ? *start : 0));
      }
    }
    const auto size = input->rank() ? input->facts().dim(along)->constant() : std::nullopt;
    start = start && size ? std::optional(*start + *size) : std::nullopt;
  }
  return seams;
}

Seams seamsOf(const Value& value, int& visitsLeft) {
  const Node* node = value.producer();
  if (node == nullptr || !value.rank() || node->inputCount() == 0 || visitsLeft-- <= 0) return {};
  if (node->is(Op::Concat)) return joinedSeams(*node, visitsLeft);
  const bool keepsElements = hasTrait(*node, kReshaping) || node->is(Op::Cast) || node->is(Op::Transpose);
  if (!keepsElements || !node->input(0).rank()) return {};
  Seams seams;
  for (const auto& [axis, places] : seamsOf(node->input(0), visitsLeft)) {
    if (node->is(Op::Transpose)) {
      const Ints perm = read<TransposeParams>(*node).perm;
      seams[std::ranges::find(perm, axis) - perm.begin()] = places;
    } else if (const auto now = reshapedAxis(*node->input(0).shape(), axis, *value.shape())) {
      seams[*now] = places;
    }
  }
  return seams;
}

}  // namespace

Seams findSeams(const Value& value) {
  int visitsLeft = 256;
  return seamsOf(value, visitsLeft);
}

bool followsSelection(const Value& value) {
  std::unordered_set<const Node*> seen;
  for (Operands pending = {&value}; !pending.empty();) {
    const Node* node = pending.back()->producer();
    pending.pop_back();
    if (node == nullptr || !seen.insert(node).second) continue;
    if (node->is(Op::NonMaxSuppression) || node->is(Op::TopK)) return true;
    std::ranges::copy(node->allInputs(), std::back_inserter(pending));
  }
  return false;
}

}  // namespace onnxfold
