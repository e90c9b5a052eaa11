#include <catch2/catch_test_macros.hpp>

#include "core/infer/infer.h"
#include "core/ops/op_info.h"
#include "core/sym/analysis.h"
#include "tests/ops/small_model.h"

namespace onnxfold::test {
namespace {

struct Row {
  int opset;
  const char *inputs, *constants, *nodes;
  /// The facts of y, with its elements after a "=" where they matter; or a part of the error.
  const char* expected;
};

// clang-format off
const Row kShapes[] = {
    {18, "float[N,1,H] a, float[3,N] b", "", "y = Add(a, b)", "float[N,3,broadcast(H,N)]"},
    {6, "float[2,3,4] a, float[3] b", "", "y = Add<broadcast=1, axis=1>(a, b)", "float[2,3,4]"},
    {18, "float[N,3,H,9] x, float[8,3,3,3] w", "", "y = Conv<strides=[2,2], pads=[1,1,1,1]>(x, w)", "float[N,8,floor((H+1)/2),5]"},
    {18, "float[1,3,H] x, float[8,3,3] w", "", "y = Conv(x, w)", "float[1,8,max(H-2,0)]"},
    {18, "float[1,4,H] x, float[4,3,3] w", "", "y = ConvTranspose<strides=[2], group=2>(x, w)", "float[1,6,2*H+1]"},
    {18, "float[1,1,4] x", "", "y = MaxPool<kernel_shape=[2], strides=[2], pads=[0,1], ceil_mode=1>(x)", "float[1,1,2]"},
    {18, "float[1,1,H] x", "", "y = AveragePool<kernel_shape=[3], strides=[2], auto_pad=\"SAME_UPPER\">(x)", "float[1,1,floor((H+1)/2)]"},
    {18, "float[1,1,3] x", "", "y = AveragePool<kernel_shape=[4], strides=[2]>(x)", "float[1,1,?]"},
    {18, "float[N,H,6] x", "int64[3] t = {0,-1,2}", "y = Reshape(x, t)", "float[N,3*H,2]"},
    {18, "float[N,H,4] x", "int64[3] i = {1,0,2}", "s = Shape(x) t = Gather(s, i) y = Reshape(x, t)", "float[H,N,4]"},
    // With H = 0 the first size is a copy of N.
    {18, "float[N,H,4] x", "int64[1] i = {1}, int64[1] m = {-1}", "s = Shape(x) h = Gather(s, i) t = Concat<axis=0>(h, m) y = Reshape(x, t)", "float[?,?]"},
    {18, "float[6,4] x, int64[1] n", "int64[1] k = {2}", "t = Concat<axis=0>(n, k) y = Reshape(x, t)", "float[12,2]"},
    {18, "float[N,1,H] x", "", "y = Squeeze(x)", "float"},
    {11, "float[N,H] x", "", "u = Unsqueeze<axes=[-1,0]>(x) y = Flatten<axis=-1>(u)", "float[H*N,1]"},
    {18, "float[H] x", "int64[1] a = {1}, int64[1] b = {-1}", "y = Slice(x, a, b)", "float[max(H-2,0)]"},
    {18, "float[H] x", "int64[1] m = {-1}, int64[1] e = {-9223372036854775808}, int64[1] z = {0}", "y = Slice(x, m, e, z, m)", "float[H]"},
    {18, "float[H] x", "int64[1] a = {-3}, int64[1] b = {4}, int64[1] z = {0}, int64[1] k = {2}", "s = Slice(x, a, b, z, k) y = Size(s)", "int64[]"},
    {18, "float[7] x", "", "a, b, y = Split<num_outputs=3>(x)", "float[1]"},
    {18, "float[N,H] x", "int64[2] p = {1,2}, int64[1] a = {-1}", "y = Pad(x, p, \"\", a)", "float[N,H+3]"},
    {18, "float[1,1,H,10] x", "float[4] s = {1,1,1.5,0.7}", "y = Resize(x, \"\", s)", "float[1,1,H+floor(H/2),7]"},
    {18, "float[N,1] x, float[H] u", "int64[2] r = {2,1}", "s = Shape(u) e = Expand(x, s) y = Tile(e, r)", "float[2*N,H]"},
    {18, "float[N,5,3] x, int64[H,2] i", "", "y = GatherND(x, i)", "float[H,3]"},
    {18, "float[N,5] x", "int64[1] k = {2}", "v, y = TopK(x, k)", "int64[N,2]"},
    {18, "float[N,5] x", "", "y = NonZero(x)", "int64[2,?]"},
    {18, "float[N,1,2,3] a, float[H,3,4] b", "", "y = MatMul(a, b)", "float[N,H,2,4]"},
    {18, "float[N,2,3] a, float[4,3] b", "", "y = Einsum<equation=\"...ij,kj\">(a, b)", "float[N,2,4]"},
    {18, "float[H,N,3] x, float[2,20,3] w, float[2,20,5] r", "", "y = LSTM<direction=\"bidirectional\">(x, w, r)", "float[H,2,N,5]"},
    {23, "float[N,H,8] q, float[N,H,4] k, float[N,1,3,4] p", "", "o, y, v = Attention<q_num_heads=2, kv_num_heads=1>(q, k, k, \"\", p, p)", "float[N,1,H+3,4]"},
    {18, "float[N,4] x, int8[4,3] w", "", "q, s, z = DynamicQuantizeLinear(x) y = MatMulInteger(q, w, z)", "int32[N,3]"},
    {18, "uint8[N,H,5,3] x, float s, uint8 z", "", "y = com.microsoft.QLinearGlobalAveragePool<channels_last=1>(x, s, z, s, z)", "uint8[N,1,1,3]"},
    {18, "float[N,H,4] x, float[4,18] w", "", "y = com.microsoft.Attention<num_heads=2>(x, w)", "float[N,H,6]"},
    {18, "float[2,N,3] a, float[N,4,3] b", "", "y = com.microsoft.FusedMatMul<transBatchA=1, transB=1>(a, b)", "float[N,2,4]"},
    {18, "float[N,3] a, float[H,3] b, int64 i", "", "s = SequenceConstruct(a, b) y = SequenceAt(s, i)", "float[?,3]"},
    {18, "float[N,3] x", "", "y = local.Twice(x)", "float[2*N,3]"},
    {18, "bool c, float[N,3] x", "", "y = If(c) <then_branch = a () => (float[] t) { t = Neg(x) }, else_branch = b () => (float[] e) { e = Concat<axis=1>(x, x) }>", "float[N,?]"},
    {18, "int64 n, float[N,3] x", "", "y = Loop(n, \"\", x) <body = b (int64 i, bool c, float[N,3] h) => (bool d, float[N,3] g) { d = Identity(c) g = Concat<axis=1>(h, x) }>", "float[N,?]"},
    {18, "float[3] s, float[H,3] x", "", "f, y = Scan(s, x) <num_scan_inputs=1, scan_output_axes=[1], body = b (float[] h, float[] r) => (float[] g, float[] o) { g = Add(h, r) o = Neg(g) }>", "float[3,H]"},
    // Elements.
    {18, "float[N,H] x", "int64 k = {2}", "s = Shape(x) p = ReduceProd(s) d = Mod(s, k) y = Concat<axis=0>(p, d)", "int64[3]=[H*N,N-2*floor(N/2),H-2*floor(H/2)]"},
    {18, "float[H] x", "int64 k = {3}", "s = Shape(x) d = Sub(s, k) y = Div(d, k)", "int64[1]=[?]"},
    {18, "float[1,3,2,H] x", "float k = {3}", "s = Shape<start=3>(x) f = Cast<to=1>(s) d = Div(f, k) c = Ceil(d) y = Cast<to=7>(c)", "int64[1]=[floor((H+2)/3)]"},
    {18, "float[H] x", "float k = {3}", "s = Shape(x) f = Cast<to=1>(s) d = Div(f, k) c = Ceil(d) y = Cast<to=7>(c)", "int64[1]=[?]"},
    {18, "float[1,3,2,H] x", "float k = {3}", "s = Shape<start=3>(x) f = Cast<to=1>(s) d = Div(f, k) m = Mul(d, k) y = Cast<to=7>(m)", "int64[1]=[?]"},
    {18, "float[H] x", "", "s = Shape(x) f = Cast<to=10>(s) y = Cast<to=7>(f)", "int64[1]=[?]"},
    {18, "float[H] x", "int64[1] m = {-1}", "s = Shape(x) t = Concat<axis=0>(s, m) e = Equal(t, m) n = Neg(t) y = Where(e, n, t)", "int64[2]=[H,1]"},
};

const Row kFaults[] = {
    {18, "float[2,1] x", "", "y, z = Transpose(x)", "2 outputs"},
    {18, "int64[0] x, int64 n", "", "y = Range(x, n, n)", "one element"},
    {18, "float[4] x", "int64 s = {0}", "y = SplitToSequence(x, s)", "positive"},
    {18, "float[1,1,4] x, float[1,1,3] w", "", "y = Conv<strides=[0]>(x, w)", "strides"},
    {18, "float[1,1,4] x, float[1,1,3] w", "", "y = Conv<pads=[1]>(x, w)", "pads has 1"},
    {18, "float[1,1,4] x, float[1,1,3] w", "", "y = Conv<dilations=[9223372036854775807]>(x, w)", "dilations"},
    {18, "float[1,1,4] x, float[1,1,3] w", "", "y = Conv<group=0>(x, w)", "group"},
    {18, "float[1,1,4] x, float[1,1,3] w", "", "y = Conv<auto_pad=\"SAME\">(x, w)", "auto_pad"},
    {18, "float[1,1,4] x, float[1,1,3] w", "", "y = Conv<kernel_shape=[2]>(x, w)", "kernel_shape"},
    {18, "float[1,2,4] x, float[1,1,3] w", "", "y = Conv(x, w)", "channels"},
    {18, "float[1,1,2] x, float[1,1,3] w", "", "y = Conv(x, w)", "larger than"},
    {18, "float[1,1,4] x", "", "y = MaxPool(x)", "kernel_shape"},
    {18, "float[2,3] x", "", "y = Transpose<perm=[0,0]>(x)", "perm"},
    {18, "float[2,3] x", "int64[2] p = {1,1}", "y = Pad(x, p)", "pads has 2"},
    {18, "float[2] x", "int64[2] p = {9223372036854775807,1}", "y = Pad(x, p)", "overflow"},
    {18, "float[2,3] x", "int64[2] t = {4,-1}", "y = Reshape(x, t)", "do not divide"},
    {18, "float[2,3] x", "int64[2] t = {4294967296,4294967296}", "y = Reshape(x, t)", "number of elements"},
    {18, "float[2,3] x", "int64[1] z = {0}", "y = Slice(x, z, z, z, z)", "steps"},
    {18, "float[2,3] x", "int64[2] s = {1,2}", "a, y = Split(x, s)", "split"},
    {18, "float[2,3] x", "", "y = Concat<axis=2>(x, x)", "axis"},
    {18, "float[2,3] x", "int64[1] a = {1}", "y = Squeeze(x, a)", "axes"},
    {18, "float[2] a, float[3] b", "", "y = Add(a, b)", "broadcast"},
    {6, "float[3,4] a, float[3] b", "", "y = Mul(a, b)", "broadcast"},
    {6, "float[3,4] a, float[4] b", "", "y = Mul<broadcast=1, axis=0>(a, b)", "broadcast"},
    {18, "float[2] a", "", "y = Not(a)", "bools"},
    {18, "int64[2] a", "", "y = And(a, a)", "bools"},
    {18, "float[2] a", "", "y, z = Relu(a)", "gives one"},
    {18, "float[1,2] a, float[2] b", "", "y, m, v = BatchNormalization(a, b, b, b, b)", "training mode"},
    {18, "bool c, float[2] a, int64[2] b", "", "y = If<then_branch = t () => (p) { p = Neg(a) }, else_branch = e () => (q) { q = Neg(b) }>(c)", "one type"},
    {18, "int64 n, bool c, float[2] a", "", "y = Loop<body = b (int64 i, bool k, float[2] s) => (bool o, r) { o = Not(k)  r = Cast<to=11>(s) }>(n, c, a)", "one type"},
    {18, "float[2] a, int64[2] b", "", "y = Add(a, b)", "one type"},
    {18, "float[2,3] a", "", "y = MatMul(a, a)", "inner sizes"},
    {18, "float[1,1,2,2] x", "float[4] s = {1,1,0,2}", "y = Resize(x, \"\", s)", "scales"},
    {18, "float[1,3,2,2] x", "", "y = DepthToSpace<blocksize=2>(x)", "blocksize"},
};
// clang-format on

Model modelOf(const Row& row) { return smallModel(row.opset, row.inputs, row.constants, row.nodes); }

const Facts& resultOf(Model& model) {
  inferFacts(model, nullptr);
  return model.graph->outputs()[0]->facts();
}

std::optional<Dims> pinned(std::optional<Dims> dims, int64_t n, int64_t h) {
  for (size_t i = 0; dims && i < dims->size(); ++i) {
    (*dims)[i] = substitute(substitute((*dims)[i], Dim::symbol("N"), n), Dim::symbol("H"), h);
  }
  return dims;
}

/// Whether the symbolic facts hold for these sizes, as far as the model is valid for them.
bool holdsAt(const Row& row, const Facts& symbolic, int64_t n, int64_t h) {
  Model model = modelOf(row);
  for (Value* input : model.graph->inputs()) input->facts().shape = pinned(input->shape(), n, h);
  try {
    const Facts& numeric = resultOf(model);
    return !contradict(numeric, Facts::tensor(symbolic.type, pinned(symbolic.shape, n, h))) &&
           !contradict(Facts::tensor(numeric.type, numeric.elements),
                       Facts::tensor(numeric.type, pinned(symbolic.elements, n, h)));
  } catch (const Error&) {
    return true;
  }
}

TEST_CASE("shape rules give symbolic sizes that agree with numeric ones") {
  for (const Row& row : kShapes) {
    INFO(row.nodes);
    Model model = modelOf(row);
    const Facts& facts = resultOf(model);
    const bool withElements = std::string_view(row.expected).find('=') != std::string_view::npos;
    CHECK(describe(facts) + (withElements ? "=" + toString(facts.elements.value_or(Dims{})) : "") == row.expected);
    for (int64_t sizes = 0; sizes < 24; ++sizes) {
      if (!holdsAt(row, facts, sizes % 3, sizes / 3)) FAIL_CHECK(cat("wrong for N = ", sizes % 3, ", H = ", sizes / 3));
    }
  }
}

TEST_CASE("a node that breaks the spec is refused with its cause") {
  for (const Row& row : kFaults) {
    std::string message;
    try {
      Model model = modelOf(row);
      resultOf(model);
    } catch (const Error& error) {
      if (error.kind() == Error::Kind::BadInput && !error.node().empty()) message = error.cause();
    }
    INFO(cat(row.nodes, ": ", message));
    CHECK(message.find(row.expected) != std::string::npos);
  }
}

TEST_CASE("ranges follow the values, and allow for NaN and wrapping") {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const std::pair<const char*, Range> rows[] = {
      {"r = Relu(x) y = MaxPool<kernel_shape=[2]>(r)", {0, kInfinity, true}},
      {"s = Sigmoid(x) m = Mul(s, k) y = Neg(m)", {-3 * (1 + 0x1p-12), 0, true}},
      {"f = Cast<to=1>(u) y = Sub(f, k)", {-3, 252, false}},
      {"y = Add(u, u)", {0, 255, false}},
      {"s = Sigmoid(x) y = Less(s, k)", {0, 1, false}},
      {"s = Sigmoid(x) y = Greater(s, k)", {0, 0, false}},
      {"s = Sigmoid(x) y = Cast<to=3>(s)", {-128, 127, false}},
  };
  for (const auto& [nodes, range] : rows) {
    Model model = smallModel(18, "float[1,1,4] x, uint8[4] u", "float k = {3}", nodes);
    INFO(nodes);
    CHECK(resultOf(model).range == range);
  }
}

TEST_CASE("FLOPs count a multiply-add as two, and nothing for a copy or a dynamic shape") {
  Model model = smallModel(18, "float[1,4,5,5] x, float[6,2,3,3] w, float[3,7] m, float[N] d", "",
                           "c = Conv<group=2>(x, w) p = MatMul(c, m) r = Relu(p) y = Transpose(r) e = Relu(d)");
  inferFacts(model, nullptr);
  std::vector<double> flops;
  for (const Node* node : model.graph->nodes()) flops.push_back(countFlops(*node));
  CHECK(flops == std::vector<double>{2 * 54 * 18, 2 * 126 * 3, 126, 0, 0});
}

}  // namespace
}  // namespace onnxfold::test
