// Where, Cast, comparisons, logic and integer arithmetic. They mostly build masks, so that plain loops will do.

#include <cstring>
#include <functional>

#include "core/ops/tensor_params.h"
#include "core/tensor/convert.h"
#include "runtime/cpu/ops/loop_nest.h"
#include "runtime/cpu/ops/operands.h"
#include "runtime/cpu/ops/operators.h"

namespace onnxfold::cpu {
namespace {

constexpr int64_t kChunk = 256;

/// Up to kChunk elements of an operand. Its stride is 0 or 1.
struct Chunk {
  std::byte* data;
  ElementType type;
  int64_t stride;
};

/// The output comes first.
using ChunkFunction = void (*)(const Chunk* operands, int64_t count);

/// Wide is double or int64_t.
template <class Wide>
void widen(const Chunk& chunk, int64_t count, Wide* out) {
  loadElements(chunk.type, chunk.data, 0, std::span(out, chunk.stride == 0 ? 1 : count));
  if (chunk.stride == 0) std::fill_n(out, count, out[0]);
}

template <class Wide>
void castChunk(const Chunk* operands, int64_t count) {
  Wide values[kChunk];
  widen(operands[1], count, values);
  if (operands[0].type == ElementType::Bool) {
    for (int64_t i = 0; i < count; ++i) reinterpret_cast<bool*>(operands[0].data)[i] = values[i] != 0;
  } else {
    storeElements(std::span<const Wide>(values, count), operands[0].type, operands[0].data);
  }
}

/// As the sums of integer layers are. The loop has a fixed length, so that the compiler vectorizes it.
void castSumsToFloat(const Chunk* operands, int64_t count) {
  if (count < kChunk || operands[1].stride == 0) return castChunk<int64_t>(operands, count);
  const auto* in = reinterpret_cast<const int32_t*>(operands[1].data);
  auto* out = reinterpret_cast<float*>(operands[0].data);
  for (int64_t i = 0; i < kChunk; ++i) out[i] = static_cast<float>(in[i]);
}

template <class Wide, class Comparison>
void compareChunk(const Chunk* operands, int64_t count) {
  Wide a[kChunk], b[kChunk];
  widen(operands[1], count, a);
  widen(operands[2], count, b);
  auto* out = reinterpret_cast<bool*>(operands[0].data);
  for (int64_t i = 0; i < count; ++i) out[i] = Comparison()(a[i], b[i]);
}

/// Unsigned, so that it wraps.
template <class Operation>
void calculateChunk(const Chunk* operands, int64_t count) {
  int64_t a[kChunk], b[kChunk];
  widen(operands[1], count, a);
  widen(operands[2], count, b);
  for (int64_t i = 0; i < count; ++i) a[i] = Operation()(static_cast<uint64_t>(a[i]), static_cast<uint64_t>(b[i]));
  storeElements(std::span<const int64_t>(a, count), operands[0].type, operands[0].data);
}

template <class Operation>
void combineFlags(const Chunk* operands, int64_t count) {
  const Chunk out = operands[0], a = operands[1], b = operands[2];
  for (int64_t i = 0; i < count; ++i) {
    out.data[i] =
        static_cast<std::byte>(Operation()(a.data[i * a.stride] != std::byte{}, b.data[i * b.stride] != std::byte{}));
  }
}

void negateFlags(const Chunk* operands, int64_t count) {
  const Chunk out = operands[0], in = operands[1];
  for (int64_t i = 0; i < count; ++i) out.data[i] = static_cast<std::byte>(in.data[i * in.stride] == std::byte{});
}

template <class Bits>
void selectChunk(const Chunk* operands, int64_t count) {
  const Chunk out = operands[0], flags = operands[1], a = operands[2], b = operands[3];
  for (int64_t i = 0; i < count; ++i) {
    Bits first, second;
    std::memcpy(&first, a.data + i * a.stride * sizeof(Bits), sizeof(Bits));
    std::memcpy(&second, b.data + i * b.stride * sizeof(Bits), sizeof(Bits));
    const Bits chosen = flags.data[i * flags.stride] != std::byte{} ? first : second;
    std::memcpy(out.data + i * sizeof(Bits), &chosen, sizeof(Bits));
  }
}

/// Whether int64_t holds every value of the type, in whole bytes.
bool isPlainInteger(ElementType type) {
  return type == ElementType::Bool || (isInteger(type) && bitWidth(type) >= 8 && type != ElementType::UInt64);
}

bool isPlainReal(ElementType type) { return type == ElementType::Float || type == ElementType::Double; }

template <class Comparison>
ChunkFunction comparisonOf(ElementType type) {
  if (isPlainInteger(type)) return compareChunk<int64_t, Comparison>;
  return isPlainReal(type) ? compareChunk<double, Comparison> : nullptr;
}

ChunkFunction castOf(ElementType from, ElementType to) {
  if (!isPlainInteger(to) && !isPlainReal(to)) return nullptr;
  if (from == ElementType::Int32 && to == ElementType::Float) return castSumsToFloat;
  if (isPlainInteger(from)) return castChunk<int64_t>;
  return isPlainReal(from) ? castChunk<double> : nullptr;
}

ChunkFunction selectionOf(ElementType type) {
  switch (bitWidth(type)) {
    case 8: return selectChunk<uint8_t>;
    case 32: return selectChunk<uint32_t>;
    case 64: return selectChunk<uint64_t>;
    default: return nullptr;
  }
}

/// Null if the node's types have no kernel.
ChunkFunction functionOf(const Node& node) {
  const ElementType type = heldType(node.input(0));
  const bool isFlag = type == ElementType::Bool, isNumber = isPlainInteger(type) && !isFlag;
  switch (node.op()) {
    case Op::Cast: return castOf(type, node.output().type());
    case Op::Where: return isFlag ? selectionOf(heldType(node.output())) : nullptr;
    case Op::Not: return isFlag ? negateFlags : nullptr;
    case Op::And: return isFlag ? combineFlags<std::bit_and<>> : nullptr;
    case Op::Or: return isFlag ? combineFlags<std::bit_or<>> : nullptr;
    case Op::Xor: return isFlag ? combineFlags<std::bit_xor<>> : nullptr;
    case Op::Add: return isNumber ? calculateChunk<std::plus<>> : nullptr;
    case Op::Sub: return isNumber ? calculateChunk<std::minus<>> : nullptr;
    case Op::Mul: return isNumber ? calculateChunk<std::multiplies<>> : nullptr;
    case Op::Equal: return comparisonOf<std::equal_to<>>(type);
    case Op::Less: return comparisonOf<std::less<>>(type);
    case Op::LessOrEqual: return comparisonOf<std::less_equal<>>(type);
    case Op::Greater: return comparisonOf<std::greater<>>(type);
    case Op::GreaterOrEqual: return comparisonOf<std::greater_equal<>>(type);
    default: return nullptr;
  }
}

class TypedKernel final : public Kernel {
 public:
  TypedKernel(ChunkFunction function, const CpuContext& context) : function_(function), context_(context) {}

