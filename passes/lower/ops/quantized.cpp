#include "core/ops/microsoft_params.h"
#include "core/ops/permutation.h"
#include "core/ops/quantization.h"
#include "core/tensor/transform.h"
#include "passes/lower/decompositions.h"

namespace onnxfold::lower {
namespace {

using enum Op;

bool isPerTensor(const Term& scale) { return product(scale.shape()) == 1; }

/// A scale or a zero point of the node, in a shape that broadcasts to its data.
Term spread(Formula& f, const Term& numbers) {
  const auto params = f.params<QuantizeParams>();
  if (!params.axis) return numbers.reshapeTo({});
  if (params.blockSize > 0) {
    const Term positions = f(Range, {f.integer(0), f[0].size(*params.axis).squeeze({0}), f.integer(1)});
    return numbers.gather(*params.axis, positions / static_cast<double>(params.blockSize));
  }
  const Ints all = identityPerm(f[0].rank() - *params.axis);
  return numbers.unsqueeze({all.begin() + 1, all.end()});
}

Results dequantizeByArithmetic(Formula& f) {
  constexpr ElementType kFloat = ElementType::Float;
  const Term levels = f.has(2) ? f[0].cast(kFloat) - spread(f, f[2].cast(kFloat)) : f[0].cast(kFloat);
  return (levels * spread(f, f[1].cast(kFloat))).cast(f.result().type());
}

Results quantizeByArithmetic(Formula& f) {
  const ElementType type = f.result().type(),
                    wide = f[1].type() == ElementType::Float16 ? f[1].type() : ElementType::Float;
  if (!isInteger(type) || bitWidth(type) > 16) return {};
  const Term levels = (f[0].cast(wide) / spread(f, f[1].cast(wide))).apply(Round).cast(ElementType::Float);
  return clip(f.has(2) ? levels + spread(f, f[2].cast(ElementType::Float)) : levels, lowestValue(type),
              highestValue(type))
      .cast(type);
}

Term inputAt(Formula& f, size_t first, int64_t axis = 0) {
  return dequantize(f[first], f[first + 1], f.node().inputIf(first + 2), axis);
}

/// Without a zero point the result has the type that the node's has.
Term quantizeAt(Formula& f, const Term& x, size_t scale) {
  const Term zero = f.has(scale + 1) ? f[scale + 1].reshapeTo({}) : f.result().like(0);
  return f(QuantizeLinear, {x, f[scale].reshapeTo({}), zero});
}

/// The Q/DQ group that the integer operator stands for.
Results asGroup(Formula& f) {
  const Node& node = f.node();
  const auto likeNode = [&](Op op, const Operands& inputs, const Strings& dropped = {}) {
    Attributes attributes = node.attributes();
    for (const std::string& name : dropped) attributes.erase(name);
    return f.with(op, inputs, attributes);
  };
  const auto biasAt = [&](size_t input, double factor) -> const Value* {
    return f.has(input) ? static_cast<const Value*>(
                              dequantize(f[input], f[1].reshapeTo({}) * f[4] * factor, nullptr, f[input].rank() - 1))
                        : nullptr;
  };
  switch (node.op()) {
    case QLinearAdd: return quantizeAt(f, inputAt(f, 0) + inputAt(f, 3), 6);
    case QLinearMul: return quantizeAt(f, inputAt(f, 0) * inputAt(f, 3), 6);
    case QLinearSigmoid: return quantizeAt(f, inputAt(f, 0).apply(Sigmoid), 3);
    case QLinearLeakyRelu: return quantizeAt(f, likeNode(LeakyRelu, {inputAt(f, 0)}), 3);
    case QLinearWhere: return quantizeAt(f, where(f[0], inputAt(f, 1), inputAt(f, 4)), 7);
    case QLinearMatMul: return quantizeAt(f, f(MatMul, {inputAt(f, 0, -2), inputAt(f, 3, -1)}), 6);
    case QLinearConv: return quantizeAt(f, likeNode(Conv, {inputAt(f, 0), inputAt(f, 3), biasAt(8, 1)}), 6);
    case QLinearSoftmax: {
      const auto params = f.params<SoftmaxParams>();
      return params.coversTrailingAxes ? Results() : quantizeAt(f, f(Softmax, {inputAt(f, 0)}, params), 3);
    }
    case QGemm: {
      const auto params = f.params<GemmParams>();
      const Term result =
          likeNode(Gemm, {inputAt(f, 0), inputAt(f, 3, params.transB ? 0 : 1), biasAt(6, params.alpha)});
      return f.has(7) ? quantizeAt(f, result, 7) : result;
    }
    case QLinearConcat: {
      std::vector<Term> parts;
      for (size_t i = 2; i < node.inputCount(); i += 3) parts.push_back(inputAt(f, i));
      return quantizeAt(f, f.concat(parts, f.params<AxisParams>().axis), 0);
    }
    default: {
      if (const auto params = f.params<PoolParams>(); params.window.ceilMode && params.countIncludePad)
        unsupported("it counts the part of a window that hangs over the end, as AveragePool does not");
      const bool isLast = node.attributes().getFlag("channels_last", false);
      const Term image = isLast ? inputAt(f, 0).move(-1, 1) : inputAt(f, 0);
      const Term pooled =
          likeNode(node.is(QLinearAveragePool) ? AveragePool : GlobalAveragePool, {image}, {"channels_last"});
      return quantizeAt(f, isLast ? pooled.move(1, -1) : pooled, 3);
    }
  }
}

/// Doubles hold these sums exactly.
Results integerMatMul(Formula& f) {
  const auto centered = [&](size_t input) {
    const Term x = f[input].cast(ElementType::Double);
    if (!f.has(input + 2)) return x;
    const Term zero = f[input + 2].cast(ElementType::Double);
    return x - (input == 0 && zero.rank() == 1 && !isPerTensor(zero) ? zero.unsqueeze({1}) : zero);
  };
  return f(MatMul, {centered(0), centered(1)}).cast(ElementType::Int32);
}

Results scaledMatMul(Formula& f) {
  const Node& node = f.node();
  Operands given = {node.inputIf(0), node.inputIf(1), node.inputIf(2), node.inputIf(3),
                    node.inputIf(4), node.inputIf(5), node.inputIf(6)};
  if (node.is(DynamicQuantizeMatMul)) {
    NodeDraft draft = f.draft(DynamicQuantizeLinear, {f[0]});
    draft.outputs = 3;
    const Node& bytes = f.addNode(std::move(draft));
    given = {&bytes.output(0), given[1], &bytes.output(1), given[2], &bytes.output(2), given[3], given[4]};
  }
  const Term sums = f(MatMulInteger, {given[0], given[1], given[4], given[5]}).cast(f.result().type());
  const Term scaled = sums * (Term(f, *given[2]) * Term(f, *given[3]));
  return given[6] != nullptr ? scaled + Term(f, *given[6]) : scaled;
}

/// The weights are what the operator makes of an identity matrix.
Results matMulOfPackedWeights(Formula& f) {
  constexpr int64_t kMaxDepth = 1 << 14;
  const int64_t depth = f.params<BlockWeightParams>().depth;
  if (depth > kMaxDepth) return {};
  std::vector<float> identity(depth * depth);
  for (int64_t i = 0; i < depth; ++i) identity[i * depth + i] = 1;
  Operands inputs = f.node().inputsWith(0, f.constant(converted(Tensor::of({depth, depth}, identity), f[0].type())));
  inputs.resize(std::min<size_t>(inputs.size(), 5));
  const Term product = f(MatMul, {f[0], &f.again(inputs).output()});
  return f.has(5) ? product + f[5] : product;
}

}  // namespace

Term dequantize(const Term& x, const Term& scale, const Value* zeroPoint, int64_t axis) {
  Formula& f = x.formula();
  if (!isPerTensor(scale)) {
    const Value* zeros = zeroPoint != nullptr ? f(Expand, {zeroPoint, scale.sizes(0, 1)}) : zeroPoint;
    return f(DequantizeLinear, {x, scale, zeros}, QuantizeParams{x.axis(axis)});
  }
  return f(DequantizeLinear,
           {x, scale.reshapeTo({}), zeroPoint != nullptr ? Term(f, *zeroPoint).reshapeTo({}) : zeroPoint});
}

void addQuantized(Decompositions& table) {
  table.add({MsQuantizeLinear},
            [](Formula& f) -> Results { return f(QuantizeLinear, f.node().inputs(), f.params<QuantizeParams>()); });
  table.add({MsDequantizeLinear},
            [](Formula& f) -> Results { return f(DequantizeLinear, f.node().inputs(), f.params<QuantizeParams>()); });
  table.add({QuantizeLinear}, quantizeByArithmetic);
  table.add({DequantizeLinear}, dequantizeByArithmetic);
  table.add({QLinearAdd, QLinearMul, QLinearSigmoid, QLinearLeakyRelu, QLinearWhere, QLinearMatMul, QLinearConv,
             QLinearSoftmax, QGemm, QLinearConcat, QLinearAveragePool, QLinearGlobalAveragePool},
            asGroup);
  table.add({MatMulInteger}, integerMatMul);
  table.add({DynamicQuantizeMatMul, MatMulIntegerToFloat}, scaledMatMul);
  table.add({MatMulNBits}, matMulOfPackedWeights);
}

}  // namespace onnxfold::lower
