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

}  // namespace onnxfold
