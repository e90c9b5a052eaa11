#include <algorithm>

#include "passes/lower/decompositions.h"

namespace onnxfold::lower {
namespace {

using enum ElementType;

/// The inputs that hold data, as opposed to sizes and axes.
std::vector<size_t> dataInputs(const Node& node) {
  const bool takesAll =
      hasTrait(node, kElementwise) || node.is(Op::Concat) || node.is(Op::MatMul) || node.is(Op::Range);
  if (node.is(Op::Pad)) return node.hasInput(2) ? std::vector<size_t>{0, 2} : std::vector<size_t>{0};
  if (!takesAll && !hasTrait(node, kMovesData) && !hasTrait(node, kReduction) && !hasTrait(node, kBreaksTies) &&
      !node.is(Op::Split) && !node.is(Op::CumSum) && !node.is(Op::Trilu) && !node.is(Op::MaxPool))
    return {};
  std::vector<size_t> inputs;
  for (size_t i = node.is(Op::Where) ? 1 : 0; i < (takesAll ? node.inputCount() : 1); ++i) {
    if (node.hasInput(i)) inputs.push_back(i);
  }
  return inputs;
}

/// The node on these inputs. Results of the type that it computes in go back to the node's own.
Results castBack(Formula& f, const Operands& inputs) {
  Results results = outputsOf(f.again(inputs));
  for (size_t i = 0; i < results.size(); ++i) results[i] = Term(f, *results[i]).cast(f.node().output(i).type());
  return results;
}

bool liesWithin(const Value& value, double limit) {
  const Range& range = value.facts().range;
  return range.low >= -limit && range.high < limit;
}

}  // namespace

/// Each result is cast back to int64 at once, and the nodes that read it skip that Cast.
Results inInt32(Formula& f) {
  constexpr double kLimit = 0x1p31;
  const Node& node = f.node();
  const Strings& types = f.patch().target().accepts.types;
  if (types.empty() || std::ranges::count(types, typeName(Int64)) > 0 || node.outputCount() == 0) return {};
  std::vector<size_t> narrowed = dataInputs(node);
  if (node.is(Op::Gather) || node.is(Op::GatherElements) || node.is(Op::ScatterElements)) narrowed.push_back(1);
  std::erase_if(narrowed, [&](size_t input) { return node.input(input).type() != Int64; });
  const bool widens = node.is(Op::Cast) && node.output().type() == Int64;
  if (narrowed.empty() && !widens) return {};
  Operands inputs = node.inputs();
  for (const size_t input : narrowed) {
    const Node* cast = node.input(input).producerIf(Op::Cast);
    const bool wasNarrow = cast != nullptr && cast->input(0).type() == Int32;
    if (!wasNarrow && !liesWithin(node.input(input), kLimit)) unsupported("its numbers are not known to fit int32");
    inputs[input] = wasNarrow ? &cast->input(0) : f[input].cast(Int32);
  }
  const bool isNarrowSource = widens && holdsAllValuesOf(Int32, inputs[0]->type());
  const bool onlyPicks =
      hasTrait(node, kMovesData) || (hasTrait(node, kExact) && !node.is(Op::Abs) && !node.is(Op::Neg));
  if (node.output().type() == Int64 && !isNarrowSource && !onlyPicks && !liesWithin(node.output(), kLimit))
    unsupported("its result is not known to fit int32");
  return widens ? Term(f, *inputs[0]).cast(Int32).cast(Int64) : castBack(f, inputs);
}

/// Older opsets take fewer types. Integers wrap alike in any wider type, and a float that holds them picks alike.
Results inWiderType(Formula& f) {
  const Node& node = f.node();
  const std::vector<size_t> widened = dataInputs(node);
  if (widened.empty() || node.is(Op::Cast) || node.is(Op::BitShift) || hasTrait(node, kQuantizes)) return {};
  const ElementType type = node.input(widened[0]).type();
  const bool onlyPicks = hasTrait(node, kMovesData) || hasTrait(node, kExact) || hasTrait(node, kComparison) ||
                         hasTrait(node, kBreaksTies) || node.is(Op::ReduceMax) || node.is(Op::ReduceMin);
  const auto isTaken = [&](ElementType each) {
    const Strings& types = f.patch().target().accepts.types;
    return f.patch().options().schemas->takesType(node.type(), f.patch().opset(), widened[0], each) &&
           (types.empty() || std::ranges::count(types, typeName(each)) > 0);
  };
  if (isTaken(type) && type != Bool) return {};
  for (const ElementType wide : {Int32, Int64, Float, Double}) {
    const auto isHeld = [&](size_t input) {
      return holdsAllValuesOf(wide, node.input(input).type()) ||
             (isInteger(type) && wide == Double && liesWithin(node.input(input), 0x1p53));
    };
    if (wide == type || !std::ranges::all_of(widened, isHeld) || (isFloating(wide) && !isFloating(type) && !onlyPicks))
      continue;
    Operands inputs = node.inputs();
    for (const size_t input : widened) inputs[input] = f[input].cast(wide);
    if (isTaken(wide)) return castBack(f, inputs);
  }
  return {};
}

}  // namespace onnxfold::lower
