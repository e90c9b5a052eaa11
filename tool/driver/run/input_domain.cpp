#include "tool/driver/run/input_domain.h"

#include <algorithm>
#include <unordered_set>

#include "core/ops/op_info.h"
#include "core/ops/tensor_params.h"
#include "tool/driver/run/lowercase.h"

namespace onnxfold {
namespace {

constexpr size_t kMaxValuesFollowed = 256;

/// The size of what input `index` of the node indexes, if it does.
std::optional<Dim> indexedSize(const Node& node, size_t index) {
  const Dim unknown = Dim::fresh();
  if (node.is(Op::EmbedLayerNormalization) && index < 2) return node.input(index + 2).facts().dim(0).value_or(unknown);
  if (index != 1 || !node.hasInput(0)) return std::nullopt;
  const Facts& table = node.input(0).facts();
  switch (node.op()) {
    case Op::Gather:
    case Op::GatherElements:
    case Op::Scatter:
    case Op::ScatterElements: {
      const auto params = tryRead<AxisParams>(node);
      return params ? table.dim(params->axis).value_or(unknown) : unknown;
    }
    case Op::GatherND:
    case Op::ScatterND: {
      const auto shape = table.staticShape();
      return shape && !shape->empty() ? Dim(*std::min_element(shape->begin(), shape->end())) : unknown;
    }
    case Op::ArrayFeatureExtractor: return table.dim(-1).value_or(unknown);
    case Op::NegativeLogLikelihoodLoss:
    case Op::SoftmaxCrossEntropyLoss: return table.dim(1).value_or(unknown);
    default: return std::nullopt;
  }
}

void learnFrom(const Node& node, size_t index, InputDomain& domain) {
  if (const auto size = indexedSize(node, index)) {
    // Row 0 is the only one that a table of unknown size is sure to have.
    domain.tableSize =
        std::min(domain.tableSize.value_or(INT64_MAX), std::max<int64_t>(size->constant().value_or(1), 1));
  }
  const auto other =
      node.inputCount() == 2 && node.hasInput(1 - index) ? node.input(1 - index).facts().scalar() : std::nullopt;
  if (node.is(Op::Equal) && other && std::abs(*other) < 1e15) domain.comparedWith = static_cast<int64_t>(*other);
  if (node.is(Op::Sub) && index == 1 && other == 1.0 && isFloating(node.output().type())) domain.isMask = true;
  const bool recurrent = node.is(Op::LSTM) || node.is(Op::GRU) || node.is(Op::RNN);
  if (recurrent && index == 4) {
    domain.isLength = true;
    domain.sequenceLength = node.input(0).facts().dim(node.attributes().getInt("layout", 0));
  }
  if (node.is(Op::ReverseSequence) && index == 1) {
    domain.isLength = true;
    domain.sequenceLength = node.input(0).facts().dim(node.attributes().getInt("time_axis", 0));
  }
}

}  // namespace

bool passesValuesOn(const Node& node, size_t index) {
  if (node.is(Op::Concat) || (node.is(Op::Where) && index > 0)) return true;
  return index == 0 &&
         (node.is(Op::Cast) || node.is(Op::Trilu) || hasTrait(node, kReshaping) || hasTrait(node, kMovesData));
}

Dims declaredDims(const Value& input) {
  return (input.declaration != nullptr ? input.declaration->facts : input.facts()).shape.value_or(Dims());
}

bool mentions(const std::string& name, std::string_view word) {
  return lowercase(name).find(word) != std::string::npos;
}

InputDomain findInputDomain(const Value& input) {
  InputDomain domain;
  bool becomesBool = false;
  Operands values = {&input};
  std::unordered_set<const Value*> seen;
  for (size_t next = 0; isInteger(input.type()) && next < std::min(values.size(), kMaxValuesFollowed); ++next) {
    for (const Use& use : values[next]->uses()) {
      if (use.node == nullptr || use.node->outputCount() == 0) continue;
      learnFrom(*use.node, use.index, domain);
      becomesBool = becomesBool || (use.node->is(Op::Cast) && use.node->output().type() == ElementType::Bool);
      if (passesValuesOn(*use.node, use.index) && seen.insert(&use.node->output()).second)
        values.push_back(&use.node->output());
    }
  }
  domain.isMask =
      domain.isMask || mentions(input.name(), "mask") || (becomesBool && !domain.tableSize && input.rank() == 2);
  domain.isPosition =
      isInteger(input.type()) && (mentions(input.name(), "position_id") || mentions(input.name(), "cache_position"));
  domain.isLength = domain.isLength || (isInteger(input.type()) && !domain.tableSize && mentions(input.name(), "len"));
  return domain;
}

}  // namespace onnxfold
