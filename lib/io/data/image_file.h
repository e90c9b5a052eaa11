#pragma once

#include <filesystem>

#include "core/tensor/tensor.h"

namespace onnxfold {

/// By its extension, in either case.
bool isImageFile(const std::filesystem::path& path);
/// A JPEG or PNG file as uint8 [height, width, channels], in RGB or grey. Transparent pixels become white.
/// The tensor is lazy: only the header is read now. Errors name the file.
Tensor readImage(const std::filesystem::path& path, bool isGrey);

}  // namespace onnxfold
