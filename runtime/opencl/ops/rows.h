#pragma once

#include "runtime/opencl/ops/epilogue.h"

namespace onnxfold::opencl {

/// A tensor's axes around some chosen ones, each part in the tensor's order in memory: {outer, chosen, inner}.
/// `inner` has the other axes that lie inside the first chosen one.
AxisGroups axesAround(const Layout& layout, const Ints& chosen);
/// How many work-items should share a row of `steps` loads, when there are `rows` of them.
int teamSize(int64_t rows, int64_t steps, const Binder& binder);

}  // namespace onnxfold::opencl
