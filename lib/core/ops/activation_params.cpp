#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <limits>

#include "core/ops/op_info.h"
#include "core/ops/params_support.h"

namespace onnxfold {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr std::array<std::string_view, 2> kGeluForms = {"none", "tanh"};

/// The float attributes behind alpha and beta, with their defaults.
struct Constants {
  Op op = Op::Unknown;
  std::string_view first;
  float alpha = 0;
  std::string_view second;
  float beta = 0;
};

constexpr std::array<Constants, 11> kConstants = {{
    {Op::Celu, "alpha", 1},
    {Op::Clip, "min", -std::numeric_limits<float>::infinity(), "max", std::numeric_limits<float>::infinity()},
    {Op::Elu, "alpha", 1},
    {Op::HardSigmoid, "alpha", 0.2F, "beta", 0.5F},
    {Op::LeakyRelu, "alpha", 0.01F},
    {Op::QLinearLeakyRelu, "alpha", 0.01F},
    {Op::QuickGelu, "alpha", 1.702F},
    {Op::Selu, "alpha", 1.67326319217681884765625F, "gamma", 1.05070102214813232421875F},
    {Op::Shrink, "bias", 0, "lambd", 0.5F},
    {Op::Swish, "alpha", 1},
    {Op::ThresholdedRelu, "alpha", 1},
}};

Constants constantsOf(Op op) {
  const auto* found =
      std::find_if(kConstants.begin(), kConstants.end(), [&](const Constants& c) { return c.op == op; });
  return found == kConstants.end() ? Constants{op} : *found;
}

ActivationParams readConstants(const Attributes& attributes, const Constants& constants, std::string_view prefix) {
  ActivationParams params{constants.op};
  if (!constants.first.empty()) params.alpha = attributes.getFloat(cat(prefix, constants.first), constants.alpha);
  if (!constants.second.empty()) params.beta = attributes.getFloat(cat(prefix, constants.second), constants.beta);
  return params;
}

std::optional<double> readBound(const OpView& view, size_t input, double fallback) {
  if (!view.has(input)) return fallback;
  const Facts& facts = view.input(input);
  if (facts.constant) require(facts.constant.size() == 1, input == 1 ? "min" : "max", " must be a scalar");
  const auto bound = facts.scalar();
  if (!bound || !isInteger(facts.type) || std::abs(*bound) < 0x1p53) return bound;
  // A double would round it. Only the type's own limit, which bounds nothing, can be stated.
  const int64_t limit = input == 1 ? std::numeric_limits<int64_t>::min() : std::numeric_limits<int64_t>::max();
  if (facts.type == ElementType::Int64 && facts.constant.intAt(0) == limit) return fallback;
  return std::nullopt;
}

std::optional<ActivationParams> readClipInputs(const OpView& view) {
  const auto low = readBound(view, 1, -kInfinity), high = readBound(view, 2, kInfinity);
  if (!low || !high) return std::nullopt;
  return ActivationParams{Op::Clip, *low, *high};
}

void writeClipInputs(NodeDraft& draft, double low, double high) {
  const ElementType type = draft.inputs[0]->type();
  if (type == ElementType::Undefined) unsupported("the type of the Clip's bounds is not known");
  const bool whole = isInteger(type);
  if (low != -kInfinity && (!whole || low >= lowestValue(type))) draft.setConstant(1, Tensor::scalar(type, low));
  if (high != kInfinity && (!whole || high <= highestValue(type))) draft.setConstant(2, Tensor::scalar(type, high));
}

bool isActivation(const OpView& view) {
  switch (view.op()) {
    case Op::Clip:
    case Op::QLinearLeakyRelu:
    case Op::QLinearSigmoid: return true;
    case Op::FastGelu: return !view.has(1);
    case Op::Cast:
    case Op::Max:
    case Op::Min:
    case Op::Mean:
    case Op::Sum: return false;
    default: return view.inputCount() == 1 && (opInfo(view.op()).traits & kElementwise) != 0;
  }
}

/// Hands the entries of activation_alpha and activation_beta to those activations that take one.
class RecurrentActivations {
 public:
  explicit RecurrentActivations(const Attributes& attributes)
      : alphas_(attributes.getFloats("activation_alpha")), betas_(attributes.getFloats("activation_beta")) {}

