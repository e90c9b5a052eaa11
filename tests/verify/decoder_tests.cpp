#include <catch2/catch_test_macros.hpp>

#include "core/infer/infer.h"
#include "runtime/session/session.h"
#include "tests/verify/pairs.h"
#include "tool/driver/run/decoding.h"
#include "tool/driver/run/generate.h"

using namespace onnxfold;
using namespace onnxfold::test;

namespace {

/// One head of attention over four tokens' embeddings, with a mask over all that the cache holds.
const std::string kDecoder =
    R"((int64[batch,seq] input_ids, int64[batch,total] attention_mask, int64[batch,seq] position_ids,
      float[batch,past_len,3] past_key_values_0_key) => (float[batch,seq,4] logits, float[batch,total,3] present_0_key)
    <float[4,3] table = {0.3,-1.1,0.7, 1.2,0.4,-0.6, -0.8,0.9,0.2, 0.1,-0.5,-1.3}, int64[1] one = {1}, int64[1] two = {2},
     float[3,4] head = {-0.9,1.3,0.2,0.4, 0.6,-0.7,1.1,0.3, 0.5,0.8,-0.4,-1.2}, float rate = {0.37}> {
  e = Gather(table, input_ids)
  f = Cast<to=1>(position_ids)  u = Unsqueeze(f, two)  r = Mul(u, rate)  w = Sin(r)  q = Add(e, w)
  present_0_key = Concat<axis=1>(past_key_values_0_key, q)
  k = Transpose<perm=[0,2,1]>(present_0_key)  s = MatMul(q, k)  p = Softmax(s)
  g = Cast<to=1>(attention_mask)  m = Unsqueeze(g, one)  pm = Mul(p, m)
  o = MatMul(pm, present_0_key)  logits = MatMul(o, head) })";

}  // namespace

TEST_CASE("a decoder's mask and positions go on from its cache") {
  LoadedModel loaded = parse(kDecoder);
  inferFacts(loaded.model, nullptr);
  const Feed feed = SampleGenerator(loaded.model, {}).generate({.cachedTokens = 4, .newTokens = 2}).feed;
  CHECK(feed.at("attention_mask").tensor.shape() == Shape{1, 6});
  CHECK(feed.at("position_ids").tensor.toInts() == Ints{4, 5});

  const KvCache cache = findKvCache(*loaded.model.graph);
  REQUIRE(cache.canGenerate());
  const std::vector<Datum> outputs = makeRunner(loaded.model, {})->run(feed);
  Decoding decoding(cache, feed);
  const Ints tokens = decoding.take(outputs);
  const Feed next = decoding.feed();
  const std::vector<float> logits = outputs[0].tensor.toFloats();
  const auto last = std::span(logits).last(outputs[0].tensor.dim(-1));
  CHECK(tokens == Ints{std::ranges::max_element(last) - last.begin()});
  CHECK(next.at("input_ids").tensor.toInts() == tokens);
  CHECK(next.at("position_ids").tensor.toInts() == Ints{6});
  CHECK(next.at("attention_mask").tensor.shape() == Shape{1, 7});
  CHECK(next.at("past_key_values_0_key").tensor == outputs[1].tensor);
}

TEST_CASE("a cache that is joined backwards shows") {
  CHECK(culpritOf(compareGraphs(
            kDecoder, with(kDecoder, "(past_key_values_0_key, q)", "(q, past_key_values_0_key)"))) == "present_0_key");
}

TEST_CASE("each branch of a merged decoder meets an empty and a filled cache") {
  const std::string merged =
      R"((float[B,T,2] x, float[B,P,2] past_state, bool[1] use_cache_branch) => (float[B,?,2] present_state) {
    present_state = If(use_cache_branch) <then_branch = a () => (float[B,?,2] p) { p = Concat<axis=1>(past_state, x) },
                                          else_branch = b () => (float[B,?,2] q) { q = Identity(x) }> })";
  CHECK(verdictOf(compareGraphs(merged, merged)) == "verified");
  CHECK(compareGraphs(merged, with(merged, "(past_state, x)", "(x, past_state)")).status == VerifyStatus::Failed);
  CHECK(compareGraphs(merged, with(merged, "Identity(x)", "Concat<axis=1>(past_state, x)")).status ==
        VerifyStatus::Failed);
}

TEST_CASE("greedy decoding tells whether the tokens agree") {
  const VerifyResult usual = compareGraphs(kDecoder, kDecoder);
  REQUIRE(usual.generation);
  CHECK(usual.generation->first.size() == 3);

  const VerifyResult same = compareGraphs(kDecoder, kDecoder, {.generatedTokens = 9});
  CHECK(verdictOf(same) == "verified");
  CHECK(same.generation->agrees());
  CHECK(same.generation->first.size() == 9);

  // The tolerance lets any logits pass, but not another token.
  const std::string contrary = with(kDecoder, "logits = MatMul(o, head)", "n = Neg(o)  logits = MatMul(n, head)");
  const VerifyResult other = compareGraphs(kDecoder, contrary, {.tolerance = {.atol = 1e6}, .generatedTokens = 9});
  CHECK(verdictOf(other) == "failed: token 1 of greedy decoding differs");
  CHECK_FALSE(other.generation->agrees());

  CHECK_FALSE(compareGraphs(kDecoder, kDecoder, {.generatedTokens = 0}).generation);
  CHECK_THROWS_AS(compare("(float[2] x) => (float[2] y)", "y = Neg(x)", "y = Neg(x)", {.generatedTokens = 2}), Error);
}
