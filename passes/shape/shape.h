#pragma once

#include "passes/engine/pass.h"

namespace onnxfold {

Pass foldShapesPass();
Pass shareSizesPass();
Pass removeNoOpsPass();
Pass mergeReshapesPass();
Pass mergeSlicesPass();
Pass formSplitsPass();
/// These two run last: a Shape of an inner tensor, or a Gather, can hide a pattern from a fusion.
Pass formGathersPass();
Pass rebuildSizesPass();

}  // namespace onnxfold
