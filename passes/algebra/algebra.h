#pragma once

#include "passes/engine/pass.h"

namespace onnxfold {

Pass simplifyArithmeticPass();
Pass mergeClampsPass();
Pass mergeCastsPass();
Pass dropBroadcastsPass();
Pass mergeReductionsPass();
Pass simplifyIndexingPass();
Pass removeSequencesPass();
Pass mergeSiblingsPass();
Pass mergeSiblingConvsPass();
/// It runs after the fusions, which look for masks and tables in their full shape.
Pass narrowBroadcastsPass();

}  // namespace onnxfold
