#include "passes/simplify/weights/affine.h"

#include <algorithm>
#include <cmath>

namespace onnxfold::weights {
namespace {

bool allEqual(const Numbers& numbers, double wanted) {
  return std::all_of(numbers.begin(), numbers.end(), [&](double number) { return number == wanted; });
}

std::optional<Affine> readBatchNorm(const Node& node) {
  const std::optional<BatchNormParams> params = tryRead<BatchNormParams>(node);
  if (!params || params->training || !params->spatial || node.input(0).rank() < 2) return std::nullopt;
  for (size_t i = 1; i < node.outputCount(); ++i) {
    if (node.usesOutput(i)) return std::nullopt;
  }
  std::vector<Numbers> operands;
  for (size_t i = 1; i <= 4; ++i) {
    const Tensor* operand = node.constantInput(i);
    if (operand == nullptr || operand->size() == 0 || node.input(0).facts().dim(1) != operand->size()) {
      return std::nullopt;
    }
    operands.push_back(operand->toDoubles());
  }
  Affine affine{operands[0], operands[1], 1};
  const Numbers &mean = operands[2], &variance = operands[3];
  for (size_t c = 0; c < affine.size(); ++c) {
    affine.scale[c] /= std::sqrt(variance[c] + params->epsilon);
    affine.shift[c] -= mean[c] * affine.scale[c];
  }
  return affine;
}

/// Whether the constant varies along at most one axis of `data`, which it then names.
bool runsAlongOneAxis(const Tensor& constant, const Value& data, std::optional<int64_t>& axis) {
  if (constant.size() == 0 || !data.rank() || constant.rank() > *data.rank()) return false;
  if (constant.size() == 1) return true;
  const auto found = std::find(constant.shape().begin(), constant.shape().end(), constant.size());
  if (found == constant.shape().end()) return false;
  axis = *data.rank() - (constant.shape().end() - found);
  return data.facts().dim(*axis) == constant.size();
}

std::optional<Affine> readArithmetic(const Node& node, size_t constantSide) {
  const Tensor* constant = node.constantInput(constantSide);
  std::optional<int64_t> axis;
  if (constant == nullptr || !hasTrait(node, kElementwise)) return std::nullopt;
  if (!runsAlongOneAxis(*constant, node.input(1 - constantSide), axis)) return std::nullopt;
  if (node.is(Op::Div) && constantSide == 0) return std::nullopt;
  const Numbers numbers = constant->toDoubles();
  Affine affine{Numbers(numbers.size(), 1), Numbers(numbers.size(), 0), axis};
  for (size_t c = 0; c < numbers.size(); ++c) {
    if (node.is(Op::Mul) || node.is(Op::Div)) {
      affine.scale[c] = node.is(Op::Mul) ? numbers[c] : 1 / numbers[c];
    } else if (std::abs(numbers[c]) * epsilon(constant->type()) >= 0.5) {
      return std::nullopt;  // A shift that leaves no fraction may be there to round.
    } else if (node.is(Op::Sub) && constantSide == 1) {
      affine.shift[c] = -numbers[c];
    } else {
      affine.shift[c] = numbers[c];
      if (node.is(Op::Sub)) affine.scale[c] = -1;
    }
  }
  return affine;
}

}  // namespace

bool Affine::scales() const { return !allEqual(scale, 1); }

bool Affine::shifts() const { return !allEqual(shift, 0); }

Affine Affine::spread(int64_t along, int64_t count) const {
  return axis ? *this : Affine{Numbers(count, scale[0]), Numbers(count, shift[0]), along};
}

std::optional<Affine> Affine::then(const Affine& next, ElementType type) const {
  if (axis && !next.isAlong(*axis)) return std::nullopt;
  Affine result = next.axis ? spread(*next.axis, static_cast<int64_t>(next.size())) : *this;
  for (size_t c = 0; c < result.size(); ++c) {
    const size_t own = next.axis ? c : 0;
    const double carried = result.shift[c] * next.scale[own], total = carried + next.shift[own];
    if (next.scale[own] != 1 && std::abs(carried) > kLargestMovedShift) return std::nullopt;
    // Adding a huge number and taking it away again is a known way to round.
    if (std::abs(result.shift[c]) * epsilon(type) > 0x1p-4 && std::abs(total) < std::abs(carried) / 2) {
      return std::nullopt;
    }
    result.scale[c] *= next.scale[own];
    result.shift[c] = total;
  }
  return result;
}

std::optional<AffineNode> AffineNode::of(const Node* node) {
  if (node == nullptr || node->inputCount() == 0 || node->outputCount() == 0) return std::nullopt;
  if (!isFloating(node->output().type()) || !node->output().rank()) return std::nullopt;
  std::optional<Affine> affine;
  size_t dataSide = 0;
  if (node->is(Op::BatchNormalization)) {
    affine = readBatchNorm(*node);
  } else if (node->is(Op::Neg)) {
    affine = Affine{{-1}};
  } else if (node->is(Op::Add) || node->is(Op::Sub) || node->is(Op::Mul) || node->is(Op::Div)) {
    dataSide = node->constantInput(0) != nullptr ? 1 : 0;
    affine = readArithmetic(*node, 1 - dataSide);
  }
  if (!affine || node->constantInput(dataSide) != nullptr) return std::nullopt;
  if (!fitsIn(affine->scale, ElementType::Float) || !fitsIn(affine->shift, ElementType::Float)) return std::nullopt;
  return AffineNode{node, &node->input(dataSide), *std::move(affine)};
}

std::vector<Op> affineOps() { return {Op::Add, Op::Sub, Op::Mul, Op::Div, Op::Neg, Op::BatchNormalization}; }

bool fitsIn(const Numbers& numbers, ElementType type) {
  const double highest = highestValue(type);
  return std::all_of(numbers.begin(), numbers.end(), [&](double number) { return std::abs(number) <= highest; });
}

const Value& constantAlong(Patch& patch, const Numbers& numbers, const Value& value, std::optional<int64_t> axis) {
  if (!axis || allEqual(numbers, numbers[0])) return patch.scalar(value.type(), numbers[0]);
  Shape shape(*value.rank() - *axis, 1);
  shape[0] = static_cast<int64_t>(numbers.size());
  return patch.constant(Tensor::ofDoubles(value.type(), shape, numbers));
}

}  // namespace onnxfold::weights
