#pragma once

#include <cstdint>

/// What onnxfold refuses to exceed. docs/limits.md states these for users.
namespace onnxfold::limits {

constexpr int kSubgraphDepth = 64;
constexpr int kFunctionDepth = 64;
constexpr int kRank = 32;
/// Nodes of a model once all of its functions are expanded.
constexpr int64_t kExpandedNodes = 10'000'000;
constexpr int64_t kLoopTrips = 1'000'000;
/// One tensor that is computed in memory. Mapped weights may be larger.
constexpr uint64_t kTensorBytes = uint64_t{16} << 30;

}  // namespace onnxfold::limits
