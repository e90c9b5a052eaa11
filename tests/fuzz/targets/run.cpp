// Any model on the reference backend and on the tuned one, with generated inputs.
#include "core/infer/infer.h"
#include "io/onnx/onnx_library.h"
#include "runtime/session/session.h"
#include "tests/fuzz/support.h"
#include "tool/driver/run/generate.h"

using namespace onnxfold;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  fuzz::accepts([&] {
    Model model = fuzz::modelFrom(fuzz::asText(data, size));
    inferFacts(model, &onnxSchemas());
    if (!fuzz::isSmall(model)) return;
    const Feed feed = SampleGenerator(model, {}).generate({.attempt = 1}).feed;
    for (const BackendKind backend : {BackendKind::Reference, BackendKind::Cpu}) {
      fuzz::accepts([&] {
        makeRunner(model, {.backend = backend, .threads = 1, .schemas = &onnxSchemas(), .maxLoopTrips = 50})->run(feed);
      });
    }
  });
  return 0;
}
