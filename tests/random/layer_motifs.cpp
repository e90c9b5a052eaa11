#include "core/ops/nn_params.h"
#include "core/ops/tensor_params.h"
#include "tests/random/grower.h"

/// Motifs that compute: arithmetic, windows, products, reductions and casts.
namespace onnxfold::test {
namespace {

constexpr ElementType kFloat = ElementType::Float;

const Value& unary(Grower& g, const Value& x) {
  using enum Op;
  const Op op = pick(g.random, {Relu, Relu, Neg, Abs, Sigmoid, Tanh, Identity, Dropout, LeakyRelu, Softplus,
                                HardSigmoid, Erf, Floor, Sin});
  return g.add(op, {&x});
}

const Value& clip(Grower& g, const Value& x) {
  const auto bound = [&](double usual) {
    return g.chance(0.25) ? nullptr : &g.scalar(kFloat, pick(g.random, {usual, usual, -1.0, 0.5}));
  };
  return g.add(Op::Clip, {&x, bound(0), bound(6)});
}

/// A scalar, ones of any rank, or one value for each index of some axis.
const Value& withConstant(Grower& g, const Value& x) {
  using enum Op;
  const Op op = pick(g.random, {Add, Add, Sub, Mul, Mul, Div, Min, Max, PRelu});
  Ints shape(g.between(0, *x.rank() + 1), 1);
  if (!shape.empty() && g.chance(0.6)) {
    const int64_t fromEnd = g.between(1, std::ssize(shape));
    *(shape.end() - fromEnd) = g.chance(0.9) ? Grower::staticSize(x, -fromEnd) : 2;
  }
  const Value& c = g.chance(0.4)
                       ? g.constant(Tensor::filled(kFloat, shape, pick(g.random, {op == Div ? 1 : 0, 1, -1, 2})))
                   : op == Div ? g.weights(shape, 0.5, 2)
                               : g.weights(shape);
  return op == Div || op == PRelu || g.chance(0.7) ? g.add(op, {&x, &c}) : g.add(op, {&c, &x});
}

const Value& withPeer(Grower& g, const Value& x) {
  return g.add(pick(g.random, {Op::Add, Op::Sub, Op::Mul, Op::Max, Op::Sum}), {&x, &g.peerOf(x)});
}

const Value& where(Grower& g, const Value& x) {
  const Op test = pick(g.random, {Op::Less, Op::Greater, Op::GreaterOrEqual});
  const Value* condition = &g.add(test, {&x, &g.scalar(kFloat, pick(g.random, {0.0, 0.3}))});
  if (g.chance(0.4)) condition = &g.add(Op::Not, {condition});
  const Value& other = g.chance(0.5) ? withConstant(g, x) : g.scalar(kFloat, 0);
  return g.chance(0.5) ? g.add(Op::Where, {condition, &x, &other}) : g.add(Op::Where, {condition, &other, &x});
}

const Value& pad(Grower& g, const Value& x) {
  PadParams params;
  params.mode = g.chance(0.85) ? PadMode::Constant : pick(g.random, {PadMode::Edge, PadMode::Reflect});
  params.value = Tensor::scalar(kFloat, pick(g.random, {0, 0, 0, 0, 1, -9}));
  for (int64_t axis = 0; axis < *x.rank(); ++axis) {
    for (Dims* side : {&params.begin, &params.end})
      side->emplace_back(axis >= 2 || g.chance(0.1) ? pick(g.random, {0, 0, 0, 1, 1, 1, 2, -1}) : 0);
  }
  return g.add(Op::Pad, {&x}, params);
}

Window anyWindow(Grower& g, const Value& x, bool dilates) {
  require(x.rank() >= 3 && x.rank() <= 5, "it is no image");
  Window window = Window::ofKernel(Ints(*x.rank() - 2, g.between(1, 3)));
  if (g.chance(0.25)) window.autoPad = pick(g.random, {AutoPad::SameUpper, AutoPad::SameLower, AutoPad::Valid});
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    if (g.chance(0.2)) window.kernel[axis] = g.between(1, 4);
    window.strides[axis] = pick(g.random, {1, 1, 1, 2, 2, 3});
    if (window.autoPad != AutoPad::NotSet) continue;
    window.dilations[axis] = dilates && g.chance(0.15) ? 2 : 1;
    for (Ints* side : {&window.padsBegin, &window.padsEnd})
      (*side)[axis] = g.chance(0.4) ? g.between(0, window.kernel[axis] - 1) : 0;
  }
  return window;
}

// NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): a Value is never a temporary.
const Value& maybePadded(Grower& g, const Value& x) { return g.chance(0.4) ? pad(g, x) : x; }

const Value& conv(Grower& g, const Value& input) {
  const Value& x = maybePadded(g, input);
  const Window window = anyWindow(g, x, true);
  const int64_t channels = Grower::staticSize(x, 1);
  const int64_t groups = g.chance(0.25) ? channels : channels % 2 == 0 && g.chance(0.2) ? 2 : 1;
  const int64_t outputs = groups * (groups > 1 ? g.between(1, 2) : pick(g.random, {1, 2, 4, 5, 19}));
  const bool transposed = g.chance(0.2);
  Shape shape = transposed ? Shape{channels, outputs / groups} : Shape{outputs, channels / groups};
  shape.insert(shape.end(), window.kernel.begin(), window.kernel.end());
  const Operands inputs = {&x, &g.weights(shape, -0.5, 0.5), g.chance(0.6) ? &g.weights({outputs}) : nullptr};
  return transposed ? g.add(Op::ConvTranspose, inputs, ConvTransposeParams{window, groups, Ints(window.rank())})
                    : g.add(Op::Conv, inputs, ConvParams{window, groups});
}

const Value& pool(Grower& g, const Value& input) {
  const Value& x = maybePadded(g, input);
  const Op op = pick(g.random, {Op::MaxPool, Op::MaxPool, Op::AveragePool, Op::AveragePool, Op::LpPool});
  PoolParams params{anyWindow(g, x, op == Op::MaxPool), op == Op::AveragePool && g.chance(0.5)};
  params.window.ceilMode = g.chance(0.25);
  return g.chance(0.15) ? g.add(pick(g.random, {Op::GlobalAveragePool, Op::GlobalMaxPool}), {&x})
                        : g.add(op, {&x}, params);
}

const Value& norm(Grower& g, const Value& x) {
  if (g.chance(0.25)) {
    const Shape shape = {Grower::staticSize(x, -1)};
    return g.add(Op::LayerNormalization, {&x, &g.weights(shape), &g.weights(shape)}, NormParams{*x.rank() - 1, 0.01F});
  }
  const Shape shape = {Grower::staticSize(x, 1)};
  return g.add(Op::BatchNormalization,
               {&x, &g.weights(shape), &g.weights(shape), &g.weights(shape), &g.weights(shape, 0.5, 2)});
}

const Value& product(Grower& g, const Value& x) {
  const int64_t columns = pick(g.random, {1, 3, 4, 18});
  if (x.rank() == 2 && g.chance(0.6)) {
    const GemmParams params{pick(g.random, {1.0F, 1.0F, 0.5F}), pick(g.random, {1.0F, 1.0F, 2.0F}), g.chance(0.2),
                            g.chance(0.5)};
    const int64_t depth = Grower::staticSize(x, params.transA ? 0 : 1);
    const Value& w = g.weights(params.transB ? Shape{columns, depth} : Shape{depth, columns});
    return g.add(Op::Gemm, {&x, &w, g.chance(0.6) ? &g.weights({columns}) : nullptr}, params);
  }
  if (g.chance(0.15)) return g.add(Op::MatMul, {&g.weights({columns, Grower::staticSize(x, -2)}), &x});
  const int64_t depth = Grower::staticSize(x, -1);
  const Value& y = g.add(Op::MatMul, {&x, &g.weights(g.chance(0.1) ? Shape{depth} : Shape{depth, columns})});
  return g.chance(0.5) ? g.add(Op::Add, {&y, &g.weights({columns})}) : y;
}

const Value& reduce(Grower& g, const Value& x) {
  ReduceParams params{{}, g.chance(0.5)};
  for (int64_t axis = g.anyAxis(x); axis < *x.rank(); axis += g.between(1, 3)) params.axes.push_back(axis);
  using enum Op;
  const Value& y =
      g.add(pick(g.random, {ReduceSum, ReduceMean, ReduceMean, ReduceMax, ReduceMin, ReduceL2}), {&x}, params);
  return params.keepDims && g.chance(0.4) ? g.add(Sub, {&x, &y}) : y;
}

const Value& softmax(Grower& g, const Value& x) {
  return g.add(pick(g.random, {Op::Softmax, Op::LogSoftmax}), {&x}, SoftmaxParams{g.anyAxis(x)});
}

const Value& search(Grower& g, const Value& x) {
  g.sideOutputs.push_back(
      &g.add(pick(g.random, {Op::ArgMax, Op::ArgMin}), {&x}, ArgParams{g.anyAxis(x), g.chance(0.5)}));
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): a Value is never a temporary.
  return x;
}

