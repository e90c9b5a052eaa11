#include "tests/passes/lowering.h"

#include <catch2/catch_test_macros.hpp>

#include "io/onnx/model_file.h"
#include "io/onnx/onnx_library.h"
#include "passes/lower/lower.h"
#include "passes/rewrite.h"
#include "runtime/session/session.h"

namespace onnxfold::test {

std::string Lowered::operators() const {
  Strings types;
  for (const Node* node : allNodes(*model.graph)) types.emplace_back(node->type());
  return join(types, " ");
}

Lowered lowerAndCompare(const Model& original, const std::vector<Feed>& feeds, const Limits& limits, bool simplifies) {
  RewriteOptions options{.schemas = &onnxSchemas()};
  options.target.accepts = limits;
  if (!simplifies) options.only = {"lower"};
  Model model = original.clone();
  const Journal journal = rewrite(model, options);
  if (const auto misfits = lower::findMisfits(model, limits, journal); !misfits.empty())
    return {Model(), misfits[0].message};
  const std::string bytes = serializeModel(model);
  Lowered result{loadModel(ModelSource{"result", bytes}).model};
  INFO(printModel(result.model, true));
  const std::vector<OnnxFinding> findings = checkWithOnnx(result.model, false);
  if (checkWithOnnx(original, false).empty()) CHECK((findings.empty() ? "" : findings[0].message).empty());
  const RuntimeOptions runtime{.backend = BackendKind::Reference, .threads = 1, .schemas = &onnxSchemas()};
  for (const Feed& feed : feeds) {
    const std::vector<Datum> expected = makeRunner(original, runtime)->run(feed),
                             actual = makeRunner(result.model, runtime)->run(feed);
    for (size_t i = 0; i < expected.size(); ++i) CHECK(tensorDifference(expected[i].tensor, actual[i].tensor).empty());
  }
  return result;
}

}  // namespace onnxfold::test
