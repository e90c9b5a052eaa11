#include "io/onnx/confined.h"

#include <onnx/defs/schema.h>

#include "core/base/child_process.h"
#include "core/ir/call_graph.h"

namespace onnxfold {

std::string runConfined(std::string_view what, const Model& model, size_t messageBytes,
                        const std::function<std::string()>& call) {
  constexpr uint64_t kBaseBytes = uint64_t{256} << 20, kBytesPerNode = 16 << 10, kBytesPerMessageByte = 64;
  constexpr int64_t kBaseSeconds = 5, kNodesPerSecond = 100;
  // The first lookup builds the registry, which each child would otherwise do anew.
  onnx::OpSchemaRegistry::Schema("Identity");
  const int64_t nodes = expandedNodeCount(model);
  const Allowance allowance{.bytes = kBaseBytes + nodes * kBytesPerNode + messageBytes * kBytesPerMessageByte,
                            .seconds = kBaseSeconds + nodes / kNodesPerSecond};
  return runInChildProcess(what, allowance, call);
}

}  // namespace onnxfold
