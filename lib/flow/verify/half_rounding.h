#pragma once

#include <optional>

#include "core/ir/model.h"
#include "core/ops/schemas.h"

namespace onnxfold {

/// The tuned backends hold float16 tensors as float, which would hide an overflow that a conversion brings in.
/// Where `second` computes in float16 and `first` does not, this gives a copy of it that rounds after every node.
std::optional<Model> withRoundedHalves(const Model& first, const Model& second, const Schemas* schemas);

}  // namespace onnxfold
