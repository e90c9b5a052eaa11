#include <algorithm>
#include <atomic>
#include <catch2/catch_test_macros.hpp>
#include <cmath>

#include "core/base/checked.h"
#include "core/base/random.h"
#include "core/builder/builder.h"
#include "core/ops/tensor_params.h"
#include "core/tensor/transform.h"
#include "io/onnx/model_file.h"
#include "io/onnx/onnx_library.h"
#include "runtime/backend/layout.h"
#include "runtime/backend/observer.h"
#include "runtime/backend/thread_pool.h"
#include "runtime/cpu/cpu_backend.h"
#include "runtime/session/session.h"

using namespace onnxfold;

namespace {

Model parse(const std::string& graph) {
  return parseModel(R"(<ir_version: 8, opset_import: ["" : 18, "my" : 1]> g )" + graph);
}

Tensor noise(const Shape& shape) {
  Random random(shape.size() + elementCount(shape));
  std::vector<float> values(elementCount(shape));
  for (float& value : values) value = static_cast<float>(random.uniform(-2, 2));
  return Tensor::of(shape, values);
}

/// Keeps the values of some names, and with `doubles` makes later nodes read twice as much.
class Tap final : public Observer {
 public:
  Tap(Strings names, bool doubles) : names_(std::move(names)), doubles_(doubles) {}

  Interest interestIn(const Value& value, ElementType /*type*/) const override {
    const bool isNamed = std::ranges::count(names_, value.name()) > 0;
    return {.reads = isNamed, .replaces = isNamed && doubles_};
  }
  void observe(const Value& /*value*/, Datum& datum) override {
    seen.push_back(datum);
    datum = scaled(datum.tensor, Tensor::scalar(datum.tensor.type(), 2));
  }

  std::vector<Datum> seen;

 private:
  Strings names_;
  bool doubles_;
};

std::vector<Datum> outputsAndSeen(Runner& runner, Tap& tap, const Feed& feed) {
  tap.seen.clear();
  std::vector<Datum> results = runner.run(feed);
  results.insert(results.end(), tap.seen.begin(), tap.seen.end());
  return results;
}

/// Runs one cpu runner on each shape in turn, beside the reference backend. Gives the last run's steps.
std::string checkAgainstReference(const std::string& graph, const std::vector<Shape>& shapes, const Strings& taps = {},
                                  bool doubles = false) {
  CAPTURE(graph);
  const Model model = parse(graph);
  Tap tap(taps, doubles);
  const auto cpu = makeRunner(model, {.threads = 2, .observer = &tap, .schemas = &onnxSchemas()});
  const auto reference =
      makeRunner(model, {.backend = BackendKind::Reference, .observer = &tap, .schemas = &onnxSchemas()});
  for (const Shape& shape : shapes) {
    const Feed feed = {{"x", noise(shape)}};
    const std::vector<Datum> expected = outputsAndSeen(*reference, tap, feed), actual = outputsAndSeen(*cpu, tap, feed);
    REQUIRE(actual.size() == model.graph->outputs().size() + taps.size());
    for (size_t i = 0; i < actual.size(); ++i) {
      REQUIRE(describe(actual[i].tensor) == describe(expected[i].tensor));
      int wrong = 0;
      for (int64_t j = 0; j < actual[i].tensor.size(); ++j)
        wrong += std::fabs(actual[i].tensor.doubleAt(j) - expected[i].tensor.doubleAt(j)) < 1e-4 ? 0 : 1;
      CHECK(wrong == 0);
    }
  }
  Strings steps;
  for (const StepProfile& step : cpu->profile({{"x", noise(shapes.back())}})) {
    if (step.kernel != "input" && step.kernel != "output") steps.push_back(step.ops);
  }
  return join(steps, " ");
}

}  // namespace

TEST_CASE("a reshape is a view exactly where strides can express it") {
  const Layout image = Layout::channelsLast(ElementType::Float, {2, 6, 4, 5});
  CHECK(image.order() == Ints{0, 2, 3, 1});
  CHECK(image.reshaped({2, 3, 2, 20})->strides == Ints{120, 2, 1, 6});
  CHECK_FALSE(image.reshaped({2, 120}));
  CHECK(Layout::dense(ElementType::Float, {4, 6}).reshaped({3, 1, 8})->isDense());
  CHECK_FALSE(Layout::dense(ElementType::Float, {1, 3}).broadcastTo({2, 3}).reshaped({6}));
}

