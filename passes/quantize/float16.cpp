#include "passes/quantize/float16.h"

#include <map>

#include "core/ops/derived_names.h"
#include "core/tensor/transform.h"
#include "passes/engine/pins.h"
#include "passes/match/values.h"
#include "passes/quantize/float16_choice.h"

namespace onnxfold {
namespace {

constexpr ElementType kHalf = ElementType::Float16;

/// Converts node by node. Each result is cast back at once; a later node that is converted too skips that Cast.
class Float16Converter {
 public:
  void operator()(const Graph& graph, Rewriter& rewriter) {
    if (graph.owner() != nullptr) return;
    // The choice rests on the float model's ranges, which the Casts hide from a second one.
    if (!chosen_) chosen_ = nodesForFloat16(rewriter.model(), rewriter.options().keep);
    halves_.clear();
    for (const Node* node : allNodes(graph)) {
      if (!chosen_->contains(node->id())) continue;
      pending_.clear();
      if (rewriter.attempt("float16", *node, [&](Patch& patch) { return convert(*node, patch); }))
        halves_.merge(pending_);
    }
  }

 private:
  const Value& halfOf(const Value& value, Patch& patch) {
    const bool isKept = isNamedIn(patch.options().keep, value);
    const Node* widening = isKept ? nullptr : value.producerIf(Op::Cast);
    if (widening != nullptr && widening->input(0).type() == kHalf) return widening->input(0);
    const bool isWeight = value.constant() != nullptr && !isKept;
    if (halves_.contains(&value)) return *halves_[&value];
    const Value*& half = pending_[&value];
    if (half != nullptr) return *half;
    half = isWeight ? &patch.constant(converted(*value.constant(), kHalf))
                    : &patch.add(Op::Cast, {&value}, CastParams{kHalf});
    patch.hoist(*half);
    patch.suggestName(*half, cat(value.name(), kFloat16Suffix));
    return *half;
  }

  Outcome convert(const Node& node, Patch& patch) {
    Operands inputs = node.inputs();
    for (const size_t index : floatInputs(node)) inputs[index] = &halfOf(node.input(index), patch);
    const Node& half = patch.addLike(node, inputs);
    for (size_t i = 0; i < node.outputCount(); ++i) {
      const Value &old = node.output(i), &now = half.output(i);
      if (old.name().empty()) continue;
      if (now.type() != old.type()) patch.suggestName(now, cat(old.name(), kFloat16Suffix));
      patch.rewire(old, now.type() != old.type() ? patch.add(Op::Cast, {&now}, CastParams{old.type()}) : now);
    }
    return patch.done();
  }

  std::map<const Value*, const Value*> halves_, pending_;
  std::optional<std::set<uint64_t>> chosen_;
};

}  // namespace

Pass float16Pass() {
  return {
      .name = "float16",
      .description =
          "Computes in float16 wherever that holds the numbers, as --fp16 asks. Inputs and outputs keep their types.",
      .phase = Phase::Quantize,
      .byDefault = false,
      .graphRule = Float16Converter()};
}

}  // namespace onnxfold
