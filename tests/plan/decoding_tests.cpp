#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <regex>
#include <set>

#include "core/base/checked.h"
#include "core/base/random.h"
#include "core/tensor/transform.h"
#include "io/onnx/model_file.h"
#include "runtime/session/node_run.h"
#include "runtime/session/session.h"

using namespace onnxfold;

namespace {

constexpr int kLayers = 4;

Model parse(const std::string& graph) {
  return parseModel(R"(<ir_version: 10, opset_import: ["" : 23, "com.microsoft" : 1]> g )" + graph);
}

Tensor noise(const Shape& shape, uint64_t seed = 0) {
  Random random(seed + elementCount(shape));
  std::vector<float> values(elementCount(shape));
  for (float& value : values) value = static_cast<float>(random.uniform(-1, 1));
  return Tensor::of(shape, values);
}

std::string weights(const std::string& name, const Shape& shape, uint64_t seed = 0) {
  Strings numbers, sizes;
  for (const float number : noise(shape, seed).toFloats()) numbers.push_back(std::to_string(number / 2));
  for (const int64_t size : shape) sizes.push_back(std::to_string(size));
  return cat("float[", join(sizes, ","), "] ", name, " = {", join(numbers, ","), "}");
}

using Token = std::pair<Feed, std::vector<Datum>>;

void checkStep(const Model& model, const Token& step, float tolerance = 1e-4F) {
  const std::vector<Datum> expected = makeRunner(model, {.backend = BackendKind::Reference})->run(step.first);
  for (size_t i = 0; i < expected.size(); ++i) {
    REQUIRE(describe(step.second[i].tensor) == describe(expected[i].tensor));
    CHECK(std::ranges::equal(step.second[i].tensor.toFloats(), expected[i].tensor.toFloats(),
                             [=](float a, float b) { return std::abs(a - b) < tolerance; }));
  }
}

/// Layers for a batch of 2, with 4 heads of 6 numbers.
struct Decoder {
  /// From `qkv#` and `past#_0`, … to `a#` and `present#_0`, …, where # is the layer.
  std::string attention;
  /// With 3 positions.
  std::vector<Shape> caches;
  ElementType cacheType = ElementType::Float;

  Model model() const {
    std::string inputs, outputs, constants, nodes;
    for (int layer = 0; layer < kLayers; ++layer) {
      for (size_t i = 0; i < caches.size(); ++i) {
        const std::string type = cat(", ", typeName(cacheType), '[', join(Strings(caches[i].size(), "?"), ","), "] ");
        inputs += cat(type, "past", layer, '_', i);
        outputs += cat(type, "present", layer, '_', i);
      }
      constants += cat(", ", weights(cat('w', layer), {24, 72}, layer));
      const std::string text =
          cat(" qkv# = MatMul(x#, w#) ", attention, " sum# = Add(a#, x#)  x", layer + 1, " = Tanh(sum#)");
      nodes += std::regex_replace(text, std::regex("#"), std::to_string(layer));
    }
    return parse(cat("(float[2,S,24] x0, int32[2,T] mask, int32[2] lengths", inputs, ") => (float[2,S,24] x", kLayers,
                     outputs, ") <int64[4] axes4 = {2,1,1,-1}, int64[4] heads = {2,2,-1,6}, int64[3] flat = {2,1,24},",
                     " int64[4] grouped = {24,12,12,24}, int64[2] packed = {48,24}, float scale = {0.4}, ",
                     weights("bias", {72}), ", ", weights("cos", {100, 3}), ", ", weights("sin", {100, 3}, 1),
                     constants,
                     "> { size = Shape<start = 1>(mask)  total = Cast<to = 6>(size)  rows = Reshape(mask, axes4)",
                     " flags = Cast<to = 9>(rows)  ones = Cast<to = 1>(rows)  terms = Log(ones)", nodes, " }"));
  }

