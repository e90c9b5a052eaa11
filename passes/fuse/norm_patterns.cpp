#include <algorithm>

#include "passes/fuse/patterns.h"

namespace onnxfold::fuse {
namespace {

/// Empty unless the node is a mean that keeps its axes.
Ints axesOfMean(const Node& node) {
  Ints axes;
  for (int64_t axis = 2; node.is(Op::GlobalAveragePool) && axis < node.input(0).rank(); ++axis) axes.push_back(axis);
  const auto params = node.is(Op::ReduceMean) ? tryRead<ReduceParams>(node) : std::nullopt;
  return params && params->keepDims ? params->axes : axes;
}

Pattern mean(const Pattern& of) {
  return call({Op::ReduceMean, Op::GlobalAveragePool}, {of}).where([](const Value& value) {
    return !axesOfMean(*value.producer()).empty();
  });
}
Pattern square(const Pattern& of) { return Mul(of, of) | Pow(of, 2); }
Pattern root(const Pattern& of) { return Sqrt(of) | Pow(of, 0.5); }
Pattern inverse(const Pattern& of) { return Reciprocal(of) | Pow(of, -1) | Div(1, of); }

struct NormPattern {
  Pattern centered() const { return Sub(x, mean(x)); }
  /// Also gives the factor, one over the standard deviation, into which the scale may be mixed.
  std::pair<Pattern, Pattern> normalized(const Pattern& data, const Pattern& variance) const {
    const Pattern radicand = Add(variance, epsilon) | variance;
    const Pattern rsqrt = Pow(radicand, -0.5) | inverse(root(radicand)), factor = Mul(rsqrt, scale) | rsqrt;
    return {Div(data, root(radicand)) | Mul(data, factor), factor};
  }
  Pattern layerNorm() const {
    const auto [plain, factor] =
        normalized(centered(), Sub(mean(square(x)), square(mean(x))) | mean(square(centered())));
    // TensorFlow's form.
    const Pattern offset = Mul(Neg(mean(x)), factor);
    return plain | Add(Mul(factor, x), Sub(bias, Mul(mean(x), factor)) | Add(offset, bias) | offset);
  }

  std::optional<Normalization> read(const Match& match) const {
    Normalization norm{&match[x],
                       {},
                       static_cast<float>(match.number(epsilon)),
                       match.find(rms) == nullptr,
                       match.find(scale),
                       match.find(bias),
                       &match.root(),
                       match.owns(match[x])};
    for (const Node* node : match.nodes()) {
      const Ints axes = axesOfMean(*node);
      if (norm.axes.empty()) norm.axes = axes;
      if (!axes.empty() && axes != norm.axes) return std::nullopt;
    }
    const auto fits = [&](const Value* parameter) {
      return parameter == nullptr || broadcastsInto(*parameter, *norm.input);
    };
    return norm.input->shape() && fits(norm.scale) && fits(norm.bias) ? std::optional(norm) : std::nullopt;
  }

  Pattern x = floats(), scale, bias, epsilon = Pattern::number([](double number, ElementType) { return number >= 0; });
  Pattern rms = normalized(x, mean(square(x))).first, any = layerNorm() | rms;
};

std::optional<Normalization> readNode(const Node& node) {
  const std::optional<NormParams> params = tryRead<NormParams>(node);
  if (!params || !node.input(0).rank() || node.usesOutput(1) || node.usesOutput(2)) return std::nullopt;
  return Normalization{&node.input(0), {params->axis},  params->epsilon, node.is(Op::LayerNormalization),
                       &node.input(1), node.inputIf(2), &node,           node.input(0).uses().size() == 1};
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

Rule normRule(std::string_view name, const std::function<Outcome(Normalization, Patch&)>& rewrite, bool takesNodes) {
  const NormPattern written;
  const Pattern node = call({Op::LayerNormalization, Op::RMSNormalization}, {});
  return fusion(name, takesNodes ? node | written.any : written.any, [=](const Match& match, Patch& patch) {
    const std::optional<Normalization> norm =
        match.find(node) != nullptr ? readNode(match.root()) : written.read(match);
    return norm ? rewrite(*norm, patch) : noMatch();
  });
}

bool endsNormOfLastAxis(const Node& node) {
  static const NormPattern written;
  return Match::each(written.any, node, false,
                     [](const Match& match) {
                       const std::optional<Normalization> norm = written.read(match);
                       return norm && norm->axes.back() == *norm->input->rank() - 1 ? Patch::done() : noMatch();
                     })
      .patched();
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
  if (!hasTrait(*norm.last, kElementwise)) return;
  take(Op::Mul, norm.scale);
  if (norm.centered) take(Op::Add, norm.bias);
}

const Value* asNormParameter(Patch& patch, const Value& parameter, const Normalization& norm) {
  if (!fitsAsParameter(parameter, norm)) return nullptr;
  const Dims shape = *normalizedShape(norm);
  return parameter.shape() == shape ? &parameter : &patch.constant(parameter.constant()->reshaped(*toNumbers(shape)));
}

}  // namespace onnxfold::fuse
