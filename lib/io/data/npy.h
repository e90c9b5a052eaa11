#pragma once

#include <string_view>

#include "core/tensor/tensor.h"

namespace onnxfold {

/// The contents of a .npy file, in either order of axes and of bytes. Pickled objects are refused.
/// Given their owner, the tensor points into the bytes where they need no rearranging.
Tensor decodeNpy(std::string_view bytes, std::shared_ptr<const ByteSource> owner = nullptr);

}  // namespace onnxfold