  void prepare(const KernelBindings& bindings) override {
    const Layout& out = bindings.outputs[0].layout;
    std::vector<Ints> strides;
    for (std::span<const Binding> list : {bindings.outputs, bindings.inputs}) {
      for (const Binding& binding : list) {
        operands_.push_back({binding.host<std::byte>(), binding.layout.type, 0});
        strides.push_back(binding.layout.broadcastTo(out.shape).strides);
      }
    }
    rows_ = LoopNest(out.shape, out.order(), strides);
    columns_ = rows_.takeInnermost();
  }

  void run() override {
    const int64_t chunks = (columns_.size + kChunk - 1) / kChunk;
    const auto cost = static_cast<double>(rows_.size() * columns_.size);
    splitRange(context_, rows_.size() * chunks, cost, [&](int64_t first, int64_t end, int) {
      for (int64_t index = first; index < end; ++index) runChunk(index / chunks, index % chunks * kChunk);
    });
  }

 private:
  void runChunk(int64_t row, int64_t column) const {
    const LoopNest::Offsets offsets = rows_.offsetsAt(row);
    Chunk chunks[std::tuple_size_v<LoopNest::Offsets>];
    for (size_t i = 0; i < operands_.size(); ++i) {
      const int64_t stride = columns_.strides[i], size = bitWidth(operands_[i].type) / 8;
      chunks[i] = {operands_[i].data + (offsets[i] + column * stride) * size, operands_[i].type, stride};
    }
    function_(chunks, std::min(kChunk, columns_.size - column));
  }

  ChunkFunction function_;
  CpuContext context_;
  std::vector<Chunk> operands_;
  LoopNest rows_;
  LoopNest::Axis columns_;
};

std::string validateTyped(const Node& node) {
  if (!functionOf(node)) return cat("it has no kernel for ", typeName(node.input(0).type()));
  if (node.inputCount() == 1) return "";
  const size_t last = node.inputCount() - 1;
  if (last != (node.is(Op::Where) ? 2 : 1) || node.is(Op::Cast) || node.is(Op::Not)) return "it has too many inputs";
  if (node.input(last).type() != node.input(last - 1).type()) return "its inputs differ in type";
  return last == 1 && read<BinaryParams>(node).legacyAxis ? "it broadcasts from an axis" : "";
}

Step lowerTyped(const Node& node, const Lowering& lowering, const CpuContext& context) {
  const Shape shape = shapeOf(node.output());
  const Ints order = orderOfSources(node.inputs(), shape, lowering);
  Step step{.nodes = {&node}, .outputs = {inAxisOrder(node.output(), order)}, .method = "typed elementwise"};
  for (const Value* input : node.inputs()) step.inputs.push_back(forElementwiseLoop(*input, shape, order, lowering));
  step.kernel = std::make_unique<TypedKernel>(functionOf(node), context);
  return step;
}

}  // namespace

CpuOperator typedElementwiseOperator() {
  using enum Op;
  return {{Cast, Where, Not, And, Or, Xor, Add, Sub, Mul, Equal, Less, LessOrEqual, Greater, GreaterOrEqual},
          validateTyped,
          lowerTyped};
}

}  // namespace onnxfold::cpu
