#pragma once

#include "core/ir/model.h"

namespace onnxfold {

bool drawsRandomNumbers(const Model& model);

/// Copies in which the random nodes that stand for each other have one `seed`, and so draw the same numbers. They are
/// paired by the names of their results, and the rest by their order. The project's own runtime seeds by those names
/// anyway, so unless `always` this gives nothing where all names agree.
std::optional<std::pair<Model, Model>> withPairedSeeds(const Model& first, const Model& second, uint64_t seed,
                                                       bool always);

}  // namespace onnxfold
