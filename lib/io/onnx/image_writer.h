#pragma once

#include "core/base/file.h"
#include "core/base/progress.h"
#include "io/onnx/skeleton.h"

namespace onnxfold {

/// Computing lazy tensors, writing and flushing overlap. `progress` is called on the caller's thread.
void writeImage(const FileImage& image, AtomicFile& file, const Progress& progress);
/// The same bytes in memory.
std::string imageBytes(const FileImage& image);

}  // namespace onnxfold
