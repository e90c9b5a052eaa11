#include <catch2/catch_test_macros.hpp>
#include <cmath>

#include "core/base/random.h"
#include "core/infer/infer.h"
#include "io/onnx/onnx_library.h"
#include "runtime/onnxruntime/onnxruntime_runner.h"
#include "runtime/session/session.h"
#include "tests/io/support.h"

namespace onnxfold::test {

TEST_CASE("ONNX Runtime's operators in the default domain compute what they do there") {
  const Folder folder;
  Random random(0);
  std::vector<double> numbers(2 * 3 * 4 * 5);
  for (double& number : numbers) number = random.uniform(-2, 3);
  const Feed feed = {{"x", Tensor::ofDoubles(ElementType::Float, {2, 3, 4, 5}, numbers)}};
  for (const char* nodes : {"y = LayerNormalization<epsilon = 0.1>(x, s, s)",
                            "n, y = LayerNormalization(x, s)",
                            "n, m, y = LayerNormalization(x, s)",
                            "y = SimplifiedLayerNormalization<epsilon = 0.1>(x, s)",
                            "w = Expand(s, plane)  y = SimplifiedLayerNormalization<axis = 2>(x, w)",
                            "n, y = SimplifiedLayerNormalization<epsilon = 0.1>(x, s)",
                            "y = MeanVarianceNormalization(x)",
                            "y = MeanVarianceNormalization<across_channels = 1>(x)",
                            "y = MeanVarianceNormalization<normalize_variance = 0>(x)",
                            "y = ThresholdedRelu<alpha = 0.5>(x)",
                            "y = Affine<alpha = 2.0, beta = 0.5>(x)",
                            "y = ScaledTanh<alpha = 2.0, beta = 0.5>(x)",
                            "y = ParametricSoftplus<alpha = 2.0, beta = 0.5>(x)",
                            "y = Scale<scale = 3.0>(x)",
                            "y = ImageScaler<scale = 3.0, bias = [1.0, 2.0, 3.0]>(x)",
                            "y = Crop<border = [2, 1, 0, 1]>(x)",
                            "y = Crop<border = [2, 1, 0, 0], scale = [3, 2]>(x)",
                            "y = DynamicSlice(x, from, plane)",
                            "y = DynamicSlice(x, from, plane, axes)",
                            "h = MemcpyToHost(x)  y = MemcpyFromHost(h)"}) {
    CAPTURE(nodes);
    Model model = parseModel(cat(R"(<ir_version: 4, opset_import: ["" : 8]> g (float[N,3,4,5] x) => (float[?,?,?,?] y)
        <float[5] s = {1, 2, -1, 0.5, 3}, int64[2] plane = {4, 5}, int64[2] from = {1, -2}, int64[2] axes = {3, 2}> {)",
                                 nodes, "}"));
    CHECK(checkWithOnnx(model, true).empty());
    inferFacts(model, &onnxSchemas());
    CHECK(model.graph->outputs()[0]->type() == ElementType::Float);
    saveModel(model, folder / "m.onnx");
    const Tensor theirs =
        makeOnnxRuntimeRunner(model, {.threads = 1, .modelPath = folder / "m.onnx"})->run(feed)[0].tensor;
    const Tensor ours = makeRunner(model, {.threads = 1, .schemas = &onnxSchemas()})->run(feed)[0].tensor;
    REQUIRE(describe(ours) == describe(theirs));
    double error = 0;
    for (int64_t i = 0; i < ours.size(); ++i) error += std::abs(ours.doubleAt(i) - theirs.doubleAt(i));
    CHECK(error < 1e-4);
  }
}

}  // namespace onnxfold::test
