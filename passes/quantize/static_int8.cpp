#include <algorithm>
#include <cmath>

#include "core/ops/derived_names.h"
#include "core/tensor/transform.h"
#include "passes/quantize/quantize.h"
#include "passes/quantize/region.h"

namespace onnxfold::quantize {
namespace {

using Role = Region::Role;

struct Bytes {
  const Value *stored = nullptr, *real = nullptr;
  Grid grid;
};

/// By the name of the float tensor.
using Pairs = std::map<std::string, Bytes>;

/// Rewrites one node. Runtimes turn a node with DequantizeLinear before it, and some need QuantizeLinear after it, into
/// an integer kernel.
class NodeWriter {
 public:
  NodeWriter(const Plan& plan, const Region& region, const Pairs& known, Patch& patch)
      : plan_(plan), region_(region), known_(known), patch_(patch), isSigned_(wants(Quantizing::Signed)) {}

  Outcome write(const Node& node, Role role) {
    Operands inputs = node.inputs();
    for (const size_t index : region_.byteInputs(node)) inputs[index] = bytesOf(node.input(index)).real;
    const Value* now = role == Role::Layer ? &layer(*Layer::of(node), bytesOf(node.input(0)))
                       : role == Role::Activation
                           ? &activation(Gate::of(node)->fittedTo(statisticsOf(node.input(0))), bytesOf(node.input(0)))
                           : &patch_.addLike(node, inputs).output();
    const Value* result = region_.byteResult(node);
    if (result == nullptr) return patch_.replace(node, *now);
    if (isSigned_ && result != &node.output())
      now = &patch_.addLike(*result->producer(), result->producer()->inputsWith(0, *now)).output();
    patch_.suggestName(*now, result->name() + "_unrounded");
    const Grid grid = role == Role::Move ? bytesOf(node.input(0)).grid : gridOf(*result);
    patch_.rewire(*result, *(made[result->name()] = pair(*now, grid, result->name())).real);
    return patch_.done();
  }

  Pairs made;

 private:
  bool wants(Quantizing trait) const { return patch_.target().wants(trait); }
  ElementType byteType() const { return isSigned_ ? ElementType::Int8 : ElementType::UInt8; }

  const TensorStatistics& statisticsOf(const Value& value) const {
    const TensorStatistics* found = find(plan_.statistics, value.name());
    if (found == nullptr || !found->isFinite()) unsupported("the samples give no range for ", quote(value.name()));
    return *found;
  }

  Grid gridOf(const Value& value) const {
    // Where every channel fills the range, other samples are likelier to go beyond it.
    const TensorStatistics& seen = statisticsOf(value);
    const double headroom = !value.name().ends_with(kEqualizedSuffix) ? 1 : seen.isRectified() ? 1.4 : 1.1;
    const auto gate = value.soleUser() != nullptr ? Gate::of(*value.soleUser()) : std::nullopt;
    Range matters = gate ? gate->matters() : Range();
    if (const auto clip =
            value.producerIf(Op::Clip) != nullptr ? tryRead<ActivationParams>(*value.producer()) : std::nullopt)
      matters = {std::max(matters.low, clip->alpha), std::min(matters.high, clip->beta)};
    return seen.bestGrid(isSigned_, matters, headroom);
  }

  const Value& convert(Op op, const Value& value, Grid grid) {
    return patch_.add(op,
                      {&value, &patch_.scalar(ElementType::Float, grid.scale), &patch_.scalar(byteType(), grid.zero)});
  }

  const Value& convertAlong(int64_t axis, Op op, const Value& value, const std::vector<float>& scales,
                            const Tensor& zeros) {
    return patch_.add(op, {&value, &patch_.constant(Tensor::of({std::ssize(scales)}, scales)), &patch_.constant(zeros)},
                      QuantizeParams{.axis = axis});
  }

  Bytes named(const Value& stored, const Value& real, Grid grid, const std::string& name) {
    patch_.suggestName(stored, name + "_quantized");
    patch_.suggestName(real, name + "_dequantized");
    return {&stored, &real, grid};
  }

  Bytes pair(const Value& real, Grid grid, const std::string& name) {
    const Value& stored = convert(Op::QuantizeLinear, real, grid);
    return named(stored, convert(Op::DequantizeLinear, stored, grid), grid, name);
  }

  /// ONNX Runtime would move the QuantizeLinear before the MaxPool, and pool bytes in a layout that is 40 times as
  /// slow.
  Bytes pairAfterPool(const Value& real, Grid grid) {
    const Value& levels = patch_.add(Op::Mul, {&real, &patch_.scalar(ElementType::Float, 1 / grid.scale)});
    const Value& stored = convert(Op::QuantizeLinear, levels, {1, grid.zero});
    return named(stored, convert(Op::DequantizeLinear, stored, grid), grid, real.name());
  }

  Bytes pairByChannel(const Value& real) {
    // A channel that the samples hardly used may be used more by others.
    constexpr double kMargin = 1.25, kLeastShare = 1.0 / 32;
    const TensorStatistics& seen = statisticsOf(real);
    std::vector<float> scales;
    Ints zeros;
    for (const TensorStatistics::Channel& channel : seen.channels()) {
      const Grid grid = Grid::covering(channel.low * kMargin,
                                       std::max(channel.high * kMargin, seen.magnitude() * kLeastShare), isSigned_);
      scales.push_back(grid.scale);
      zeros.push_back(grid.zero);
    }
    const Tensor zeroPoints = Tensor::ofInts(byteType(), {std::ssize(zeros)}, zeros);
    const Value& stored = convertAlong(1, Op::QuantizeLinear, real, scales, zeroPoints);
    return named(stored, convertAlong(1, Op::DequantizeLinear, stored, scales, zeroPoints), {}, real.name());
  }

