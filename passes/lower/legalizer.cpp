#include "passes/lower/legalizer.h"

#include <algorithm>
#include <unordered_set>

#include "core/base/checked.h"
#include "core/ir/clone.h"
#include "passes/lower/respell.h"
#include "runtime/reference/constant_node.h"
#include "runtime/reference/reference.h"

namespace onnxfold::lower {
namespace {

/// A constant that nothing else can stand for may be this much larger than its inputs.
constexpr uint64_t kLastResortGrowth = uint64_t{256} << 20;

/// Its contents, if the facts give them all.
Tensor knownContents(const Value& value) {
  const std::optional<Ints> numbers = value.facts().ints();
  const std::optional<Shape> shape = value.facts().staticShape();
  return numbers && shape && !isFloating(value.type()) ? Tensor::ofInts(value.type(), *shape, *numbers) : Tensor();
}

}  // namespace

bool Legalizer::accepts(const Value& value) const {
  return !(value.rank() > limits_.maxRank.value_or(INT32_MAX)) &&
         (limits_.types.empty() || value.type() == ElementType::Undefined ||
          std::ranges::count(limits_.types, typeName(value.type())) > 0);
}

std::string Legalizer::refusalOf(const Node& node) const {
  if (isStandardDomain(node.domain()) && node.opset() != patch_.opset()) return cat("it is of opset ", node.opset());
  // A Reshape or a Cast that leads out of the limits waits for its readers to skip it.
  for (const auto& [kind, at, message] : limits_.violations(node)) {
    const bool waits = (kind == Limits::Kind::Rank && node.is(Op::Reshape)) ||
                       (kind == Limits::Kind::Types && node.is(Op::Cast) && node.input(0).type() == ElementType::Int32);
    if (!waits) return message;
  }
  for (const Value* input : node.inputs()) {
    if (input != nullptr && input->constant() == nullptr && input->producer() != nullptr && !accepts(*input))
      return cat(node.type(), " reads ", describe(input->facts()), ", which is not allowed");
  }
  return "";
}

Operands Legalizer::folded(const Node& node, uint64_t maxGrowth) {
  if (hasTrait(node, kRandom) || node.hasSubgraphs() || !hasReferenceKernel(node.op()) || node.outputCount() == 0)
    return {};
  std::vector<Datum> inputs;
  uint64_t allowed = maxGrowth;
  for (const Value* input : node.inputs()) {
    if (input != nullptr && input->constant() == nullptr) return {};
    inputs.push_back(input != nullptr ? Datum(*input->constant()) : Datum());
    allowed += input != nullptr ? input->constant()->byteSize() : 0;
  }
  const std::optional<Shape> shape = node.output().facts().staticShape();
  if (!node.output().facts().isTensor() ||
      (shape && storageBytes(node.output().type(), elementCount(*shape)) > allowed))
    return {};
  Operands outputs;
  for (const Datum& result : computeConstantNode(node, inputs))
    outputs.push_back(result.isTensor() ? &patch_.constant(result.tensor) : nullptr);
  return outputs;
}

Operands Legalizer::legalizeAll(const Formula& formula, const Results& results) {
  ValueMap map;
  std::unordered_set<const Value*> needed(results.begin(), results.end());
  std::vector<const Node*> live;
  for (auto at = formula.nodes().rbegin(); at != formula.nodes().rend(); ++at) {
    const Node& node = **at;
    const Results outputs = outputsOf(node);
    if (std::ranges::none_of(outputs, [&](const Value* output) { return needed.contains(output); })) continue;
    if (Tensor contents = outputs.size() == 1 ? knownContents(node.output()) : Tensor()) {
      map[outputs[0]] = &patch_.constant(std::move(contents));
      continue;
    }
    live.push_back(&node);
    for (const Value* input : node.allInputs()) needed.insert(input);
  }
  for (auto node = live.rbegin(); node != live.rend(); ++node) {
    if ((*node)->is(Op::Unknown)) unsupported((*node)->type(), " is not known");
    const Node& copy = patch_.adopt(cloneNode(**node, map));
    // Quantized weights stay so where they can.
    Operands outputs = isDequantize(&copy) ? Operands() : folded(copy, patch_.options().maxGrowthBytes);
    if (outputs.empty()) outputs = replacementFor(copy);
    for (size_t i = 0; i < copy.outputCount(); ++i) {
      const Value* output = map[&(*node)->output(i)] = i < outputs.size() ? outputs[i] : nullptr;
      if (output == nullptr && needed.contains(&(*node)->output(i)))
        unsupported("nothing can stand in for output ", i, " of ", copy.type());
    }
  }
  Operands outputs = results;
  for (const Value*& output : outputs) output = map.contains(output) ? map[output] : output;
  return outputs;
}

Operands Legalizer::replacementFor(const Node& node, bool mayDecompose) {
  constexpr size_t kMaxDepth = 12;
  if (--budget_ < 0) unsupported("the search for a decomposition takes too long");
  if (node.is(Op::Constant) && node.output().constant() != nullptr) {
    const Value& contents = patch_.constant(*node.output().constant());
    return {node.output().isGraphOutput() ? &patch_.add(Op::Identity, {&contents}) : &contents};
  }
  std::string refusal;
  try {
    const Schemas& schemas = *patch_.options().schemas;
    const bool isConverted = isStandardDomain(node.domain()) && node.opset() != patch_.opset();
    const bool isRelabelled = isConverted && node.graph() == nullptr && readsTheSame(node, patch_.opset(), schemas);
    if (isRelabelled) const_cast<Node&>(node).setOpset(patch_.opset());
    const Node& spelled = isConverted && !isRelabelled ? respell(node, patch_.opset(), patch_, schemas) : node;
    refusal = refusalOf(spelled);
    if (refusal.empty() && isStandardDomain(spelled.domain())) refusal = schemas.objectionTo(spelled);
    if (refusal.empty()) return outputsOf(spelled);
  } catch (const Error& error) {
    refusal = error.cause();
  }
  if (!mayDecompose) unsupported(refusal, ", and it is to be kept");
  for (const Decomposition way : Decompositions::of(node.op())) {
    if (active_.size() == kMaxDepth || std::ranges::count(active_, std::pair(node.op(), way)) > 0) continue;
    active_.emplace_back(node.op(), way);
    Operands outputs;
    try {
      Formula formula(node, patch_);
      if (const Results results = way(formula); !results.empty()) outputs = legalizeAll(formula, results);
    } catch (const Error& error) {
      if (firstDeadEnd_.empty() && active_.size() == 1) firstDeadEnd_ = error.cause();
    }
    active_.pop_back();
    if (!outputs.empty()) return outputs;
  }
  if (Operands outputs = folded(node, kLastResortGrowth); !outputs.empty()) return outputs;
  unsupported(refusal, active_.empty() && !firstDeadEnd_.empty() ? ", and in its decomposition " + firstDeadEnd_ : "");
}

}  // namespace onnxfold::lower
