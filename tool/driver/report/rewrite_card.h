#pragma once

#include <string>

#include "passes/engine/journal.h"

namespace onnxfold::report {

/// The contents of an HTML figure: the removed nodes, the added ones, and under them the details.
std::string drawRewrite(const RewriteRecord& rewrite);

}  // namespace onnxfold::report
