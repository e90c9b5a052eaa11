// Any model beside its rewritten form, as from another tool.
#include "tool/driver/verify/verify.h"

#include "core/base/hash.h"
#include "core/infer/infer.h"
#include "io/onnx/onnx_library.h"
#include "passes/rewrite.h"
#include "tests/fuzz/support.h"

using namespace onnxfold;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  fuzz::accepts([&] {
    LoadedModel first{fuzz::modelFrom(fuzz::asText(data, size)), "first"};
    inferFacts(first.model, &onnxSchemas());
    if (!fuzz::isSmall(first.model)) return;
    LoadedModel second{first.model.clone(), "second"};
    rewrite(second.model, {.schemas = &onnxSchemas()});
    // That makes the models differ, so that noise is measured.
    if (hashText(fuzz::asText(data, size)) % 3 == 0)
      rewrite(second.model, {.only = {"float16"}, .schemas = &onnxSchemas()});
    const VerifyResult result = verifyLoaded(first, second, {.runtime = {.threads = 1, .maxLoopTrips = 50}});
    fuzz::expect(result.reason.find("internal error") == std::string::npos, result.reason);
  });
  return 0;
}
