#include "core/base/foreign_library.h"

#include <dlfcn.h>

namespace onnxfold {

constinit std::atomic<bool> hasForeignLibrary = false;

void* openForeignLibrary(const std::string& path) {
  hasForeignLibrary = true;
  return dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
}

}  // namespace onnxfold
