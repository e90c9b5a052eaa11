#include "core/ops/ranges.h"
#include "passes/match/values.h"
#include "passes/simplify/simplify.h"

namespace onnxfold {
namespace algebra {
namespace {

/// Runtimes cast between any two of these directly.
bool isOrdinary(ElementType type) {
  return type == ElementType::Bool || bitWidth(type) >= (isInteger(type) ? 8 : isFloating(type) ? 16 : 1024);
}

bool keepsEveryValue(const Facts& source, ElementType type) {
  if (holdsAllValuesOf(type, source.type)) return true;
  if (!isInteger(source.type) || type == ElementType::Bool) return false;
  const double limit = isInteger(type) ? 0x1p52 : 2 / epsilon(type);
  const Range range = rangeOf(source);
  return range.low >= std::max(lowestValue(type), -limit) && range.high <= std::min(highestValue(type), limit);
}

Outcome mergeCasts(const Node& outer, Patch& patch) {
  const Node* inner = outer.input(0).producerIf(Op::Cast);
  if (inner == nullptr) return noMatch();
  const Value& source = inner->input(0);
  const ElementType middle = inner->output().type(), to = outer.output().type();
  if (!isOrdinary(source.type()) || !isOrdinary(middle) || !isOrdinary(to)) return noMatch();
  // Integers wrap, so a last one that is no wider sees only bits that the middle one keeps.
  const bool onlyLowBits =
      isInteger(source.type()) && isInteger(middle) && isInteger(to) && bitWidth(to) <= bitWidth(middle);
  if (!onlyLowBits && !keepsEveryValue(source.facts(), middle)) {
    return miss(outer, cat(typeName(middle), " does not hold every ", typeName(source.type())));
  }
  return patch.replace(outer, source.type() == to ? source : patch.addLike(outer, {&source}).output());
}

}  // namespace
}  // namespace algebra

Pass mergeCastsPass() {
  return {.name = "merge-casts",
          .description = "Skips a Cast that loses nothing which the next Cast would keep.",
          .rules = {{"cast-chain", {Op::Cast}, algebra::mergeCasts}}};
}

}  // namespace onnxfold
