#include "runtime/opencl/device/api.h"

#include <dlfcn.h>

#include <cstdlib>
#include <optional>
#include <string>

#include "core/base/error.h"

namespace onnxfold::opencl {
namespace {

/// Loaders differ in the drivers that they find: conda's reads only its own folder, and Debian's ignores
/// $OCL_ICD_FILENAMES, by which containers name NVIDIA's.
std::vector<std::string> loaderPaths() {
  const char* chosen = std::getenv("ONNXFOLD_OPENCL_LIBRARY");
  if (chosen != nullptr && *chosen != 0) return {chosen};
  return {"/usr/lib/x86_64-linux-gnu/libOpenCL.so.1",
          "/usr/lib/aarch64-linux-gnu/libOpenCL.so.1",
          "/usr/lib64/libOpenCL.so.1",
          "/usr/lib/libOpenCL.so.1",
          "libOpenCL.so.1",
          "libOpenCL.so",
          "/usr/local/cuda/lib64/libOpenCL.so.1",
          "/opt/rocm/lib/libOpenCL.so.1"};
}

/// It is never closed, since drivers start threads of their own.
std::optional<Api> openLoader(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return std::nullopt;
  Api api;
#define ONNXFOLD_LOAD(name)                                                    \
  api.name = reinterpret_cast<decltype(api.name)>(dlsym(library, "cl" #name)); \
  if (api.name == nullptr) return std::nullopt;
  ONNXFOLD_OPENCL_FUNCTIONS(ONNXFOLD_LOAD)
#undef ONNXFOLD_LOAD
  cl_uint count = 0;
  if (api.GetPlatformIDs(0, nullptr, &count) == CL_SUCCESS && count > 0) {
    api.platforms.resize(count);
    check(api.GetPlatformIDs(count, api.platforms.data(), nullptr), "list its platforms");
  }
  return api;
}

std::string_view explain(cl_int status) {
  switch (status) {
    case CL_DEVICE_NOT_FOUND: return "there is no such device";
    case CL_DEVICE_NOT_AVAILABLE: return "the device is not available";
    case CL_COMPILER_NOT_AVAILABLE: return "the driver has no compiler";
    case CL_MEM_OBJECT_ALLOCATION_FAILURE: return "the device has no room";
    case CL_OUT_OF_RESOURCES: return "the device is out of memory or other resources, or a kernel failed";
    case CL_OUT_OF_HOST_MEMORY: return "the host has no room";
    case CL_PROFILING_INFO_NOT_AVAILABLE: return "the device gives no timings";
    case CL_BUILD_PROGRAM_FAILURE: return "the driver's compiler failed";
    case CL_MAP_FAILURE: return "memory could not be mapped";
    case CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST:
    case CL_INVALID_COMMAND_QUEUE: return "an earlier command failed, or the device was reset";
    case CL_INVALID_BUFFER_SIZE: return "the buffer is larger than the device allows";
    case CL_INVALID_WORK_GROUP_SIZE:
    case CL_INVALID_WORK_ITEM_SIZE: return "the work-group is larger than the device allows";
    case CL_INVALID_GLOBAL_WORK_SIZE: return "there are more work-items than the device allows";
    default: return "the driver refused the call";
  }
}

}  // namespace

Api loadApi(const std::vector<std::string>& paths) {
  std::optional<Api> best;
  for (const std::string& path : paths) {
    std::optional<Api> api = openLoader(path);
    if (api && (!best || api->platforms.size() > best->platforms.size())) best = std::move(api);
  }
  if (best && !best->platforms.empty()) return *std::move(best);
  if (best) {
    unsupported("OpenCL has no driver here: install your GPU's, or pocl-opencl-icd to run OpenCL on the CPU");
  }
  unsupported("OpenCL is not installed: ", paths.size() == 1 ? quote(paths[0]) : "libOpenCL.so.1",
              " is missing or older than OpenCL 1.2; install ocl-icd-libopencl1 and your GPU's driver");
}

const Api& cl() {
  // Never destroyed, so that it outlives every handle.
  static const Api* const api = new Api(loadApi(loaderPaths()));
  return *api;
}

void check(cl_int status, std::string_view action) {
  if (status == CL_SUCCESS) return;
  const std::string cause = cat("OpenCL could not ", action, ": ", explain(status), " (error ", status, ")");
  if (status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_HOST_MEMORY) outOfMemory(cause);
  unsupported(cause);
}

}  // namespace onnxfold::opencl