  /// Compares each step with the reference once all have run, and gives the last one's profile. In a `ragged` batch the
  /// second row is shorter.
  std::vector<StepProfile> decode(int64_t tokens = 1, bool ragged = false) const {
    CAPTURE(attention, tokens);
    const Model decoder = model();
    const auto runner = makeRunner(decoder, {.threads = 2});
    std::vector<Token> steps;
    std::vector<StepProfile> profile;
    for (int64_t total = 3 + tokens; total < 36; total += tokens) {
      Ints mask(2 * total, 1);
      mask[total + 1] = 0;
      Feed feed = {{"x0", noise({2, tokens, 24}, total)},
                   {"mask", Tensor::ofInts(ElementType::Int32, {2, total}, mask)},
                   {"lengths", Tensor::ofInts(ElementType::Int32, {2}, Ints{total - 1, total - (ragged ? 2 : 1)})}};
      for (size_t i = 0; i < kLayers * caches.size(); ++i) {
        feed[cat("past", i / caches.size(), '_', i % caches.size())] =
            steps.empty() ? converted(noise(caches[i % caches.size()], i), cacheType)
                          : steps.back().second[1 + i].tensor;
      }
      profile.clear();
      steps.emplace_back(feed, runner->runTimed(feed, profile));
    }
    for (const Token& step : steps) checkStep(decoder, step, cacheType == ElementType::Float ? 1e-4F : 1e-2F);
    return profile;
  }

  void checkGrowsInPlace(int64_t tokens = 1) const {
    CAPTURE(attention);
    std::multiset<std::string> kernels;
    std::set<std::string> appendingNodes;
    for (const StepProfile& step : decode(tokens)) {
      kernels.insert(step.kernel);
      if (step.kernel == "append") appendingNodes.insert(step.node);
      // Nothing as large as a layer's keys is moved.
      if (step.kernel == "input" || step.kernel == "output") CHECK(step.bytes < 2 * 2 * 30 * 6 * sizeof(float));
    }
    CHECK(kernels.count("append") == kLayers * caches.size());
    CHECK(kernels.count("reference") == 0);
    CHECK(appendingNodes.size() >= kLayers);
  }
};

const std::vector<Shape> kTwoHeads(2, {2, 2, 3, 6}), kFourHeads(2, {2, 4, 3, 6});
const std::string kGrouped = "q#, k#, v#, rest# = Split<axis = 2>(qkv#, grouped) ";

Decoder groupQuery(const std::string& attributes) {
  return {
      "p#, rest# = Split<axis = 2>(qkv#, packed)  a#, present#_0, present#_1 = com.microsoft.GroupQueryAttention"
      "<num_heads = 4, kv_num_heads = 2, do_rotary = 1" +
          attributes + R"(>(p#, "", "", past#_0, past#_1, lengths, total, cos, sin))",
      kTwoHeads};
}

}  // namespace

TEST_CASE("a KV cache that is fed back grows in place, and what it held stays as it was") {
  const Model model = parse(R"((float[2,1,8] x, float[2,P,8] past) => (float[2,1,8] y, float[2,T,8] present) {
      a = Sin(x)  b = Tanh(a)  c = Add(a, b)  d = Cos(c)  e = Mul(d, x)  k = Neg(e)
      present = Concat<axis = -2>(past, k)  t = Transpose<perm = [0,2,1]>(present)  s = MatMul(x, t)  w = Softmax(s)
      v = MatMul(w, present)  f = Sin(v)  g = Add(f, x)  h = Tanh(g)  i = Mul(h, k)  j = Cos(i)  l = Abs(j)  y = Add(l, v) })");
  const auto cpu = makeRunner(model, {});
  std::vector<Token> steps;
  Feed feed = {{"x", noise({2, 1, 8})}, {"past", noise({2, 300, 8})}};
  // More than the first store has room for.
  for (int step = 0; step < 320; ++step) {
    std::vector<StepProfile> profile;
    const std::vector<Datum> outputs = steps.emplace_back(feed, cpu->runTimed(feed, profile)).second;
    CHECK(std::ranges::count(profile, "append", &StepProfile::kernel) == (step > 0 ? 1 : 0));
    feed = {{"x", outputs[0]}, {"past", outputs[1]}};
  }
  // As a beam search does, it goes on from an earlier step.
  feed["past"] = steps[310].second[1];
  checkStep(model, {feed, cpu->run(feed)});
  for (const size_t step : {1, 2, 3, 211, 212, 213, 311, 319}) checkStep(model, steps[step]);
}

