// Any text as a model. What is printed of it must, if it parses, print the same again.
#include "io/onnx/model_file.h"
#include "tests/fuzz/support.h"

using namespace onnxfold;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  fuzz::accepts([&] {
    const std::string printed = printModel(parseModel(fuzz::asText(data, size)));
    fuzz::expect(printModel(parseModel(printed)) == printed, "the model changed on its way through text");
  });
  return 0;
}