TEST_CASE("chains of data movement cost one copy") {
  CHECK(
      checkAgainstReference(
          R"((float[2,6,4] x) => (float[?,?,?] y) <int64[1] a = {1}, int64[1] b = {6}, int64[1] two = {2}, int64 last = {-1}, int64[3] big = {5,3,2}> {
      t = Transpose<perm=[2,1,0]>(x)  s = Slice(t, a, b, a, two)  g = Gather(s, last)  y = Expand(g, big) })",
          {{2, 6, 4}}) == "(copy)");
}

TEST_CASE("heads that are joined with the batch and split again stay a view") {
  CHECK(
      checkAgainstReference(R"((float[5,2,12] x) => (float y) <int64[3] joined = {5,6,2}, int64[4] apart = {2,3,5,2}> {
      a, b = Split<axis=2, num_outputs=2>(x)  j = Reshape(b, joined)  t = Transpose<perm=[1,0,2]>(j)
      y = Reshape(t, apart) })",
                            {{5, 2, 12}}) == "(copy)");
  checkAgainstReference(R"((float[1] x) => (float y) <int64[0] none = {}, int64[2] ones = {1,1}> {
      s = Reshape(x, none)  t = Transpose(s)  y = Reshape(t, ones) })",
                        {{1}});
}

TEST_CASE("views and copies move the right elements") {
  for (const char* body : {"y = DepthToSpace<blocksize=2>(t)", "y = DepthToSpace<blocksize=2, mode=\"CRD\">(t)",
                           "y = SpaceToDepth<blocksize=2>(t)", "y = Tile(t, r)", "y = Flatten(t)",
                           "a, b = Split<axis=2, num_outputs=2>(t)  c = Neg(a)  y = Concat<axis=-1>(b, c, b)",
                           "y = Slice(t, m, low, m, m)"}) {
    checkAgainstReference(cat("(float[2,4,6,8] x) => (float y) <int64[4] r = {1,2,1,3}, int64[1] m = {-1}, int64[1] "
                              "low = {-99}> { t = Transpose<perm=[0,3,1,2]>(x) ",
                              body, "}"),
                          {{2, 4, 6, 8}});
  }
}

TEST_CASE("a Concat copies nothing that kernels can write in place") {
  const auto stepsOf = [](const char* body) {
    return checkAgainstReference(cat("(float[2,4,16] x) => (float y) { a = Neg(x) ", body, " y = Abs(all) }"),
                                 {{2, 4, 16}});
  };
  // DenseNet, as each of its two exporters writes it.
  CHECK(stepsOf("b = Sin(a)  ab = Concat<axis=2>(a, b)  c = Cos(ab)  all = Concat<axis=2>(a, b, c)") ==
        "Neg Sin Cos Abs");
  CHECK(stepsOf("b = Sin(a)  ab = Concat<axis=2>(a, b)  c = Cos(ab)  all = Concat<axis=2>(ab, c)") ==
        "Neg Sin Cos Abs");
  CHECK(stepsOf("b = Softmax(a)  all = Concat<axis=0>(b, a)") == "Neg Softmax Abs");
  CHECK(stepsOf("b, c = Split<axis=1, num_outputs=2>(a)  all = Concat<axis=1>(b, c)") == "Neg Abs");
  CHECK(stepsOf("all = Concat<axis=2>(a, a)") == "Neg Concat Abs");
}

TEST_CASE("a small early part does not keep a Concat's large result alive") {
  constexpr int kLayers = 20;
  constexpr int64_t kLarge = 10'000;
  Builder graph(21);
  const Value *small = &graph.input("x", ElementType::Float, {16}),
              *large = &graph.input("y", ElementType::Float, {kLarge});
  Operands early;
  for (int i = 0; i < kLayers; ++i) early.push_back(small = &graph.add(Op::Softmax, {small}));
  for (const Value* part : early) {
    const Value& joined = graph.add(Op::Concat, {part, large}, AxisParams{0});
    large = &graph.add(Op::Mul, {large, &graph.add(Op::ReduceMax, {&joined})});
  }
  graph.output("z", *large);
  const Model model = graph.finish();
  const auto runner = makeRunner(model, {});
  runner->run({{"x", noise({16})}, {"y", noise({kLarge})}});
  CHECK(runner->peakBytes() < kLayers / 4 * kLarge * sizeof(float));
}