TEST_CASE("layers of attention that is written out keep their own caches") {
  Decoder{kGrouped + R"(qh# = Reshape(q#, heads)  kh# = Reshape(k#, heads)  vh# = Reshape(v#, heads)
              present#_0 = Concat<axis = 2>(past#_0, kh#)  present#_1 = Concat<axis = 2>(past#_1, vh#)
              t# = Transpose<perm = [0,1,3,2]>(present#_0)  u# = Mul(t#, scale)  s# = MatMul(qh#, u#)  m# = Add(s#, terms)
              p# = Softmax(m#)  o# = MatMul(p#, present#_1)  a# = Reshape(o#, flat))",
          kTwoHeads}
      .checkGrowsInPlace();
}

TEST_CASE("a KV cache inside an attention operator grows in place") {
  const auto standard = [](int causal) {
    return Decoder{
        cat(kGrouped, "a#, present#_0, present#_1 = Attention<q_num_heads = 4, kv_num_heads = 2, is_causal = ", causal,
            R"(>(q#, k#, v#, "", past#_0, past#_1))"),
        kTwoHeads};
  };
  standard(1).checkGrowsInPlace();
  standard(0).checkGrowsInPlace(3);
  standard(1).decode(3);
  Decoder{R"(h# = Cast<to = 10>(qkv#)  q#, k#, v#, rest# = Split<axis = 2>(h#, grouped)
             o#, present#_0, present#_1 = Attention<q_num_heads = 4, kv_num_heads = 2>(q#, k#, v#, flags, past#_0, past#_1)
             a# = Cast<to = 1>(o#))",
          kTwoHeads, ElementType::Float16}
      .checkGrowsInPlace();
  const Decoder multiHead{R"(q#, k#, v# = Split<axis = 2, num_outputs = 3>(qkv#)  a#, present#_0, present#_1 =
      com.microsoft.MultiHeadAttention<num_heads = 4, unidirectional = 1>(q#, k#, v#, bias, mask, "", past#_0, past#_1))",
                          kFourHeads};
  multiHead.checkGrowsInPlace();
  multiHead.decode(2);
  Decoder{"a#, present#_0 = com.microsoft.Attention<num_heads = 4, unidirectional = 1>(x#, w#, bias, mask, past#_0)",
          {{2, 2, 4, 3, 6}}}
      .checkGrowsInPlace();
  groupQuery(", softcap = 2.0").checkGrowsInPlace();
  groupQuery(", local_window_size = 9").checkGrowsInPlace();
  groupQuery("").decode(2);
  groupQuery("").decode(1, true);
}

TEST_CASE("two nodes that extend one cache get a store each") {
  const Model model = parse(R"((float[1,8] x, float[P,8] past) => (float[T,8] first, float[T,8] second) {
      n = Neg(x)  first = Concat<axis = 0>(past, x)  second = Concat<axis = 0>(past, n) })");
  const auto runner = makeRunner(model, {});
  std::vector<Token> steps;
  for (int step = 0; step < 8; ++step) {
    const Feed feed = {{"x", noise({1, 8}, step)},
                       {"past", step == 0 ? noise({300, 8}) : steps.back().second[step / 3 % 2].tensor}};
    steps.emplace_back(feed, runner->run(feed));
  }
  for (const Token& step : steps) checkStep(model, step);
}

TEST_CASE("runs of nodes repeat each other only with the same attributes, constants and wiring") {
  const auto repeats = [](const std::string& second) {
    const Model model =
        parse(cat("(float[2] x, float[2] y) => (float[2] b, float[2] d) <float one = {1}, float same = {1},",
                  " float two = {2}> { a = Elu<alpha = 2.0>(x)  b = Sum(a, x, one) ", second, " }"));
    const std::vector<Node*> all = model.graph->nodes();
    const std::vector<const Node*> nodes(all.begin(), all.end());
    const auto runAt = [&](size_t start) { return NodeRun(std::span(nodes).subspan(start, 2), &Value::isGraphOutput); };
    return runAt(0).repeats(runAt(2));
  };
  CHECK(repeats("c = Elu<alpha = 2.0>(y)  d = Sum(c, y, same)"));
  CHECK(!repeats("c = Elu<alpha = 3.0>(y)  d = Sum(c, y, same)"));
  CHECK(!repeats("c = Elu<alpha = 2.0>(y)  d = Sum(c, y, two)"));
  CHECK(!repeats("c = Elu<alpha = 2.0>(y)  d = Sum(c, x, same)"));
  CHECK(!repeats("c = Elu<alpha = 2.0>(y)  d = Max(c, y, same)"));
}
