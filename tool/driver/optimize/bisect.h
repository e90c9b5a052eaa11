#pragma once

#include <functional>
#include <optional>

#include "core/ir/model.h"
#include "passes/engine/options.h"
#include "tool/driver/optimize/optimize_result.h"

namespace onnxfold {

/// Finds the first of `rewriteCount` rewrites after which `faultOf` objects to the model, by replaying them from
/// `start`. `faultOf` gives an empty text for a sound model. Nothing if no rewrite is to blame.
/// Any number of rewrites below `sound` is known to be sound. That grows, so that the next search goes on from there.
std::optional<RejectedRewrite> findFaultyRewrite(const Model& start, RewriteOptions options, size_t& sound,
                                                 size_t rewriteCount, const std::function<std::string(Model)>& faultOf);

}  // namespace onnxfold
