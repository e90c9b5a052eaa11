#include <catch2/catch_test_macros.hpp>

#include "core/infer/infer.h"
#include "core/tensor/transform.h"
#include "tests/verify/pairs.h"
#include "tool/driver/bench/output_check.h"
#include "tool/driver/run/generate.h"
#include "tool/driver/run/open_model.h"

using namespace onnxfold;
using namespace onnxfold::test;

TEST_CASE("the outputs of timed kernels are checked, Winograd's too") {
  LoadedModel loaded = parse(R"((float[1,32,48,48] x) => (float[1,32,48,48] y)
      <float zero = {0}, float count = {9216}, float one = {1}, int64[4] shape = {32,32,3,3}> {
    r = Range(zero, count, one)  s = Sin(r)  w = Reshape(s, shape)  y = Conv<pads=[1,1,1,1]>(x, w) })");
  inferFacts(loaded.model, nullptr);
  const Feed feed = SampleGenerator(loaded.model, {}).generate().feed;
  const auto runner = openRunner(loaded, {});
  REQUIRE(std::ranges::any_of(runner->profile(feed),
                              [](const StepProfile& step) { return step.kernel.starts_with("winograd"); }));
  const Tensor output = runner->run(feed)[0].tensor;

  const OutputCheck right = checkTimedOutputs(loaded, {}, feed, {output});
  CHECK(right.status == OutputCheck::Status::Passed);
  CHECK(right.reference == "the reference kernels");
  const Tensor wrong = scaled(output, Tensor::scalar(ElementType::Float, 1.01));
  CHECK(checkTimedOutputs(loaded, {}, feed, {wrong}).status == OutputCheck::Status::Failed);
}
