#pragma once

#include "core/ir/model.h"
#include "tool/driver/outline/graph_outline.h"

namespace onnxfold {

/// Where shapes cannot be inferred, they stay unknown.
GraphOutline outlineOf(const Model& model);
/// Both outlines, with their nodes paired.
std::vector<GraphOutline> outlinesOf(const Model& earlier, const Model& later);

}  // namespace onnxfold
