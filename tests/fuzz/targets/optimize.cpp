// Any model through the passes, for one of the targets, and through ONNX's checker.
#include "core/base/hash.h"
#include "core/infer/infer.h"
#include "io/onnx/model_file.h"
#include "io/onnx/onnx_library.h"
#include "passes/registry.h"
#include "passes/rewrite.h"
#include "tests/fuzz/support.h"

using namespace onnxfold;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const uint64_t choice = hashText(fuzz::asText(data, size));
  Model model;
  if (!fuzz::accepts([&] { model = fuzz::modelFrom(fuzz::asText(data, size)); })) return 0;
  // ONNX's inference takes a child process, which is slow under a sanitizer.
  fuzz::accepts([&] { checkWithOnnx(model, choice % 32 == 0); });
  if (!fuzz::accepts([&] { inferFacts(model, &onnxSchemas()); })) return 0;
  fuzz::accepts([&] {
    RewriteOptions options{
        .target = Target::builtIn()[choice % Target::builtIn().size()], .explain = true, .schemas = &onnxSchemas()};
    for (const Pass& pass : allPasses()) {
      if (!pass.byDefault && pass.serves(options.target) && choice % 5 < 2) options.enable.emplace_back(pass.name);
    }
    Limits& accepts = options.target.accepts;
    if (choice % 7 == 1) accepts.minOpset = accepts.maxOpset = static_cast<int>(7 + choice / 7 % 23);
    if (choice % 7 == 2 && model.graph->nodeCount() > 0)
      accepts.deniedOps = {std::string(model.graph->nodes().back()->type())};
    if (choice % 7 == 3) accepts.maxRank = 3;
    rewrite(model, options);
    // Printing computes the folded weights.
    if (savedSize(model) < 1 << 20) printModel(model);
  });
  return 0;
}
