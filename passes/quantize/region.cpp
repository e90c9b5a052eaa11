#include "passes/quantize/region.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <ranges>

#include "passes/engine/pins.h"

namespace onnxfold::quantize {
namespace {

/// Beyond this ratio of magnitudes, the smaller tensor would lose three of its bits.
constexpr double kUnlikeScales = 8;

/// One number for each channel, as a squeeze-and-excitation gate has.
bool isPooled(const Value& value) {
  return value.rank() > 2 &&
         std::all_of(value.shape()->begin() + 2, value.shape()->end(), [](const Dim& size) { return size == 1; });
}

bool isPool(const Node& node) { return hasTrait(node, kPool) || hasTrait(node, kGlobalPool); }

bool movesBytes(const Node& node) {
  if (!node.is(Op::Resize)) return hasTrait(node, kReshaping) || node.is(Op::Transpose) || node.is(Op::Slice);
  const auto params = tryRead<ResizeParams>(node);
  return params && params->mode == ResizeParams::Mode::Nearest && params->roi.empty();
}

/// An unsigned grid that ends where the clamp does makes it unnecessary.
bool isClampAroundZero(const Node& node) {
  const auto params = node.is(Op::Clip) ? tryRead<ActivationParams>(node) : std::nullopt;
  return node.is(Op::Relu) || (params && params->alpha <= 0 && params->beta > 0);
}

}  // namespace

Region::Region(const Graph& graph, const Mix& mix, const RewriteOptions& options, const Statistics* statistics)
    : options_(options) {
  const std::vector<Node*> nodes = graph.nodes();
  for (const Node* node : nodes) {
    if (precisionOf(*node, mix) != Precision::Static8 || !Layer::of(*node)) continue;
    roles_[node] = Role::Layer;
    bytes_.insert(node->input(0).name());
  }
  if (roles_.empty()) return;
  for (const Node* node : nodes) {
    const std::optional<Role> role = roles_.contains(node) ? std::nullopt : possibleRole(*node, mix);
    if (role) roles_[node] = *role;
    if (role && (!findsBytes(*node) || (statistics != nullptr && joinsUnlikeScales(*node, *statistics))))
      roles_.erase(node);
    if (const Value* result = byteResult(*node)) bytes_.insert(result->name());
  }
  // Bytes that only go back to float lose accuracy for nothing, unless a pool has made them few.
  for (const Node* node : std::views::reverse(nodes)) {
    const Value* result = byteResult(*node);
    if (result == nullptr || roles_[node] == Role::Layer || isPool(*node)) continue;
    if (std::ranges::none_of(result->uses(), [&](const Use& use) { return roles_.contains(use.node); }))
      roles_.erase(node);
  }
}

std::optional<Region::Role> Region::roleOf(const Node& node) const {
  const auto found = roles_.find(&node);
  return found != roles_.end() ? std::optional(found->second) : std::nullopt;
}

std::optional<Region::Role> Region::possibleRole(const Node& node, const Mix& mix) const {
  const Target& target = options_.target;
  if (node.outputCount() != 1 || node.output().type() != ElementType::Float || isNamedIn(options_.keep, node) ||
      hasTrait(node, kDotProduct))
    return std::nullopt;
  if (!target.wants(Quantizing::IntegerResults))
    return node.is(Op::Add) || isPool(node) ? std::optional(Role::Reader) : std::nullopt;
  if (node.is(Op::MaxPool) || movesBytes(node)) return Role::Move;
  if (opInfo(node.op()).integerForm != Op::Unknown || node.is(Op::AveragePool)) return Role::Arithmetic;
  const std::optional<Gate> gate = target.wants(Quantizing::IntegerActivations) ? Gate::of(node) : std::nullopt;
  if (gate && (gate->isExact || mix.contains(node.output().name()))) return Role::Activation;
  return std::nullopt;
}

std::vector<size_t> Region::byteInputs(const Node& node) const {
  const std::optional<Role> role = roleOf(node);
  if (role != Role::Arithmetic && role != Role::Reader) return role ? std::vector<size_t>{0} : std::vector<size_t>();
  std::vector<size_t> indices;
  for (size_t i = 0; i < node.inputCount(); ++i) {
    if (role == Role::Arithmetic || bytes_.contains(node.input(i).name())) indices.push_back(i);
  }
  return indices;
}

bool Region::findsBytes(const Node& node) const {
  bool hasAny = false;
  for (const size_t index : byteInputs(node)) {
    const Value& input = node.input(index);
    const bool isSmall = input.constant() != nullptr || (isPooled(input) && !isPooled(node.output()));
    if (!isSmall && (!bytes_.contains(input.name()) || isPooled(input))) return false;
    hasAny = hasAny || !isSmall;
  }
  return hasAny;
}

bool Region::joinsUnlikeScales(const Node& node, const Statistics& statistics) const {
  if (!node.is(Op::Concat)) return false;
  const TensorStatistics* whole = find(statistics, node.output().name());
  return whole == nullptr || std::ranges::any_of(node.inputs(), [&](const Value* input) {
           const TensorStatistics* part = find(statistics, input->name());
           return part == nullptr || part->magnitude() * kUnlikeScales < whole->magnitude();
         });
}

const Value* Region::byteResult(const Node& node) const {
  const std::optional<Role> role = roleOf(node);
  if (!role || !options_.target.wants(Quantizing::IntegerResults) || (role == Role::Layer && !node.is(Op::Conv)))
    return nullptr;
  const Node* next = node.output().soleUser();
  const bool absorbs =
      role != Role::Move && next != nullptr && isClampAroundZero(*next) && !isNamedIn(options_.keep, *next);
  return absorbs ? &next->output() : &node.output();
}

std::optional<Gate> Gate::of(const Node& node) {
  // It is within 0.021 of Gelu everywhere.
  constexpr double kGeluSlope = 1.702;
  if (node.is(Op::Gelu) || node.is(Op::MsGelu)) return Gate{.slope = kGeluSlope, .isExact = false};
  if (node.is(Op::HardSwish)) return Gate{.isHard = true, .slope = 1.0 / 6, .offset = 0.5};
  if (node.is(Op::Sigmoid)) return Gate{.multiplies = false};
  if (!node.is(Op::HardSigmoid) && !node.is(Op::QuickGelu) && !node.is(Op::Swish)) return std::nullopt;
  const auto params = read<ActivationParams>(node);
  if (!(params.alpha > 0)) return std::nullopt;
  if (!node.is(Op::HardSigmoid)) return Gate{.slope = params.alpha};
  if (!(params.beta > 0 && params.beta < 1)) return std::nullopt;
  return Gate{.isHard = true, .slope = params.alpha, .offset = params.beta, .multiplies = false};
}

double Gate::errorOn(const TensorStatistics& data) const {
  const auto error = [&](double x) {
    return std::pow(x / (1 + std::exp(-slope * x)) - x * std::erfc(-x / std::numbers::sqrt2) / 2, 2);
  };
  return isExact ? 0 : data.meanOf(error);
}

Gate Gate::fittedTo(const TensorStatistics& data) const {
  Gate best = *this, other = *this;
  for (int step = 0; !isExact && step <= 16; ++step) {
    other.slope = 1.6 + 0.0125 * step;
    if (other.errorOn(data) < best.errorOn(data)) best = other;
  }
  return best;
}

Range Gate::matters() const {
  constexpr double kSaturated = 8;
  Range range{isHard ? -offset / slope : -kSaturated / slope};
  if (!multiplies) range.high = isHard ? (1 - offset) / slope : kSaturated / slope;
  return range;
}

}  // namespace onnxfold::quantize
