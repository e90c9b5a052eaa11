#pragma once

#include "tool/driver/run/generate.h"
#include "tool/driver/verify/coverage.h"

/// Variations on shapes that a model has accepted. It may well refuse them.
namespace onnxfold {

/// Shapes in which dimensions of one name have unequal sizes. Exporters name them carelessly, and runtimes do not
/// check.
std::vector<InputShapes> withNamesApart(const Graph& graph, const KvCache& cache, const InputShapes& shapes);
/// Shapes at which the comparisons of sizes behind the goals come out the other way.
std::vector<InputShapes> acrossComparisons(const Graph& graph, const InputShapes& shapes,
                                           const std::vector<Coverage::Goal*>& goals);

}  // namespace onnxfold
