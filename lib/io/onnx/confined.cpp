#include "io/onnx/confined.h"

#include "core/base/child_process.h"
#include "core/ir/call_graph.h"
#include "io/onnx/registry.h"

namespace onnxfold {

std::string runConfined(std::string_view what, const Model& model, size_t messageBytes,
                        const std::function<std::string()>& call) {
  constexpr uint64_t kBaseBytes = uint64_t{256} << 20, kBytesPerNode = 16 << 10, kBytesPerMessageByte = 64;
  constexpr int64_t kBaseSeconds = 5, kNodesPerSecond = 100;
  // Each child would otherwise do it anew.
  fillRegistry();
  const int64_t nodes = expandedNodeCount(model);
  const Allowance allowance{.bytes = kBaseBytes + nodes * kBytesPerNode + messageBytes * kBytesPerMessageByte,
                            .seconds = kBaseSeconds + nodes / kNodesPerSecond};
  return runInChildProcess(what, allowance, call);
}

}  // namespace onnxfold