  ActivationParams next(std::string_view name) {
    if (sameWord(name, "Tanh")) return {Op::Tanh, 1, 1};
    if (sameWord(name, "Affine")) return take({Op::Mul, "alpha", 1, "beta", 0});
    if (sameWord(name, "ScaledTanh")) return take({Op::Tanh, "alpha", 1, "beta", 1});
    for (const Op op : {Op::Relu, Op::Sigmoid, Op::LeakyRelu, Op::ThresholdedRelu, Op::HardSigmoid, Op::Elu,
                        Op::Softsign, Op::Softplus}) {
      if (sameWord(name, opType(op))) return take(constantsOf(op));
    }
    badInput("activations lists ", quote(name), ", which is no activation of a recurrent layer");
  }

 private:
  static bool sameWord(std::string_view a, std::string_view b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                      [](unsigned char x, unsigned char y) { return std::tolower(x) == std::tolower(y); });
  }

  ActivationParams take(const Constants& constants) {
    ActivationParams params{constants.op, constants.alpha, constants.beta};
    if (!constants.first.empty() && usedAlphas_ < alphas_.size()) params.alpha = alphas_[usedAlphas_++];
    if (!constants.second.empty() && usedBetas_ < betas_.size()) params.beta = betas_[usedBetas_++];
    return params;
  }

  Floats alphas_, betas_;
  size_t usedAlphas_ = 0, usedBetas_ = 0;
};

std::vector<ActivationParams> readRecurrentActivations(const OpView& view, size_t directions) {
  Strings defaults = {"Sigmoid", "Tanh", "Tanh"};
  if (view.op() == Op::GRU) defaults.pop_back();
  if (view.op() == Op::RNN) defaults = {"Tanh"};
  const size_t count = defaults.size() * directions;
  const Strings names = view.attributes().getStrings("activations");
  // RNN's default has two entries whatever the direction, and files repeat it.
  const bool fits = names.empty() || names.size() == count || (view.op() == Op::RNN && names.size() == 2);
  require(fits, "activations has ", names.size(), " entries, but needs ", count);
  RecurrentActivations reader(view.attributes());
  std::vector<ActivationParams> activations(count);
  for (size_t i = 0; i < count; ++i)
    activations[i] = reader.next(names.empty() ? defaults[i % defaults.size()] : names[i]);
  return activations;
}

}  // namespace

std::optional<ActivationParams> ActivationParams::read(const OpView& view) {
  if (!isActivation(view)) return std::nullopt;
  const Attributes& attributes = view.attributes();
  const Op op = view.op();
  if (op == Op::Clip && view.opset() >= 11) return readClipInputs(view);
  if (op == Op::Gelu) return ActivationParams{op, static_cast<double>(readChoice(view, "approximate", kGeluForms))};
  if (op == Op::IsInf) {
    return ActivationParams{op, attributes.getFlag("detect_negative", true) ? 1.0 : 0.0,
                            attributes.getFlag("detect_positive", true) ? 1.0 : 0.0};
  }
  if (op == Op::Selu && view.opset() < 6)
    return readConstants(attributes, {op, "alpha", 1.6732F, "gamma", 1.0507F}, "");
  return readConstants(attributes, constantsOf(op), "");
}

void ActivationParams::write(NodeDraft& draft) const {
  if (draft.op == Op::Clip) draft.inputs.resize(1);
  if (draft.op == Op::Clip && draft.opset >= 11) {
    writeClipInputs(draft, alpha, beta);
  } else if (draft.op == Op::Gelu) {
    if (alpha != 0) draft.attributes.setString("approximate", "tanh");
  } else if (draft.op == Op::IsInf) {
    writeFlag(draft, "detect_negative", alpha != 0, true);
    writeFlag(draft, "detect_positive", beta != 0, true);
  } else {
    const Constants constants = constantsOf(draft.op);
    if (!constants.first.empty()) writeFloat(draft, constants.first, static_cast<float>(alpha), constants.alpha);
    if (!constants.second.empty()) writeFloat(draft, constants.second, static_cast<float>(beta), constants.beta);
  }
}

