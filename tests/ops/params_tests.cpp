#include <catch2/catch_test_macros.hpp>

#include "core/infer/infer.h"
#include "core/ops/nn_params.h"
#include "core/ops/tensor_params.h"
#include "tests/ops/small_model.h"

namespace onnxfold::test {
namespace {

template <class Params>
void copyParams(const Node& node, NodeDraft& draft) {
  read<Params>(node).write(draft);
}

/// A node in one opset's spelling, and the same in another's.
struct Row {
  void (*copy)(const Node&, NodeDraft&);
  int fromOpset;
  const char* from;
  int toOpset;
  /// Null if that opset cannot say it.
  const char* to;
};

constexpr const char* kInputs = "float[1,4,6,6] x, float[4,2,3,3] w, float[4] c, float[4,4] m, int8[1,4,6,6] q";
constexpr const char* kConstants =
    "int64[1] one = {1}, int64[1] two = {2}, int64[1] last = {-1}, int64[1] three = {3}, int64[2] parts = {1,3},"
    "int64[2] halves = {2,2}, int64[4] all = {0,1,2,3}, int64[8] pads = {0,0,0,1,0,0,0,3}, int64[2] flat = {0,-1},"
    "float six = {6}, float[4] scales = {1,1,1,2}, float[1] twice = {2}, float[0] none = {}";

// clang-format off
const Row kRows[] = {
    {copyParams<ActivationParams>, 6, "Clip<max=6.0>(x)", 18, "Clip(x, \"\", six)"},
    {copyParams<ActivationParams>, 18, "Clip(x, six)", 6, "Clip<min=6.0>(x)"},
    {copyParams<ActivationParams>, 18, "HardSigmoid<alpha=0.2, beta=0.25>(x)", 18, "HardSigmoid<beta=0.25>(x)"},
    {copyParams<ActivationParams>, 20, "Gelu<approximate=\"tanh\">(x)", 20, "Gelu<approximate=\"tanh\">(x)"},
    {copyParams<ConvParams>, 18, "Conv<group=2, kernel_shape=[3,3], strides=[1,1], pads=[0,1,2,3]>(x, w)", 9, "Conv<group=2, kernel_shape=[3,3], pads=[0,1,2,3]>(x, w)"},
    {copyParams<ConvParams>, 18, "com.microsoft.FusedConv<group=2, activation=\"Clip\", activation_params=[0.0,6.0]>(x, w)", 18, "com.microsoft.FusedConv<group=2, activation=\"Clip\", activation_params=[0.0,6.0]>(x, w)"},
    {copyParams<ConvTransposeParams>, 18, "ConvTranspose<strides=[2,2], output_shape=[1,2,14,14]>(x, w)", 18, "ConvTranspose<strides=[2,2], output_shape=[14,14]>(x, w)"},
    {copyParams<PoolParams>, 18, "MaxPool<kernel_shape=[2,2], auto_pad=\"SAME_LOWER\">(x)", 8, "MaxPool<kernel_shape=[2,2], auto_pad=\"SAME_LOWER\">(x)"},
    {copyParams<PoolParams>, 19, "AveragePool<kernel_shape=[2,2], dilations=[2,2]>(x)", 18, nullptr},
    {copyParams<GemmParams>, 18, "Gemm<alpha=2.0, transB=1>(m, m, c)", 6, "Gemm<alpha=2.0, transB=1, broadcast=1>(m, m, c)"},
    {copyParams<GemmParams>, 18, "Gemm(m, m)", 10, nullptr},
    {copyParams<GemmParams>, 18, "com.microsoft.FusedGemm<activation=\"LeakyRelu\">(m, m)", 18, "com.microsoft.FusedGemm<activation=\"LeakyRelu\", activation_alpha=0.01>(m, m)"},
    {copyParams<BatchNormParams>, 15, "BatchNormalization<epsilon=0.1>(x, c, c, c, c)", 6, "BatchNormalization<epsilon=0.1, is_test=1>(x, c, c, c, c)"},
    {copyParams<NormParams>, 17, "LayerNormalization<axis=-2>(m, m)", 17, "LayerNormalization<axis=0>(m, m)"},
    {copyParams<SoftmaxParams>, 13, "Softmax(x)", 11, "Softmax<axis=3>(x)"},
    {copyParams<SoftmaxParams>, 11, "Softmax(x)", 13, nullptr},
    {copyParams<QuantizeParams>, 13, "DequantizeLinear<axis=-3>(q, c)", 21, "DequantizeLinear<axis=1>(q, c)"},
    {copyParams<AxesParams>, 11, "Unsqueeze<axes=[-2]>(x)", 13, "Unsqueeze(x, three)"},
    {copyParams<AxesParams>, 13, "Squeeze(x)", 11, "Squeeze<axes=[0]>(x)"},
    {copyParams<ReduceParams>, 13, "ReduceMean(x)", 18, "ReduceMean(x, all)"},
    {copyParams<ReduceParams>, 13, "ReduceSum<keepdims=0>(x, last)", 11, "ReduceSum<keepdims=0, axes=[3]>(x)"},
    {copyParams<TransposeParams>, 18, "Transpose(m)", 18, "Transpose<perm=[1,0]>(m)"},
    {copyParams<ReshapeParams>, 1, "Reshape<shape=[0,-1]>(x)", 18, "Reshape(x, flat)"},
    {copyParams<CastParams>, 1, "Cast<to=\"INT32\">(x)", 18, "Cast<to=6>(x)"},
    {copyParams<ShapeParams>, 18, "Shape<start=-3, end=9>(x)", 15, "Shape<start=1>(x)"},
    {copyParams<PadParams>, 18, "Pad(x, parts, six, last)", 2, "Pad<pads=[0,0,0,1,0,0,0,3], value=6.0>(x)"},
    {copyParams<PadParams>, 1, "Pad<paddings=[0,0,0,1,0,0,0,3], mode=\"edge\">(x)", 18, "Pad<mode=\"edge\">(x, pads)"},
    {copyParams<SliceParams>, 9, "Slice<starts=[1], ends=[2], axes=[3]>(x)", 18, "Slice(x, one, two, three)"},
    {copyParams<SliceParams>, 18, "Slice(x, one, three, last, two)", 9, nullptr},
    {copyParams<SplitParams>, 18, "Split<num_outputs=2>(m)", 13, "Split<axis=0>(m, halves)"},
    {copyParams<SplitParams>, 13, "Split<axis=-1>(m, parts)", 11, "Split<axis=1, split=[1,3]>(m)"},
    {copyParams<ResizeParams>, 18, "Resize<axes=[3], mode=\"linear\">(x, \"\", twice)", 11, "Resize<mode=\"linear\">(x, none, scales)"},
    {copyParams<ResizeParams>, 10, "Resize<mode=\"linear\">(x, scales)", 13, "Resize<mode=\"linear\", coordinate_transformation_mode=\"asymmetric\">(x, \"\", scales)"},
};
// clang-format on

Model modelOf(int opset, std::string_view node) {
  Model model = smallModel(opset, kInputs, kConstants, cat(node.starts_with("Split") ? "y, z = " : "y = ", node));
  inferFacts(model, nullptr);
  return model;
}

TEST_CASE("parameters that are read in one opset are written in another") {
  for (const Row& row : kRows) {
    INFO(row.from);
    const Model source = modelOf(row.fromOpset, row.from);
    const Node& node = *source.graph->nodes()[0];
    NodeDraft draft{node.op(), isStandardDomain(node.domain()) ? row.toOpset : 1, node.inputs()};
    if (row.to == nullptr) {
      CHECK_THROWS_AS(row.copy(node, draft), Error);
      continue;
    }
    row.copy(node, draft);
    const Model target = modelOf(row.toOpset, row.to);
    const Node& expected = *target.graph->nodes()[0];
    CHECK(draft.attributes == expected.attributes());
    CHECK(draft.outputs == expected.outputCount());
    size_t inputs = draft.inputs.size();
    for (const auto& [index, tensor] : draft.constants) {
      CHECK((expected.constantInput(index) != nullptr && *expected.constantInput(index) == tensor));
      inputs = std::max(inputs, index + 1);
    }
    CHECK(inputs == expected.inputCount());
  }
}

TEST_CASE("auto_pad becomes explicit pads where the sizes allow it") {
  Window window = Window::ofKernel({4, 3});
  window.strides = {1, 2};
  window.autoPad = AutoPad::SameLower;
  const Dim size = Dim::symbol("H");
  const auto padded = window.withExplicitPads({size, 8});
  REQUIRE(padded);
  CHECK(padded->padsBegin == Ints{2, 1});
  CHECK(padded->padsEnd == Ints{1, 0});
  CHECK_FALSE(window.withExplicitPads({8, size}));
}

}  // namespace
}  // namespace onnxfold::test
