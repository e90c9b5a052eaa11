#pragma once

#include "core/tensor/datum.h"

namespace onnxfold {

/// `Datum::map` for keys in any order, which are strings or integers. Of equal keys the last counts.
Datum sortedMap(const Tensor& keys, const Tensor& values);
/// Throws Unsupported unless the maps have the same keys. Without maps it is an empty sequence.
Datum sequenceOfMaps(const std::vector<Datum>& maps);
/// The elements of tensors of one type, one after the other. Throws BadInput unless they make up the shape.
Tensor joinedValues(const std::vector<Tensor>& parts, Shape shape);

}  // namespace onnxfold
