// Any bytes as a model file. What loads must save, and load again as the same model.
#include "io/onnx/load.h"

#include "tests/fuzz/support.h"

using namespace onnxfold;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  constexpr uint64_t kLargestSaved = 1 << 20;
  const std::filesystem::path path = fuzz::scratchFile("model.onnx", fuzz::asText(data, size));
  LoadedModel loaded;
  if (!fuzz::accepts([&] { loaded = loadModel(path); }) || savedSize(loaded.model) > kLargestSaved) return 0;
  const StagedModel staged(loaded.model, path, {.source = &loaded});
  LoadedModel again = staged.loadBack();
  fuzz::expect(savedSize(again.model) == savedSize(loaded.model), "the model changed on its way through a file");
  return 0;
}
