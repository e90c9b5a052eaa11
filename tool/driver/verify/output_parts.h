#pragma once

#include <map>
#include <set>

#include "core/ir/graph.h"

namespace onnxfold {

/// By axis, the indices at which the Concats behind a value have joined its parts.
std::map<int64_t, std::set<int64_t>> findSeams(const Value& value);

/// Whether the order of its rows is the work of a NonMaxSuppression or a TopK.
bool followsSelection(const Value& value);
/// Whether it is the result of an ArgMax or ArgMin, in whichever type.
bool holdsClasses(const Value& value);

}  // namespace onnxfold