const Value& casts(Grower& g, const Value& x) {
  using enum ElementType;
  const Value* y = &x;
  for (int64_t count = g.between(1, 2); count > 0; --count) {
    y = &g.add(Op::Cast, {y}, CastParams{pick(g.random, {Double, Double, Float, Float16, Int32, Int64, Bool})});
    if (g.chance(0.2)) y = &g.add(Op::Transpose, {y});
  }
  return g.add(Op::Cast, {y}, CastParams{kFloat});
}

const Value& quantizePair(Grower& g, const Value& x) {
  const Value& scale = g.scalar(kFloat, pick(g.random, {0.0213, 0.0471}));
  const Value& zero = g.chance(0.5) ? g.scalar(ElementType::Int8, pick(g.random, {0, -128}))
                                    : g.scalar(ElementType::UInt8, pick(g.random, {0, 120}));
  return g.add(Op::DequantizeLinear, {&g.add(Op::QuantizeLinear, {&x, &scale, &zero}), &scale, &zero});
}

const Value& resize(Grower& g, const Value& x) {
  require(x.rank() == 4, "it is no image");
  using Params = ResizeParams;
  Params params{pick(g.random, {Params::Mode::Nearest, Params::Mode::Linear}),
                pick(g.random, {Params::Coordinates::HalfPixel, Params::Coordinates::Asymmetric,
                                Params::Coordinates::AlignCorners}),
                pick(g.random, {Params::Rounding::Floor, Params::Rounding::PreferFloor})};
  params.scales = {1, 1, pick(g.random, {1.0F, 2.0F, 0.5F}), pick(g.random, {1.0F, 2.0F, 1.25F})};
  return g.add(Op::Resize, {&x}, params);
}

/// Two alike on one input, as sibling rules look for.
const Value& siblings(Grower& g, const Value& x) {
  const Grower::Motif motif = pick<Grower::Motif>(g.random, {product, conv, unary});
  const Random before = g.random;
  const Value& first = motif(g, x);
  if (g.chance(0.3)) g.random = before;
  const Value& second = motif(g, x);
  require(sameShape(first.facts(), second.facts()), "they differ");
  return g.chance(0.5) ? g.add(Op::Mul, {&first, &second})
                       : g.add(Op::Concat, {&first, &second}, AxisParams{g.anyAxis(first)});
}

}  // namespace

std::vector<Grower::Motif> layerMotifs() {
  return {unary,  unary,   clip,   withConstant, withConstant, withConstant, withConstant, withPeer, withPeer, where,
          pad,    conv,    conv,   conv,         pool,         pool,         norm,         product,  product,  reduce,
          reduce, softmax, search, casts,        quantizePair, resize,       siblings,     siblings};
}

}  // namespace onnxfold::test
