#include <algorithm>

#include "passes/fuse/patterns.h"

namespace onnxfold::fuse {
namespace {

using namespace match;

struct Mean {
  const Value* input = nullptr;
  Ints axes;
};

std::optional<Mean> meanOf(const Value& value) {
  const Node* node = value.producer();
  if (node == nullptr || !node->hasInput(0) || !node->input(0).rank()) return std::nullopt;
  Mean mean{&node->input(0)};
  if (node->is(Op::GlobalAveragePool)) {
    for (int64_t axis = 2; axis < *mean.input->rank(); ++axis) mean.axes.push_back(axis);
  } else if (const auto params = node->is(Op::ReduceMean) ? tryRead<ReduceParams>(*node) : std::nullopt) {
    if (params->keepDims) mean.axes = params->axes;
  }
  return mean.axes.empty() ? std::nullopt : std::optional(mean);
}

const Node* binaryProducer(const Value* value, Op op) {
  const Node* node = value != nullptr ? value->producerIf(op) : nullptr;
  return node != nullptr && hasTrait(*node, kElementwise) ? node : nullptr;
}

/// What the value is this power of, or null.
const Value* baseOf(const Value* value, double exponent) {
  const Node* node = value != nullptr ? value->producer() : nullptr;
  if (node == nullptr) return nullptr;
  if (exponent == 2 && node->is(Op::Mul) && &node->input(0) == &node->input(1)) return &node->input(0);
  if ((exponent == 0.5 && node->is(Op::Sqrt)) || (exponent == -1 && node->is(Op::Reciprocal))) return &node->input(0);
  if (const std::optional<ScalarOperation> operation = scalarOperation(*node)) {
    if (node->is(Op::Pow) && !operation->numberFirst && operation->number == exponent) return operation->operand;
    if (node->is(Op::Div) && operation->numberFirst && operation->number == 1 && exponent == -1)
      return operation->operand;
  }
  return exponent == -0.5 ? baseOf(baseOf(value, -1), 0.5) : nullptr;
}

bool isMeanOf(const Value* value, const Normalization& norm) {
  const std::optional<Mean> mean = value != nullptr ? meanOf(*value) : std::nullopt;
  return mean && mean->input == norm.input && mean->axes == norm.axes;
}

/// Whether the value is the input minus its mean.
bool isCentered(const Value& value, const Normalization& norm) {
  const Node* sub = binaryProducer(&value, Op::Sub);
  return sub != nullptr && &sub->input(0) == norm.input && isMeanOf(&sub->input(1), norm);
}

/// The mean of the squares of something, or else that minus the square of its mean.
std::optional<Normalization> fromVariance(const Value& variance) {
  const Node* difference = binaryProducer(&variance, Op::Sub);
  const std::optional<Mean> mean = meanOf(difference != nullptr ? difference->input(0) : variance);
  const Value* base = mean ? baseOf(mean->input, 2) : nullptr;
  if (base == nullptr) return std::nullopt;
  Normalization norm{base, mean->axes};
  if (difference != nullptr)
    return isMeanOf(baseOf(&difference->input(1), 2), norm) ? std::optional(norm) : std::nullopt;
  if (const Node* sub = binaryProducer(base, Op::Sub)) {
    Normalization centered{&sub->input(0), mean->axes};
    if (isCentered(*base, centered)) return centered;
  }
  norm.centered = false;
  return norm;
}

/// From the variance plus epsilon.
std::optional<Normalization> fromRadicand(const Value* radicand) {
  if (radicand == nullptr) return std::nullopt;
  const Node* add = radicand->producerIf(Op::Add);
  const std::optional<ScalarOperation> epsilon = add != nullptr ? scalarOperation(*add) : std::nullopt;
  if (epsilon && epsilon->number < 0) return std::nullopt;
  std::optional<Normalization> norm = fromVariance(epsilon ? *epsilon->operand : *radicand);
  if (norm && epsilon) norm->epsilon = static_cast<float>(epsilon->number);
  return norm;
}

/// From one over the standard deviation, into which the scale may be mixed.
std::optional<Normalization> fromFactor(const Value& factor) {
  const Node* mul = binaryProducer(&factor, Op::Mul);
  if (mul == nullptr) return fromRadicand(baseOf(&factor, -0.5));
  for (const size_t side : {0, 1}) {
    std::optional<Normalization> norm = fromRadicand(baseOf(&mul->input(side), -0.5));
    if (!norm || !broadcastsInto(mul->input(1 - side), *norm->input)) continue;
    norm->scale = &mul->input(1 - side);
    return norm;
  }
  return std::nullopt;
}

std::optional<Normalization> ifItNormalizes(const Value& data, std::optional<Normalization> norm) {
  const bool fits = norm && (norm->centered ? isCentered(data, *norm) : &data == norm->input);
  return fits ? std::move(norm) : std::nullopt;
}

/// bias - mean * factor, or -mean * factor + bias. It notes the bias.
bool isOffset(const Value& value, const Value& factor, Normalization& norm) {
  const auto cofactor = [&](const Value& product) -> const Value* {
    const Node* mul = binaryProducer(&product, Op::Mul);
    const bool hasFactor = mul != nullptr && (&mul->input(0) == &factor || &mul->input(1) == &factor);
    return hasFactor ? &otherInput(*mul, factor) : nullptr;
  };
  const auto isNegatedProduct = [&](const Value& product) {
    const Node* neg = cofactor(product) != nullptr ? cofactor(product)->producerIf(Op::Neg) : nullptr;
    return neg != nullptr && isMeanOf(&neg->input(0), norm);
  };
  if (const Node* sub = binaryProducer(&value, Op::Sub); sub != nullptr && isMeanOf(cofactor(sub->input(1)), norm)) {
    norm.bias = &sub->input(0);
  } else if (const Node* add = binaryProducer(&value, Op::Add)) {
    if (isNegatedProduct(add->input(0))) norm.bias = &add->input(1);
    if (isNegatedProduct(add->input(1))) norm.bias = &add->input(0);
  }
  return norm.bias != nullptr ? broadcastsInto(*norm.bias, *norm.input) : isNegatedProduct(value);
}

/// TensorFlow's form: x * factor + (bias - mean * factor).
std::optional<Normalization> fromSum(const Value& product, const Value& offset) {
  const Node* mul = binaryProducer(&product, Op::Mul);
  for (size_t side = 0; mul != nullptr && side < 2; ++side) {
    std::optional<Normalization> norm = fromFactor(mul->input(side));
    if (norm && norm->centered && norm->input == &mul->input(1 - side) && isOffset(offset, mul->input(side), *norm)) {
      return norm;
    }
  }
  return std::nullopt;
}

std::optional<Normalization> fromRoot(const Node& root) {
  if (root.is(Op::Div)) return ifItNormalizes(root.input(0), fromRadicand(baseOf(&root.input(1), 0.5)));
  for (const size_t side : {0, 1}) {
    const Value &first = root.input(side), &second = root.input(1 - side);
    auto norm = root.is(Op::Mul) ? ifItNormalizes(first, fromFactor(second)) : fromSum(first, second);
    if (norm) return norm;
  }
  return std::nullopt;
}

/// The sizes of the normalized axes, if they are the last ones.
std::optional<Dims> normalizedShape(const Normalization& norm) {
  const Dims& shape = *norm.input->shape();
  if (norm.axes.front() + norm.axes.size() != shape.size()) return std::nullopt;
  return Dims(shape.begin() + norm.axes.front(), shape.end());
}

bool fitsAsParameter(const Value& parameter, const Normalization& norm) {
  const std::optional<Dims> shape = normalizedShape(norm);
  if (!shape || !broadcastsInto(parameter, *norm.input)) return false;
  if (parameter.shape() == shape) return true;
  if (!mayRewriteConstant(parameter) || *parameter.rank() < std::ssize(*shape)) return false;
  return std::equal(shape->rbegin(), shape->rend(), parameter.shape()->rbegin()) &&
         product(*shape) == parameter.constant()->size();
}

}  // namespace

std::optional<Normalization> matchNormalization(const Node& root) {
  const bool isArithmetic = root.is(Op::Div) || root.is(Op::Mul) || root.is(Op::Add);
  if (!isArithmetic || !hasTrait(root, kElementwise) || !isFloatOrHalf(root.output().type())) return std::nullopt;
  std::optional<Normalization> norm = fromRoot(root);
  const auto reads = norm ? ownsInnerValues(root, {norm->input, norm->scale, norm->bias}) : std::nullopt;
  if (!reads || !norm->input->shape() || norm->input->type() != root.output().type()) return std::nullopt;
  norm->last = &root;
  norm->reads = *reads;
  return norm;
}

void takeScaleAndBias(Normalization& norm) {
  const auto take = [&](Op op, const Value*& parameter) {
    const Node* user = norm.last->output().soleUserIf(op);
    if (user == nullptr || parameter != nullptr || norm.bias != nullptr || !hasTrait(*user, kElementwise)) return;
    const Value& other = otherInput(*user, norm.last->output());
    if (!fitsAsParameter(other, norm)) return;
    parameter = &other;
    norm.last = user;
  };
  take(Op::Mul, norm.scale);
  if (norm.centered) take(Op::Add, norm.bias);
}

const Value* asNormParameter(Patch& patch, const Value& parameter, const Normalization& norm) {
  if (!fitsAsParameter(parameter, norm)) return nullptr;
  const Dims shape = *normalizedShape(norm);
  return parameter.shape() == shape ? &parameter : &patch.constant(parameter.constant()->reshaped(*toNumbers(shape)));
}

}  // namespace onnxfold::fuse
