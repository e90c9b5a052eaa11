#include "tool/driver/verify/jitter.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/base/random.h"
#include "core/ops/op_info.h"

namespace onnxfold {
namespace {

/// A float or double kernel adds up long sums in its own type, and so errs by several units. The 16-bit types are
/// added up in float, and rounded once.
constexpr int kUnitsOfWideTypes = 32;
/// An integer kernel rounds about one result in so many the other way.
constexpr int64_t kElementsPerFlip = 1024;

template <class Bits>
Tensor movedFloats(const Tensor& tensor, double coarseStep, int run) {
  const ElementType type = tensor.type();
  const int digits = -std::ilogb(epsilon(type));
  const auto units = static_cast<int64_t>(
      std::max<double>(sizeof(Bits) > 2 ? kUnitsOfWideTypes : 1, std::min(coarseStep / epsilon(type), 0x1p48)));
  const Bits magnitudeMask = static_cast<Bits>(~Bits{0}) >> 1, lowDigits = (Bits{1} << (digits + 1) / 2) - 1;
  const uint64_t infinity = uint64_t{magnitudeMask} >> digits << digits;
  const uint64_t seed = Random(run / 2).next();
  const int64_t direction = run % 2 == 0 ? 1 : -1;
  AlignedBuffer buffer = allocateElements(type, tensor.shape());
  Bits* out = buffer.as<Bits>();
  for (const Bits bits : tensor.values<Bits>()) {
    const uint64_t magnitude = bits & magnitudeMask, mixed = (bits ^ seed) * 0x9e3779b97f4a7c15;
    const uint64_t hash = (mixed ^ mixed >> 29) * 0xbf58476d1ce4e5b9;
    const auto draw = static_cast<int64_t>(static_cast<__uint128_t>(hash) * (2 * units + 1) >> 64) - units;
    const bool stays = (bits & lowDigits) == 0 || magnitude <= units || magnitude + units >= infinity;
    *out++ = stays ? bits : static_cast<Bits>(bits + direction * draw);
  }
  return Tensor::owning(type, tensor.shape(), std::move(buffer));
}

Tensor withFlips(const Tensor& tensor, int run) {
  Ints values = tensor.toInts();
  Random random(run + values.size());
  for (int64_t at = random.between(0, kElementsPerFlip); at < std::ssize(values);
       at += random.between(1, 2 * kElementsPerFlip)) {
    const auto flipped = static_cast<double>(values[at] + (random.chance(0.5) ? 1 : -1));
    values[at] = static_cast<int64_t>(std::clamp(flipped, lowestValue(tensor.type()), highestValue(tensor.type())));
  }
  return Tensor::ofInts(tensor.type(), tensor.shape(), values);
}

bool isExact(const Node& node) {
  if (node.is(Op::Cast)) return holdsAllValuesOf(node.output().type(), node.input(0).type());
  return hasTrait(node, kMovesData) || hasTrait(node, kExact);
}

}  // namespace

bool isRequantized(const Value& value) {
  return value.producer() != nullptr && isInteger(value.type()) && hasTrait(*value.producer(), kRequantizes);
}

Jitter::Jitter(const Graph& graph, const std::vector<ElementType>& outputTypes) {
  const auto lower = [&](const Value* value, double step) {
    double& known = steps_.emplace(value, step).first->second;
    known = std::min(known, step);
  };
  for (size_t i = 0; i < outputTypes.size(); ++i)
    lower(graph.outputs()[i], isFloating(outputTypes[i]) ? epsilon(outputTypes[i]) : 0);
  const std::vector<Node*> nodes = graph.nodes();
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    for (size_t i = 0; i < (*node)->outputCount(); ++i) {
      const auto found = steps_.find(&(*node)->output(i));
      if (found == steps_.end()) continue;
      const double step = found->second;
      for (const Value* value : (*node)->allInputs()) lower(value, step);
    }
  }
}

bool Jitter::isRounded(const Value& value, ElementType type) {
  return isRequantized(value) || (isFloating(type) && bitWidth(type) >= 16 && !isExact(*value.producer()));
}

double Jitter::coarseStepOf(const Value& value) const {
  const Value* outermost = &value;
  while (outermost->graph()->owner() != nullptr) outermost = &outermost->graph()->owner()->output();
  const auto found = steps_.find(outermost);
  return found != steps_.end() ? found->second : 0;
}

Datum Jitter::moved(const Value& value, const Datum& datum, int run) const {
  const Tensor& tensor = datum.tensor;
  if (!datum.isTensor() || !isFloating(tensor.type())) return isRequantized(value) ? withFlips(tensor, run) : datum;
  switch (bitWidth(tensor.type())) {
    case 16: return movedFloats<uint16_t>(tensor, coarseStepOf(value), run);
    case 32: return movedFloats<uint32_t>(tensor, coarseStepOf(value), run);
    case 64: return movedFloats<uint64_t>(tensor, coarseStepOf(value), run);
    default: return datum;
  }
}

}  // namespace onnxfold
