/// Seeded graphs before and after optimizing, both in ONNX Runtime: see witness.h. `scripts/test` installs that
/// library. ONNXFOLD_SEEDS=FIRST:COUNT runs other seeds than the usual ones.
#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cstdlib>

#include "core/ops/nn_params.h"
#include "core/ops/tensor_params.h"
#include "io/onnx/model_file.h"
#include "io/onnx/onnx_library.h"
#include "passes/engine/pass.h"
#include "passes/engine/patch.h"
#include "tests/differential/witness.h"
#include "tests/random/grower.h"

namespace onnxfold::test {
namespace {

using Catch::Matchers::ContainsSubstring;
using Generator = std::function<Trial(Random& random, uint64_t seed)>;

Testimony runSeeds(uint64_t first, uint64_t count, const Generator& generate) {
  Testimony total;
  for (uint64_t seed = first; seed < first + count; ++seed) {
    Random random(seed);
    std::optional<Trial> trial;
    try {
      trial = generate(random, seed);
      declareOutputs(trial->model);
    } catch (const Error&) {
      continue;  // A random change has made it invalid.
    }
    if (!checkWithOnnx(trial->model, true).empty()) continue;
    Testimony testimony = askOnnxRuntime(*trial);
    if (!testimony.failure.empty()) testimony.failure = cat("seed ", seed, ": ", testimony.failure);
    total.add(testimony);
  }
  return total;
}

/// `runs` and `emptyRuns` are the least for each hundred seeds, lest the check pass because nothing ran.
void checkSeeds(uint64_t count, int64_t runs, int64_t emptyRuns, const Generator& generate) {
  uint64_t first = 0;
  if (const char* seeds = std::getenv("ONNXFOLD_SEEDS")) {
    first = std::stoull(split(seeds, ':').front());
    count = std::stoull(split(seeds, ':').back());
  }
  const Testimony total = runSeeds(first, count, generate);
  INFO(total.failure);
  CHECK(total.failure.empty());
  CHECK(total.runs >= runs * static_cast<int64_t>(count / 100));
  CHECK(total.emptyRuns >= emptyRuns * static_cast<int64_t>(count / 100));
}

/// What the check says of a rule that is planted among the others.
std::string failureWith(Op root, Outcome (*rule)(const Node&, Patch&), uint64_t seeds, const Generator& generate) {
  const Pass pass{.name = "planted", .rules = {{"planted", {root}, rule}}};
  return runSeeds(0, seeds,
                  [&](Random& random, uint64_t seed) {
                    Trial trial = generate(random, seed);
                    trial.options.extraPasses = {&pass};
                    return trial;
                  })
      .failure;
}

Trial grown(Random& random, uint64_t /*seed*/) { return growTrial(random); }
Trial attention(Random& random, uint64_t /*seed*/) { return attentionTrial(random); }

}  // namespace

TEST_CASE("grown graphs give the same in ONNX Runtime") { checkSeeds(600, 200, 5, grown); }

TEST_CASE("attention layers give the same in ONNX Runtime") { checkSeeds(100, 500, 100, attention); }

TEST_CASE("the passes' text tests give the same in ONNX Runtime") {
  const std::vector<TextCase> cases = runnableCases();
  checkSeeds(cases.size(), 50, 0, [&](Random& random, uint64_t seed) {
    return seed < cases.size() ? unchangedTrial(cases[seed]) : mutateTrial(cases[seed % cases.size()], random);
  });
}

TEST_CASE("the check finds a rule that is slightly wrong") {
  const auto leak = [](const Node& relu, Patch& patch) {
    return patch.replace(relu, patch.add(Op::LeakyRelu, {&relu.input(0)}, ActivationParams{Op::LeakyRelu, 0.001}));
  };
  CHECK_THAT(failureWith(Op::Relu, leak, 40, grown), ContainsSubstring("of output"));
}

TEST_CASE("the check finds a rule that is wrong only for masked rows") {
  // The scores of a fully masked row overflow.
  const auto doubled = [](const Node& softmax, Patch& patch) {
    const Value& x = softmax.input(0);
    if (x.producerIf(Op::Mean) != nullptr) return noMatch();
    return patch.replace(softmax, patch.add(Op::Softmax, {&patch.add(Op::Mean, {&x, &x})}));
  };
  CHECK_THAT(failureWith(Op::Softmax, doubled, 10, attention), ContainsSubstring("nan, not"));
}

TEST_CASE("the check finds a rule that is wrong only for an empty batch") {
  const auto peek = [](const Node& softmax, Patch& patch) {
    const Value& x = softmax.input(0);
    if (x.producerIf(Op::Sum) != nullptr) return noMatch();
    const Value& entry = patch.add(Op::Gather, {&x, &patch.scalar(ElementType::Int64, 0)}, AxisParams{0});
    const Value& zeros =
        patch.add(Op::Floor, {&patch.add(Op::Abs, {&patch.add(Op::Softsign, {&patch.add(Op::Tanh, {&entry})})})});
    return patch.replace(softmax, patch.add(Op::Softmax, {&patch.add(Op::Sum, {&x, &zeros})}));
  };
  CHECK_THAT(failureWith(Op::Softmax, peek, 4, attention),
             ContainsSubstring("x=[0,3,8]") && !ContainsSubstring("of output"));
}

}  // namespace onnxfold::test
