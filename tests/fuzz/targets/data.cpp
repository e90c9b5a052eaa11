// Any bytes as .npy, as .npz and as each kind of .pb.
#include "io/data/data_file.h"
#include "io/data/npy.h"
#include "tests/fuzz/support.h"

using namespace onnxfold;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::filesystem::path path = fuzz::scratchFile("data", fuzz::asText(data, size));
  fuzz::accepts([&] { decodeNpy(fuzz::asText(data, size)).sampleHash(); });
  fuzz::accepts([&] {
    for (const std::string& key : readNpzKeys(path)) readNpz(path, key);
  });
  for (const ValueKind kind : {ValueKind::Tensor, ValueKind::Sequence, ValueKind::OptionalTensor}) {
    fuzz::accepts([&] { readProto(path, kind).tensor.sampleHash(); });
  }
  return 0;
}
