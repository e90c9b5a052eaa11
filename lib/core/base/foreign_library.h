#pragma once

#include <atomic>
#include <string>

namespace onnxfold {

/// Set before the first library is opened. Some drivers load their parts with RTLD_DEEPBIND, and those hand the blocks
/// of a replaced operator new to free(): from then on a replacement must take its blocks from malloc.
extern std::atomic<bool> hasForeignLibrary;

/// A handle for dlsym, or null with the reason in dlerror(). It is never closed: drivers start threads of their own.
void* openForeignLibrary(const std::string& path);

}  // namespace onnxfold