  Bytes constantBytes(const Tensor& constant) {
    std::vector<double> numbers = constant.toDoubles();
    if (numbers.empty() || !std::ranges::all_of(numbers, [](double number) { return std::isfinite(number); }))
      unsupported("a constant operand has no range");
    const auto [low, high] = std::ranges::minmax(numbers);
    const Grid grid = Grid::covering(low, high, isSigned_);
    for (double& number : numbers) number = std::min(std::round(number / grid.scale) + grid.zero, 255.0);
    const Value& stored = patch_.constant(Tensor::ofDoubles(byteType(), constant.shape(), numbers));
    return {&stored, &convert(Op::DequantizeLinear, stored, grid), grid};
  }

  Bytes bytesOf(const Value& value) {
    if (value.constant() != nullptr) return constantBytes(*value.constant());
    if (const auto found = known_.find(value.name()); found != known_.end()) return found->second;
    if (const auto found = made.find(value.name()); found != made.end()) return found->second;
    if (value.producerIf(Op::MaxPool) != nullptr && wants(Quantizing::Timed))
      return made[value.name()] = pairAfterPool(value, gridOf(value));
    const auto isDepthwise = [](const Use& use) {
      const auto layer = use.node != nullptr ? Layer::of(*use.node) : std::nullopt;
      return layer && layer->kind == Layer::Kind::Depthwise;
    };
    const bool byChannel = wants(Quantizing::DepthwiseScales) && !wants(Quantizing::IntegerResults) &&
                           std::ranges::all_of(value.uses(), isDepthwise);
    return made[value.name()] = byChannel ? pairByChannel(value) : pair(value, gridOf(value), value.name());
  }

  const Value& layer(const Layer& layer, const Bytes& data) {
    const IntegerWeights& weights = plan_.weightsOf(layer);
    const std::vector<float> scales = weights.scales.toFloats();
    const Tensor zeros = Tensor::filled(ElementType::Int8, {layer.rows()}, 0);
    const Value* levels = &patch_.constant(layer.asWeight(weights.levels));
    if (wants(Quantizing::FloatWeights)) {
      const Tensor rounded = scaled(converted(weights.levels, ElementType::Float), weights.scales);
      levels =
          &convertAlong(layer.rowAxis, Op::QuantizeLinear, patch_.constant(layer.asWeight(rounded)), scales, zeros);
    }
    Operands inputs = {data.real, &convertAlong(layer.rowAxis, Op::DequantizeLinear, *levels, scales, zeros)};
    if (!layer.node->is(Op::MatMul)) {
      inputs.push_back(wants(Quantizing::IntegerResults) ? &integerBias(weights.bias, scales, data.grid)
                                                         : &patch_.constant(Tensor::of({layer.rows()}, weights.bias)));
    }
    return patch_.addLike(*layer.node, inputs).output();
  }

  const Value& integerBias(const std::vector<float>& bias, std::vector<float> scales, Grid data) {
    std::vector<double> levels;
    for (size_t row = 0; row < bias.size(); ++row) {
      scales[row] *= data.scale;
      levels.push_back(std::round(double{bias[row]} / scales[row]));
      if (!(std::abs(levels.back()) <= 0x1.8p30)) unsupported("its bias does not fit 32 bits");
    }
    const Shape shape = {std::ssize(bias)};
    return convertAlong(0, Op::DequantizeLinear, patch_.constant(Tensor::ofDoubles(ElementType::Int32, shape, levels)),
                        scales, Tensor::filled(ElementType::Int32, shape, 0));
  }

  /// A factor costs nothing, since it goes into a scale. The ends of a grid do the clipping.
  const Value& activation(const Gate& gate, const Bytes& x) {
    const auto slope = static_cast<float>(gate.slope);
    const Grid unit{1.F / 255, isSigned_ ? -128 : 0};
    const Value& open =
        gate.isHard
            ? patch_.add(Op::Add, {x.real, constantBytes(Tensor::scalar(ElementType::Float, gate.offset / slope)).real})
            : patch_.add(Op::Sigmoid, {&convert(Op::DequantizeLinear, *x.stored, {x.grid.scale * slope, x.grid.zero})});
    const Value& stored = convert(Op::QuantizeLinear, open, {gate.isHard ? unit.scale / slope : unit.scale, unit.zero});
    const Value& factor = convert(Op::DequantizeLinear, stored, unit);
    return gate.multiplies ? patch_.add(Op::Mul, {x.real, &factor}) : factor;
  }

  const Plan& plan_;
  const Region& region_;
  const Pairs& known_;
  Patch& patch_;
  bool isSigned_;
};

void writeRegion(const Plan& plan, const Graph& graph, Rewriter& rewriter) {
  const Region region(graph, plan.mix, rewriter.options(), &plan.statistics);
  Pairs known;
  for (const Node* node : graph.nodes()) {
    const std::optional<Role> role = region.roleOf(*node);
    Pairs made;
    const auto write = [&](Patch& patch) {
      NodeWriter writer(plan, region, known, patch);
      Outcome outcome = writer.write(*node, *role);
      made = std::move(writer.made);
      return outcome;
    };
    if (role && rewriter.attempt("static-int8", *node, write)) known.merge(made);
  }
}

}  // namespace

Pass staticInt8Pass(const Plan& plan) {
  return {.name = "static-int8", .phase = Phase::Quantize, .graphRule = std::bind_front(writeRegion, std::cref(plan))};
}

}  // namespace onnxfold::quantize