std::vector<double> kinksOf(const ActivationParams& activation) {
  const double alpha = activation.alpha, beta = activation.beta;
  switch (activation.op) {
    case Op::Abs:
    case Op::Celu:
    case Op::Elu:
    case Op::LeakyRelu:
    case Op::Relu:
    case Op::Selu:
    case Op::Sigmoid:
    case Op::Sign:
    case Op::Tanh: return {0};
    case Op::Clip: return {alpha, beta};
    case Op::HardSigmoid: return {-beta / alpha, (1 - beta) / alpha};
    case Op::HardSwish: return {-3, 3};
    case Op::Shrink: return {-beta, beta};
    case Op::ThresholdedRelu: return {alpha};
    default: return {};
  }
}

std::optional<ActivationParams> readFusedActivation(const OpView& view) {
  const std::string name = view.attributes().getString("activation", "");
  if (name.empty()) return ActivationParams{};
  const Op op = findOp("", name);
  if (op == Op::Unknown || (opInfo(op).traits & kElementwise) == 0) return std::nullopt;
  const Constants constants = constantsOf(op);
  if (view.op() == Op::FusedGemm) return readConstants(view.attributes(), constants, "activation_");
  const Floats given = view.attributes().getFloats("activation_params");
  const size_t count = (constants.first.empty() ? 0 : 1) + (constants.second.empty() ? 0 : 1);
  require(given.size() >= count, "activation_params has ", given.size(), " entries, but ", name, " needs ", count);
  return ActivationParams{op, count > 0 ? given[0] : 0, count > 1 ? given[1] : 0};
}

void writeFusedActivation(NodeDraft& draft, const ActivationParams& activation) {
  if (activation.op == Op::Identity) return;
  draft.attributes.setString("activation", opType(activation.op));
  const Constants constants = constantsOf(activation.op);
  Floats values;
  for (const auto& [name, value] :
       {std::pair(constants.first, activation.alpha), {constants.second, activation.beta}}) {
    if (name.empty()) continue;
    values.push_back(static_cast<float>(value));
    if (draft.op == Op::FusedGemm) draft.attributes.setFloat(cat("activation_", name), values.back());
  }
  if (draft.op == Op::FusedConv && !values.empty()) draft.attributes.setFloats("activation_params", std::move(values));
}

std::optional<RecurrentParams> RecurrentParams::read(const OpView& view) {
  constexpr std::array<std::string_view, 3> kDirections = {"forward", "reverse", "bidirectional"};
  const Attributes& attributes = view.attributes();
  RecurrentParams params;
  params.direction = static_cast<Direction>(readChoice(view, "direction", kDirections));
  params.activations = readRecurrentActivations(view, params.direction == Direction::Bidirectional ? 2 : 1);
  if (attributes.has("hidden_size")) {
    params.hiddenSize = attributes.getInt("hidden_size");
    require(params.hiddenSize > 0 && params.hiddenSize < (int64_t{1} << 31), "hidden_size is ", params.hiddenSize,
            ", but must lie between 1 and 2^31");
  } else {
    const auto size = view.input(2).dim(view.op() == Op::DynamicQuantizeLSTM ? 1 : 2);
    if (!size || !size->isConstant()) return std::nullopt;
    params.hiddenSize = size->value();
  }
  if (attributes.has("clip")) params.clip = attributes.getFloat("clip", 0);
  params.batchFirst = attributes.getFlag("layout", false);
  params.linearBeforeReset = attributes.getFlag("linear_before_reset", false);
  params.inputForget = attributes.getFlag("input_forget", false);
  return params;
}

}  // namespace onnxfold
