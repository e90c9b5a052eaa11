/// Random graphs: see trial.h. ONNXFOLD_SEEDS=FIRST:COUNT runs other seeds than the usual ones.
#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <cstdlib>

#include "io/onnx/onnx_library.h"
#include "passes/registry.h"
#include "tests/random/grower.h"

namespace onnxfold::test {
namespace {

/// Nothing if our own inference finds the model invalid.
template <class Generate>
std::optional<Trial> trialFor(uint64_t seed, Generate generate) {
  Random random(seed);
  try {
    Trial trial = generate(random, seed);
    declareOutputs(trial.model);
    trial.options.schemas = &onnxSchemas();
    trial.options.explain = true;
    const bool namesPasses = !trial.options.only.empty() || !trial.options.enable.empty();
    if (!namesPasses && random.chance(0.4))
      trial.options.target = Target::named(pick(random, {"onnxruntime", "onnxruntime", "conservative"}));
    return trial;
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// Gives the passes that made a rewrite.
template <class Generate>
std::set<std::string> runSeeds(uint64_t count, Generate generate) {
  uint64_t first = 0, counted = 0;
  if (const char* seeds = std::getenv("ONNXFOLD_SEEDS")) {
    first = std::stoull(split(seeds, ':').front());
    count = std::stoull(split(seeds, ':').back());
  }
  std::set<std::string> fired;
  for (uint64_t seed = first; seed < first + count; ++seed) {
    CAPTURE(seed);
    const std::optional<Trial> trial = trialFor(seed, generate);
    Verdict verdict = trial ? judge(*trial) : Verdict();
    INFO(verdict.failure);
    CHECK(verdict.failure.empty());
    counted += verdict.counts ? 1 : 0;
    fired.merge(verdict.passesThatFired);
  }
  CHECK(counted >= count / 2);
  return fired;
}

}  // namespace

TEST_CASE("grown graphs keep their meaning") {
  runSeeds(1500, [](Random& random, uint64_t /*seed*/) { return growTrial(random); });
}

TEST_CASE("changed text tests keep their meaning") {
  const std::vector<TextCase> cases = runnableCases();
  const std::set<std::string> fired = runSeeds(5 * cases.size(), [&](Random& random, uint64_t seed) {
    return seed < cases.size() ? unchangedTrial(cases[seed]) : mutateTrial(cases[seed % cases.size()], random);
  });
  if (std::getenv("ONNXFOLD_SEEDS") == nullptr) CHECK(10 * fired.size() >= 9 * allPasses().size());
}

}  // namespace onnxfold::test
