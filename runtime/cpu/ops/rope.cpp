#include "core/ops/nn_params.h"
#include "runtime/cpu/kernels/row_kernels.h"
#include "runtime/cpu/ops/loop_nest.h"
#include "runtime/cpu/ops/operands.h"
#include "runtime/cpu/ops/operators.h"
#include "runtime/plan/attention_operands.h"

namespace onnxfold::cpu {
namespace {

enum Input : size_t { Data, Cosines, Sines, Positions };

/// In the order of the standard operator. ONNX Runtime's takes the positions before the tables.
const Value* inputOf(const Node& node, Input input) {
  return node.inputIf(node.is(Op::RotaryEmbedding) || input == Data ? input : input % Positions + 1);
}

int64_t pairsOf(const RotaryParams& params, const Shape& heads) {
  return (params.rotaryDim > 0 ? params.rotaryDim : heads[3]) / 2;
}

class RopeKernel final : public Kernel {
 public:
  RopeKernel(const RotaryParams& params, const CpuContext& context) : params_(params), context_(context) {}

  void prepare(const KernelBindings& bindings) override {
    in_ = bindings.inputs[Data];
    out_ = bindings.outputs[0];
    for (Binding* binding : {&in_, &out_}) binding->layout = byHeads(binding->layout, params_.heads);
    cosines_ = bindings.inputs[Cosines].host<float>();
    sines_ = bindings.inputs[Sines].host<float>();
    table_ = bindings.inputs[Cosines].layout.shape;
    if (bindings.inputs.size() > Positions) positions_ = bindings.inputs[Positions].host<int64_t>();
  }

  void run() override {
    const int64_t tokens = in_.layout.shape[0] * in_.layout.shape[2];
    for (int64_t token = 0; positions_ && token < tokens; ++token) {
      const int64_t position = positions_[token];
      if (position < -table_[0] || position >= table_[0])
        badInput("the position ", position, " is outside a table of ", table_[0], " rows");
    }
    splitRange(context_, tokens, 0.2 * static_cast<double>(in_.layout.size()), [&](int64_t first, int64_t end, int) {
      for (int64_t token = first; token < end; ++token) rotateToken(token);
    });
  }

 private:
  void rotateToken(int64_t token) const {
    const Shape& shape = in_.layout.shape;
    const int64_t pairs = pairsOf(params_, shape), position = positions_ ? positions_[token] : token;
    const int64_t row = (position < 0 ? position + table_[0] : position) * pairs;
    const auto headOf = [&](const Binding& binding, int64_t head) {
      const Ints& strides = binding.layout.strides;
      return binding.host<float>() + token / shape[2] * strides[0] + head * strides[1] + token % shape[2] * strides[2];
    };
    for (int64_t head = 0; head < shape[1]; ++head) {
      const float* in = headOf(in_, head);
      float* out = headOf(out_, head);
      rowKernels(context_.isa).rotatePairs(in, cosines_ + row, sines_ + row, pairs, params_.interleaved, out);
      std::copy(in + 2 * pairs, in + shape[3], out + 2 * pairs);
    }
  }

  RotaryParams params_;
  CpuContext context_;
  Binding in_, out_;
  Shape table_;
  const float *cosines_ = nullptr, *sines_ = nullptr;
  const int64_t* positions_ = nullptr;
};

std::string validateRope(const Node& node) {
  const auto params = read<RotaryParams>(node);
  if (node.attributes().getFlag("is_packed_batching", false)) return "it has packed batches";
  if (inputOf(node, Cosines) == nullptr || inputOf(node, Sines) == nullptr) return "it lacks a table";
  if (!holdsFloats(node.input(Data)) || !holdsFloats(*inputOf(node, Cosines)) || !holdsFloats(*inputOf(node, Sines)))
    return "its data is not float";
  if (!splitsIntoHeads(node.input(Data), params.heads)) return "its data does not split into heads";
  const Shape heads = byHeads(rowMajor(node.input(Data)).layout, params.heads).shape,
              table = shapeOf(*inputOf(node, Cosines));
  const int64_t rotated = params.rotaryDim > 0 ? params.rotaryDim : heads[3];
  if (rotated % 2 != 0 || rotated > heads[3] || table != shapeOf(*inputOf(node, Sines))) return "its sizes do not fit";
  const Value* positions = inputOf(node, Positions);
  const bool fits = positions
                        ? positions->type() == ElementType::Int64 && shapeOf(*positions) == Shape{heads[0], heads[2]} &&
                              table.size() == 2 && table[1] == rotated / 2
                        : table == Shape{heads[0], heads[2], rotated / 2};
  return fits ? "" : "its tables are broadcast or cut";
}

Step lowerRope(const Node& node, const Lowering& lowering, const CpuContext& context) {
  const int64_t rank = *node.input(Data).rank();
  const Operand data = contiguousAlong(node.input(Data), rank - 1, rowMajorOrder(rank), lowering);
  Step step{.nodes = {&node},
            .inputs = {data, rowMajor(*inputOf(node, Cosines)), rowMajor(*inputOf(node, Sines))},
            .outputs = {inAxisOrder(node.output(), withInnermost(data.layout.order(), {rank - 1}))},
            .method = "RoPE",
            .kernel = std::make_unique<RopeKernel>(read<RotaryParams>(node), context)};
  if (inputOf(node, Positions) != nullptr) step.inputs.push_back(rowMajor(*inputOf(node, Positions)));
  return step;
}

}  // namespace

CpuOperator ropeOperator() { return {{Op::RotaryEmbedding, Op::MsRotaryEmbedding}, validateRope, lowerRope}; }

}  // namespace onnxfold::cpu
