#include "tool/driver/verify/output_parts.h"

#include <algorithm>
#include <array>
#include <unordered_set>

#include "core/ops/op_info.h"
#include "core/ops/tensor_params.h"

namespace onnxfold {
namespace {

using Seams = std::map<int64_t, std::set<int64_t>>;

/// Where the places on an axis of `from` lie in `to`, whose axis has it as its outermost part.
void addReshaped(const Dims& from, int64_t axis, const std::set<int64_t>& places, const Dims& to, Seams& seams) {
  const auto after = [](const Dims& dims, int64_t first) { return product(Dims(dims.begin() + first, dims.end())); };
  for (int64_t i = std::ssize(to); i-- > 0;) {
    if (after(to, i) != after(from, axis)) continue;
    const std::optional<int64_t> before = from[axis].constant(), now = to[i].constant();
    const int64_t factor = to[i] == from[axis] ? 1 : before > 0 && now && *now % *before == 0 ? *now / *before : 0;
    for (const int64_t place : places) {
      if (factor > 0) seams[i].insert(place * factor);
    }
    return;
  }
}

/// The axis of the result that has the same size, counted from the end or else from the start.
std::optional<int64_t> sameAxis(const Dims& from, int64_t axis, const Dims& to) {
  for (const int64_t each : {axis + std::ssize(to) - std::ssize(from), axis}) {
    if (each >= 0 && each < std::ssize(to) && to[each] == from[axis]) return each;
  }
  return std::nullopt;
}

bool picksElements(const Node& node) {
  using enum Op;
  return std::ranges::count(std::array{Compress, Expand, Gather, GatherElements, GatherND, Pad, Slice, Split, Tile},
                            node.op()) > 0;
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
  const bool isElementwise = hasTrait(*node, kElementwise) || node->is(Op::Cast);
  if (!isElementwise && !picksElements(*node) && !hasTrait(*node, kReshaping) && !node->is(Op::Transpose)) return {};
  Seams seams;
  for (const Value* input : isElementwise ? node->inputs() : Operands{&node->input(0)}) {
    for (const auto& [axis, places] : input != nullptr ? seamsOf(*input, visitsLeft) : Seams()) {
      if (node->is(Op::Transpose)) {
        const Ints perm = read<TransposeParams>(*node).perm;
        seams[std::ranges::find(perm, axis) - perm.begin()] = places;
      } else if (hasTrait(*node, kReshaping)) {
        addReshaped(*input->shape(), axis, places, *value.shape(), seams);
      } else if (const auto now = sameAxis(*input->shape(), axis, *value.shape())) {
        seams[*now].insert(places.begin(), places.end());
      }
    }
  }
  return seams;
}

}  // namespace

Seams findSeams(const Value& value) {
  int visitsLeft = 256;
  return seamsOf(value, visitsLeft);
}

bool holdsClasses(const Value& value) {
  const Node* node = value.producer();
  while (node != nullptr &&
         (hasTrait(*node, kReshaping) || node->is(Op::Cast) || node->is(Op::Transpose) || picksElements(*node)))
    node = node->input(0).producer();
  return node != nullptr && (node->is(Op::ArgMax) || node->is(Op::ArgMin));
}

bool followsSelection(const Value& value) {
  std::unordered_set<const Node*> seen;
  for (Operands pending = {&value}; !pending.empty();) {
    const Node* node = pending.back()->producer();
    pending.pop_back();
    if (node == nullptr || !seen.insert(node).second) continue;
    if (node->is(Op::NonMaxSuppression) || node->is(Op::TopK) || node->is(Op::Compress) || node->is(Op::NonZero))
      return true;
    std::ranges::copy(node->allInputs(), std::back_inserter(pending));
  }
  return false;
}

}  // namespace onnxfold
