#pragma once

#include <string_view>

#include "core/tensor/tensor.h"

namespace onnxfold {

/// The contents of a .npy file, in either order of axes and of bytes. Pickled objects are refused.
Tensor decodeNpy(std::string_view bytes);

}  // namespace onnxfold
