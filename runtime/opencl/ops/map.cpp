#include <algorithm>

#include "core/ops/tensor_params.h"
#include "runtime/opencl/ops/epilogue.h"
#include "runtime/opencl/ops/operators.h"

namespace onnxfold::opencl {
namespace {

/// Lower ranks are padded to this, so that they share their programs.
constexpr size_t kMinRank = 3;

/// The fewest axes along which all tensors can be walked, in the order of the last one.
AxisGroups commonAxes(const std::vector<Binding>& tensors) {
  const Layout& result = tensors.back().layout;
  AxisGroups groups;
  for (const int64_t axis : result.order()) {
    if (result.shape[axis] == 1) continue;
    const bool joins = !groups.empty() && std::all_of(tensors.begin(), tensors.end(), [&](const Binding& tensor) {
      return fold(tensor.layout, {{groups.back().back(), axis}}).has_value();
    });
    if (!joins) groups.emplace_back();
    groups.back().push_back(axis);
  }
  if (groups.size() < kMinRank) groups.insert(groups.begin(), kMinRank - groups.size(), {});
  return groups;
}

Launch mapLaunch(const Epilogue& epilogue, const Binder& binder) {
  std::vector<Binding> tensors = epilogue.bind(binder);
  const AxisGroups groups = commonAxes(tensors);
  for (Binding& tensor : tensors) tensor.layout = fold(tensor.layout, groups).value();
  const Shape& shape = tensors.back().layout.shape;

  Launch launch({"activations", "map"});
  std::string take, outer = "rest";
  for (size_t axis = 1; axis + 1 < shape.size(); ++axis) {
    launch.divisor(cat("size", axis), shape[axis]);
    take = cat("TAKE_DIGIT(at", axis, ", rest, size", axis, "); ", take);
    outer += cat(", at", axis);
  }
  launch.define("TAKE_OUTER", take).define("OUTER", outer);
  launch.quadItems(elementCount(shape) / shape.back(), shape.back(), binder.groupLimit);
  epilogue.addTo(launch, tensors);
  return launch;
}

/// An epilogue over the result's own axes, in the order of the first input that is as large and no constant.
EpilogueBuilder mapEpilogue(StepBuilder& step, const Value& result, const Operands& inputs) {
  const Shape shape = shapeOf(result);
  const auto leader = std::find_if(inputs.begin(), inputs.end(), [&](const Value* input) {
    return input != nullptr && input->constant() == nullptr && shapeOf(*input) == shape;
  });
  AxisGroups groups;
  for (const int64_t axis : leader != inputs.end() ? step.layoutOf(**leader).order() : axesFrom(0, shape.size())) {
    groups.push_back({axis});
  }
  if (groups.empty()) groups.emplace_back();
  return {step, shape, groups};
}

Step finishMap(const StepBuilder& step, const Epilogue& epilogue) {
  return step.finish("elementwise",
                     [epilogue](const Binder& binder) { return std::vector{mapLaunch(epilogue, binder)}; });
}

/// Moves elements as bits, so that all types of one size share their programs and NaNs keep theirs.
Binding asBits(Binding tensor) {
  Layout& layout = tensor.layout;
  switch (bitWidth(layout.type)) {
    case 8: layout.type = ElementType::UInt8; break;
    case 16: layout.type = ElementType::UInt16; break;
    case 32: layout.type = ElementType::UInt32; break;
    case 64: layout.type = ElementType::UInt64; break;
    default:
      layout.type = ElementType::UInt64;
      for (int64_t& stride : layout.strides) stride *= 2;
      layout.shape.push_back(2);
      layout.strides.push_back(1);
  }
  return tensor;
}

/// The operator as OpenCL C spells it between two operands.
std::string_view infixOf(Op op) {
  switch (op) {
    case Op::Add: return "+";
    case Op::Sub: return "-";
    case Op::Mul: return "*";
    case Op::And: return "&&";
    case Op::Or: return "||";
    case Op::Xor: return "!=";
    case Op::Equal: return "==";
    case Op::Less: return "<";
    case Op::LessOrEqual: return "<=";
    case Op::Greater: return ">";
    case Op::GreaterOrEqual: return ">=";
    default: return "";
  }
}

/// A comparison of vectors gives -1 where it holds.
std::string asBool(const std::string& comparison) { return cat("convert_uchar4(-(", comparison, "))"); }

std::string isNonZero(const std::string& vector, std::string_view type) { return cat(vector, " != (", type, "4)(0)"); }

std::string castExpression(const Value& from, const Value& to, const std::string& x) {
  if (to.type() == ElementType::Bool) return asBool(isNonZero(x, scalarType(from.type())));
  if (holdsFloats(from) && to.type() == ElementType::UInt64) return cat("convert_ulong4_sat(", x, ")");
  const std::string whole = holdsFloats(from) && !holdsFloats(to) ? cat("convert_long4_sat(", x, ")") : x;
  return cat("convert_", scalarType(to.type()), "4(", whole, ")");
}

std::string typedExpression(const Node& node, EpilogueBuilder& builder) {
  const Value& result = node.output();
  const std::string_view type = scalarType(result.type());
  const std::string x = builder.load(node.input(0));
  switch (node.op()) {
    case Op::Cast:
    case Op::CastLike: return castExpression(node.input(0), result, x);
    case Op::Not: return asBool("!" + x);
    case Op::Where: {
      const std::string then = builder.load(node.input(1)), otherwise = builder.load(node.input(2));
      return cat("select(", otherwise, ", ", then, ", ", isNonZero(cat("convert_", type, "4(", x, ")"), type), ")");
    }
    default: {
      const std::string both = cat(x, " ", infixOf(node.op()), " ", builder.load(node.input(1)));
      return result.type() == ElementType::Bool ? asBool(both) : both;
    }
  }
}

bool quantizes(const Node& node) { return node.is(Op::QuantizeLinear) || node.is(Op::MsQuantizeLinear); }
bool isBinary(const Node& node) { return node.is(Op::QLinearAdd) || node.is(Op::QLinearMul); }

/// The scale and the zero point that stand at input `index` and after it.
std::pair<std::string, std::string> loadScaling(const Node& node, size_t index, EpilogueBuilder& builder) {
  Shape shape;
  if (!isSingle(node.input(index))) {
    shape.assign(shapeOf(node.output()).size() - read<QuantizeParams>(node).axis.value(), 1);
    shape[0] = elementCount(shapeOf(node.input(index)));
  }
  const std::string scale = builder.load(node.input(index), shape);
  if (!node.hasInput(index + 1)) return {scale, "(int4)(0)"};
  return {scale, cat("convert_int4(", builder.load(node.input(index + 1), shape), ")")};
}

std::string dequantized(const Node& node, size_t index, EpilogueBuilder& builder) {
  const std::string x = builder.load(node.input(index));
  const auto [scale, zero] = loadScaling(node, index + 1, builder);
  return builder.epilogue().let(cat("convert_float4(convert_int4(", x, ") - ", zero, ") * ", scale));
}

std::string quantized(const Node& node, const std::string& x, size_t scaleIndex, EpilogueBuilder& builder) {
  const auto [scale, zero] = loadScaling(node, scaleIndex, builder);
  return cat("QUANTIZE(result_type, (", x, ") / ", scale, ", ", zero, ")");
}

}  // namespace

Describe describeCopy() {
  return [](const Binder& binder) {
    const Binding &from = binder.bindings.inputs[0], &to = binder.bindings.outputs[0];
    const auto slotOf = [&](const Binding& tensor) {
      Binding seen = from.layout.type == to.layout.type ? asBits(tensor) : tensor;
      return Slot(seen.layout, [seen](const Binder& /*binder*/) { return seen; });
    };
    Epilogue epilogue;
    const std::string value = epilogue.load(slotOf(from));
    epilogue.store(slotOf(to), value);
    return std::vector{mapLaunch(epilogue, binder)};
  };
}

bool startsChain(const Node& node) { return startsElementwiseGroup(node, {hasInstruction}); }

Step lowerChain(const Node& node, StepBuilder step) {
  const ElementwiseGroup group = groupElementwise(node, step.lowering(), {hasInstruction});
  Operands inputs;
  for (const ElementwiseGroup::Source& source : group.sources) inputs.push_back(source.value);
  return finishMap(step, mapEpilogue(step, *group.output, inputs).storeGroup(group, ""));
}

std::string refuseTypedMap(const Node& node) {
  Operands values = node.inputs();
  values.push_back(&node.output());
  for (const Value* value : values) {
    if (scalarType(value->type()).empty()) return noKernelFor(*value);
  }
  if (!infixOf(node.op()).empty() && read<BinaryParams>(node).legacyAxis) return "it broadcasts by an axis attribute";
  return "";
}

Step lowerTypedMap(const Node& node, StepBuilder step) {
  EpilogueBuilder builder = mapEpilogue(step, node.output(), node.inputs());
  const std::string expression = typedExpression(node, builder);
  return finishMap(step, builder.store(node.output(), expression));
}

std::string refuseQuantizedMap(const Node& node) {
  if (isBinary(node)) return isByte(node.input(0)) ? "" : noKernelFor(node.input(0));
  const auto params = read<QuantizeParams>(node);
  const Value &real = quantizes(node) ? node.input(0) : node.output(),
              &whole = quantizes(node) ? node.output() : node.input(0);
  if (!holdsFloats(real)) return noKernelFor(real);
  if (!holdsFloats(node.input(1))) return noKernelFor(node.input(1));
  if (!isInteger(whole.type()) || scalarType(whole.type()).empty()) return noKernelFor(whole);
  if (params.blockSize != 0) return "its scales are per block";
  const bool dividesInFloat = node.input(1).type() == ElementType::Float &&
                              (params.precision == ElementType::Undefined || params.precision == ElementType::Float);
  return quantizes(node) && !dividesInFloat ? "it does not divide in float32" : "";
}

Step lowerQuantizedMap(const Node& node, StepBuilder step) {
  EpilogueBuilder builder = mapEpilogue(step, node.output(), node.inputs());
  if (!quantizes(node) && !isBinary(node)) {
    const std::string real = dequantized(node, 0, builder);
    return finishMap(step, builder.storeWithFollowers(node.output(), real));
  }
  std::string real = quantizes(node) ? builder.load(node.input(0)) : dequantized(node, 0, builder);
  if (isBinary(node)) real += cat(node.is(Op::QLinearAdd) ? " + " : " * ", dequantized(node, 3, builder));
  const std::string whole = quantized(node, real, isBinary(node) ? 6 : 1, builder);
  return finishMap(step, builder.store(node.output(), whole));
}

}  // namespace onnxfold::opencl