TEST_CASE("the number of threads changes no bit of a result") {
  for (const int64_t size : {19, 28}) {
    const Model model = parse(
        cat("(float[1,16,", size, ",", size, R"(] x) => (float y) <int64[4] a = {64,16,1,1}, int64[4] b = {64,1,3,3}> {
        va = ConstantOfShape<value = float[1] {0.3}>(a)  vb = ConstantOfShape<value = float[1] {0.7}>(b)
        e = Conv(x, va)  y = Conv<group = 64, pads = [1,1,1,1]>(e, vb) })"));
    const Feed feed = {{"x", noise({1, 16, size, size})}};
    for (const std::string& isa : cpuInstructionSets()) {
      const auto resultOn = [&](int threads) {
        return makeRunner(model, {.threads = threads, .isa = isa})->run(feed)[0].tensor;
      };
      CHECK(resultOn(1) == resultOn(2));
    }
  }
}

TEST_CASE("a window of more taps than can be counted is refused") {
  const Model model = parse(R"((float[1,1,1,1,1] x) => (float y) { y = AveragePool<count_include_pad = 1,
      kernel_shape = [4194304, 4194304, 4194304], pads = [4194303, 4194303, 4194303, 0, 0, 0]>(x) })");
  CHECK_THROWS_AS(makeRunner(model, {})->run({{"x", noise({1, 1, 1, 1, 1})}}), Error);
}

TEST_CASE("an elementwise kernel reads and writes float16 without a step that converts it") {
  const Model model = parse("(float16[3,20] x, float16[3,1] k) => (float16[3,20] y) { s = Mul(x, k)  y = Relu(s) }");
  const Feed feed = {{"x", Tensor::filled(ElementType::Float16, {3, 20}, 1.5)},
                     {"k", Tensor::filled(ElementType::Float16, {3, 1}, 3)}};
  const auto runner = makeRunner(model, {});
  CHECK(runner->run(feed)[0].tensor == Tensor::filled(ElementType::Float16, {3, 20}, 4.5));
  Strings methods;
  for (const StepProfile& step : runner->profile(feed)) methods.push_back(step.kernel);
  CHECK(methods == Strings{"input", "input", "elementwise", "output"});
}

TEST_CASE("float16 weights stay float16 in memory") {
  const auto bytesWith = [](ElementType type) {
    Builder graph(21);
    const Value& x = graph.input("x", type, {8, 256});
    graph.output("y", graph.add(Op::MatMul, {&x, &graph.constant(Tensor::filled(type, {256, 1024}, 0.1))}));
    const Model model = graph.finish();
    const auto runner = makeRunner(model, {});
    runner->run({{"x", Tensor::filled(type, {8, 256}, 1)}});
    return runner->peakBytes();
  };
  CHECK(bytesWith(ElementType::Float16) * 10 < bytesWith(ElementType::Float) * 6);
}

TEST_CASE("float weights that 16 bits hold exactly take half the memory, and give the same bits") {
  constexpr int64_t kDepth = 600, kColumns = 210;
  for (const ElementType narrow : {ElementType::BFloat16, ElementType::Float16}) {
    std::vector<float> exact = converted(noise({kDepth, kColumns}), narrow).toFloats(), inexact = exact;
    // No sample finds it, and it meets only zeros.
    inexact[kColumns + 5] = 0.1F;
    for (const std::string& isa : cpuInstructionSets()) {
      for (const int64_t rows : {1, 3, 20, 130}) {
        CAPTURE(typeName(narrow), isa, rows);
        std::vector<float> x = noise({rows, kDepth}).toFloats();
        for (int64_t row = 0; row < rows; ++row) x[row * kDepth + 1] = 0;
        const auto run = [&](const std::vector<float>& weights) {
          Builder graph(21);
          const Value& input = graph.input("x", ElementType::Float, {rows, kDepth});
          graph.output("y", graph.add(Op::MatMul, {&input, &graph.constant(Tensor::of({kDepth, kColumns}, weights))}));
          const Model model = graph.finish();
          const auto runner = makeRunner(model, {.threads = 2, .isa = isa});
          const Tensor result = runner->run({{"x", Tensor::of({rows, kDepth}, x)}})[0].tensor;
          return std::pair(result, runner->peakBytes());
        };
        const auto [small, smallBytes] = run(exact);
        const auto [large, largeBytes] = run(inexact);
        CHECK(small == large);
        CHECK(smallBytes + 2 * kDepth * kColumns <= largeBytes);
      }
    }
  }
}

