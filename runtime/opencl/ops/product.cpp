#include "runtime/opencl/ops/product.h"

#include "runtime/opencl/ops/operators.h"

namespace onnxfold::opencl {

Product::Product(const Node& node) : result(&node.output()) {
  const auto assign = [&](std::initializer_list<const Value**> roles) {
    size_t index = 0;
    for (const Value** role : roles) *role = node.inputIf(index++);
  };
  switch (node.op()) {
    case Op::ConvInteger:
    case Op::MatMulInteger: assign({&a, &b, &aZero, &bZero}); break;
    case Op::QLinearConv:
    case Op::QLinearMatMul: assign({&a, &aScale, &aZero, &b, &bScale, &bZero, &resultScale, &resultZero, &bias}); break;
    case Op::QGemm: assign({&a, &aScale, &aZero, &b, &bScale, &bZero, &bias, &resultScale, &resultZero}); break;
    default: assign({&a, &b, &bias, &addend}); quantized_ = false;
  }
}

std::string Product::refuse(int64_t columns) const {
  if (!isQuantized()) return holdsFloats(*a) ? "" : noKernelFor(*a);
  if (!isByte(*a) || !isByte(*b)) return noKernelFor(isByte(*a) ? *b : *a);
  if (!isByte(*result) && result->type() != (aScale != nullptr ? ElementType::Float : ElementType::Int32)) {
    return noKernelFor(*result);
  }
  for (const Value* scale : {aScale, bScale, resultScale}) {
    if (scale != nullptr && !holdsFloats(*scale)) return noKernelFor(*scale);
  }
  for (const Value* value : {aScale, aZero, resultScale, resultZero}) {
    if (value != nullptr && !isSingle(*value)) return "it is quantized per row";
  }
  for (const Value* value : {bScale, bZero}) {
    if (value != nullptr && !isSingle(*value) && shapeOf(*value) != Shape{columns}) return "it is quantized per batch";
  }
  return "";
}

std::optional<ZeroPoints> Product::readZeroPoints(StepBuilder& step, int64_t groups, int64_t columns) const {
  if (!isQuantized()) return std::nullopt;
  const auto read = [&](const Value* zero, const Value& operand) {
    const Slot slot = zero != nullptr ? step.read(*zero) : constantSlot(Tensor::scalar(operand.type(), 0));
    return slot.reshaped({elementCount(slot.shape())});
  };
  return ZeroPoints{read(aZero, *a), read(bZero, *b).broadcastTo({columns}).split(0, groups)};
}

Epilogue Product::finishEpilogue(EpilogueBuilder& builder, const GemmParams& params, const Shape& perColumn,
                                 const Shape& biasShape) const {
  const auto times = [&](float factor) { return factor == 1 ? "" : builder.epilogue().number(factor) + " * "; };
  if (!isQuantized()) {
    std::string sum = times(params.alpha) + "sum";
    if (bias != nullptr && params.beta != 0) {
      sum += " + " + times(params.beta);
      sum += builder.load(*bias, biasShape);
    }
    if (addend != nullptr) sum += " + " + builder.load(*addend);
    return builder.storeWithFollowers(*result, sum, params.activation);
  }
  const std::string sum = bias != nullptr ? cat("(sum + ", builder.load(*bias, biasShape), ")") : "sum";
  if (aScale == nullptr) return builder.store(*result, sum);
  std::string scale = times(params.alpha) + builder.load(*aScale, {});
  scale += " * " + builder.load(*bScale, isSingle(*bScale) ? Shape{} : perColumn);
  if (resultScale != nullptr) scale += " / " + builder.load(*resultScale, {});
  const std::string scaled = cat("convert_float4(", sum, ") * (", scale, ")");
  if (resultScale == nullptr) return builder.storeWithFollowers(*result, scaled);
  const std::string zero = resultZero != nullptr ? builder.load(*resultZero, {}) : "(int4)(0)";
  return builder.store(*result, cat("QUANTIZE(result_type, ", scaled, ", ", zero, ")"));
}

}  // namespace onnxfold::opencl
