#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace onnxfold::opencl {

#define ONNXFOLD_OPENCL_FUNCTIONS(X) \
  X(BuildProgram)                    \
  X(CreateBuffer)                    \
  X(CreateCommandQueue)              \
  X(CreateContext)                   \
  X(CreateKernel)                    \
  X(CreateProgramWithBinary)         \
  X(CreateProgramWithSource)         \
  X(EnqueueFillBuffer)               \
  X(EnqueueMapBuffer)                \
  X(EnqueueNDRangeKernel)            \
  X(EnqueueReadBuffer)               \
  X(EnqueueUnmapMemObject)           \
  X(EnqueueWriteBuffer)              \
  X(Finish)                          \
  X(Flush)                           \
  X(GetDeviceIDs)                    \
  X(GetDeviceInfo)                   \
  X(GetEventProfilingInfo)           \
  X(GetKernelWorkGroupInfo)          \
  X(GetPlatformIDs)                  \
  X(GetPlatformInfo)                 \
  X(GetProgramBuildInfo)             \
  X(GetProgramInfo)                  \
  X(ReleaseCommandQueue)             \
  X(ReleaseContext)                  \
  X(ReleaseEvent)                    \
  X(ReleaseKernel)                   \
  X(ReleaseMemObject)                \
  X(ReleaseProgram)                  \
  X(SetKernelArg)

/// The system's OpenCL loader. It is opened at run time, so that the program starts without one.
struct Api {
#define ONNXFOLD_DECLARE(name) decltype(&cl##name) name = nullptr;
  ONNXFOLD_OPENCL_FUNCTIONS(ONNXFOLD_DECLARE)
#undef ONNXFOLD_DECLARE
  /// At least one.
  std::vector<cl_platform_id> platforms;
};

/// The one of these loaders that finds the most drivers. Throws Unsupported, saying what to install, if there is none.
Api loadApi(const std::vector<std::string>& paths);
/// The system's, loaded on first use.
const Api& cl();

/// Throws Unsupported unless `status` is CL_SUCCESS. `action` follows "OpenCL could not".
void check(cl_int status, std::string_view action);

struct Release {
  void operator()(cl_command_queue queue) const { cl().ReleaseCommandQueue(queue); }
  void operator()(cl_context context) const { cl().ReleaseContext(context); }
  void operator()(cl_event event) const { cl().ReleaseEvent(event); }
  void operator()(cl_kernel kernel) const { cl().ReleaseKernel(kernel); }
  void operator()(cl_mem buffer) const { cl().ReleaseMemObject(buffer); }
  void operator()(cl_program program) const { cl().ReleaseProgram(program); }
};

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Release>;

}  // namespace onnxfold::opencl