TEST_CASE("elementwise nodes run as one step unless a value between them is tapped") {
  const std::string graph =
      "(float[3,40] x) => (float[3,40] y) { s = Sigmoid(x)  m = Mul(x, s)  t = Tanh(m)  y = Add(t, m) }";
  CHECK(checkAgainstReference(graph, {{3, 40}}) == "Sigmoid+Mul+Tanh+Add");
  CHECK(checkAgainstReference(graph, {{3, 40}}, {"m"}) == "Sigmoid+Mul Tanh+Add");
}

TEST_CASE("later nodes read what an observer leaves, in views, joins and branches too") {
  const std::string branch = R"((float[2,4] x) => (float[2,4] y) <bool c = {1}> {
      y = If(c) <then_branch = a () => (float[2,4] p) { m = Neg(x)  p = Add(m, x) },
                 else_branch = b () => (float[2,4] q) { q = Abs(x) }> })";
  checkAgainstReference(branch, {{2, 4}}, {"m"}, true);
  checkAgainstReference("(float[2,4] x) => (float[4,4] y) { m = Tanh(x)  j = Concat<axis=0>(m, x)  y = Transpose(j) }",
                        {{2, 4}}, {"m"}, true);
  const Model model = parse(branch);
  Tap tap({"m"}, true);
  const Tensor x = noise({2, 4});
  CHECK(makeRunner(model, {.observer = &tap})->run({{"x", x}})[0].tensor.doubleAt(3) == -x.doubleAt(3));
}

TEST_CASE("plans follow shapes that change, from inputs or from data") {
  checkAgainstReference(R"((float[N,T] x) => (float y, float z) <float zero = {0}, int64[1] flat = {-1}> {
      s = Shape(x)  g = Greater(x, zero)  n = NonZero(g)  f = Cast<to=1>(n)  y = Sqrt(f)
      r = Reshape(x, flat)  e = Exp(r)  z = Reshape(e, s) })",
                        {{2, 3}, {3, 2}, {0, 4}, {5, 7}, {1, 1}, {4, 4}, {2, 3}});
}

TEST_CASE("bodies are plans of their own, with captures") {
  checkAgainstReference(R"((float[N] x) => (float y, float all) <int64 trips = {6}, bool yes = {1}> {
      h = Tanh(x)
      y, all = Loop(trips, yes, x) <body = b (int64 i, bool go, float[K] s) => (bool on, float[L] next, float[N] each) {
        on = Identity(go)  next = Concat<axis=0>(s, h)  f = Cast<to=1>(i)  each = Mul(h, f) }> })",
                        {{3}, {5}});
}

TEST_CASE("constants of old shapes go with their plans") {
  const Model model = parse("(float[N] x) => (float[N] y) { s = Shape(x)  c = ConstantOfShape(s)  y = Sub(c, x) }");
  const auto runner = makeRunner(model, {});
  uint64_t early = 0;
  for (int64_t size = 10'040; size > 10'000; --size) {
    runner->run({{"x", noise({size})}});
    if (size == 10'030) early = runner->peakBytes();
  }
  CHECK(runner->peakBytes() <= early);
}

TEST_CASE("an operator that cannot run is named, and a feed must fit") {
  const Model model = parse("(float[2] x) => (float[2] y) { y = my.Mystery(x) }");
  const auto runner = makeRunner(model, {});
  const auto errorOf = [&](const Feed& feed) {
    try {
      runner->run(feed);
    } catch (const Error& error) {
      return cat(error.kind() == Error::Kind::Unsupported ? "3 " : "2 ", error.cause());
    }
    return std::string();
  };
  CHECK(errorOf({{"x", noise({2})}}) == "3 the runtime has no operator my.Mystery");
  CHECK(errorOf({{"x", noise({3})}}) == "2 input 'x' must be float[2], not float[3]");
  CHECK(errorOf({}) == "2 input 'x' has no value");
}

TEST_CASE("the thread pool runs each task once") {
  ThreadPool pool(4);
  std::vector<int> counts(64);
  std::atomic<int> strayWorkers = 0;
  for (int round = 0; round < 640; ++round) {
    pool.parallelFor(round % 64 + 1, [&](int64_t index, int worker) {
      ++counts[index];
      strayWorkers += worker < 0 || worker >= 4 ? 1 : 0;
    });
  }
  CHECK(strayWorkers == 0);
  for (int i = 0; i < 64; ++i) CHECK(counts[i] == 10 * (64 - i));
}
