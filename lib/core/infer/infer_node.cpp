#include <algorithm>

#include "core/base/limits.h"
#include "core/infer/infer.h"
#include "core/ops/elements.h"
#include "core/ops/op_info.h"
#include "core/ops/ranges.h"
#include "core/sym/analysis.h"
#include "core/tensor/convert.h"

namespace onnxfold {
namespace {

/// Lists of up to this many int64 get a symbol per element, since they are likely to become sizes.
constexpr int64_t kLongestUnknownList = 8;

bool canHold(ElementType type, const Dim& element) {
  if (type == ElementType::Int64) return true;
  if (!element.isConstant()) {
    const bool wide = type == ElementType::Int32 || type == ElementType::Float || type == ElementType::Double;
    return type == ElementType::Bool || (wide && !element.hasFreshSymbol());
  }
  const auto value = static_cast<double>(element.value());
  if (type == ElementType::Bool) return value == 0 || value == 1;
  if ((!isInteger(type) && !isFloating(type)) || value <= -0x1p53 || value >= 0x1p53) return false;
  return value >= lowestValue(type) && value <= highestValue(type) && roundTo(type, value) == value;
}

/// A node that has run has no negative size, whatever the formula gives for inputs on which it fails.
void settleShape(Dims& shape) {
  if (shape.size() > limits::kRank) unsupported("a rank of ", shape.size(), " is above the limit of ", limits::kRank);
  for (Dim& size : shape) {
    if (size.isConstant() && size.value() < 0) badInput("its output would have the shape ", toString(shape));
    if (!size.isConstant() && !provablyNonNegative(size)) size = max(size, 0);
  }
}

void settleElements(Facts& facts) {
  if (!facts.elements && facts.type != ElementType::Int64) return;
  const bool small = facts.isTensor() && trackableShape(facts);
  const int64_t count = small ? product(*facts.shape).value() : -1;
  const auto fits = [&](const Dim& element) { return canHold(facts.type, element); };
  if (facts.elements &&
      (std::ssize(*facts.elements) != count || !std::all_of(facts.elements->begin(), facts.elements->end(), fits))) {
    facts.elements.reset();
  }
  if (facts.elements || facts.type != ElementType::Int64 || !small || facts.rank() > 1 || count > kLongestUnknownList)
    return;
  facts.elements.emplace(count);
  for (Dim& element : *facts.elements) element = facts.range.low >= 0 ? Dim::fresh() : Dim::freshSigned();
}

void settleRange(Facts& facts) {
  facts.range = rangeOf(facts);
  if (!facts.elements || facts.elements->empty()) return;
  Bounds all = boundsOf(facts.elements->front());
  for (const Dim& element : *facts.elements) {
    all = {std::min(all.low, boundsOf(element).low), std::max(all.high, boundsOf(element).high)};
  }
  facts.range = {std::max(facts.range.low, all.low), std::min(facts.range.high, all.high), false};
}

/// Establishes what every rule may assume of its inputs' facts.
void settle(Facts& facts) {
  facts.constant = {};
  if (facts.shape) settleShape(*facts.shape);
  settleElements(facts);
  settleRange(facts);
}

/// A wrong element type would make the file invalid, so unlike a declared shape it can stand in for inference.
void borrowDeclaredType(const Value& value, Facts& facts) {
  if (facts.type != ElementType::Undefined || !value.declaration) return;
  facts.type = value.declaration->facts.type;
  if (!facts.shape) facts.kind = value.declaration->facts.kind;
}

void applyRule(const OpView& view, const Schemas* schemas, std::vector<Facts>& outputs) {
  const OpInfo& info = opInfo(view.op());
  if (!info.infer) {
    // ONNX's inference also serves ai.onnx.ml and the like, but asking it about a custom domain only costs time.
    const bool hasSchema = view.op() != Op::Unknown || isStandardDomain(view.node().domain()) ||
                           view.node().domain().starts_with("ai.onnx.");
    std::vector<Facts> inferred = schemas && hasSchema ? schemas->inferOutputs(view) : std::vector<Facts>{};
    if (inferred.size() == outputs.size()) outputs = std::move(inferred);
    return;
  }
  require(outputs.size() == 1 || (info.traits & kSeveralOutputs) != 0, "it has ", outputs.size(),
          " outputs, but gives one");
  info.infer(view, outputs);
  if ((info.traits & kMovesData) != 0) outputs[0].range = view.input(0).range;
  if ((info.traits & kReshaping) != 0) outputs[0].elements = view.input(0).elements;
  const Attribute* type = view.op() == Op::Optional && !view.has(0) ? view.attributes().find("type") : nullptr;
  if (type && schemas) {
    const Facts held = schemas->typeAttribute(*type);
    outputs[0].type = held.type;
    if (held.kind == ValueKind::Sequence) outputs[0].kind = ValueKind::OptionalSequence;
  }
}

}  // namespace

std::vector<Facts> inferNode(const OpView& view, const Schemas* schemas) {
  std::vector<Facts> outputs(view.outputCount());
  if (outputs.empty()) return outputs;
  try {
    applyRule(view, schemas, outputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      borrowDeclaredType(view.node().output(i), outputs[i]);
      settle(outputs[i]);
    }
  } catch (Error& error) {
    error.atNode(view.node().describe());
    throw;
  }
  return outputs;
}

}  // namespace onnxfold
