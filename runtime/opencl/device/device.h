#pragma once

#include <map>
#include <mutex>
#include <string>

#include "runtime/opencl/device/api.h"
#include "runtime/opencl/device/disk_cache.h"
#include "runtime/opencl/opencl_backend.h"

namespace onnxfold::opencl {

struct DeviceLimits {
  /// Work-items in a one-dimensional group: a power of two, and at most 256.
  int groupSize = 1;
  uint64_t localBytes = 0, bufferBytes = 0;
  /// Local memory is on the chip, and not a part of global memory.
  bool hasFastLocalMemory = false;
  bool sharesHostMemory = false;
  /// Kernels may use kernels/warp.cl.
  bool hasTensorCores = false;
};

/// A device, its context and its programs. Any thread may use it.
class Device {
 public:
  /// The process's one instance for an index as --device takes it, with the user's cache.
  static Device& shared(int index);
  Device(int index, const std::string& cacheRoot);

  cl_device_id id() const { return id_; }
  cl_context context() const { return context_.get(); }
  const OpenClDeviceInfo& info() const { return info_; }
  const DeviceLimits& limits() const { return limits_; }
  const DiskCache& cache() const { return cache_; }

  /// A new instance of the source's kernel `run`. The program comes from memory, the disk, or the compiler.
  Owned<cl_kernel> makeKernel(const std::string& source);
  /// The largest work-group that this built kernel can have.
  int groupLimitOf(cl_kernel kernel) const;
  /// How many programs came from the compiler.
  int compilations() const { return compilations_; }

 private:
  Owned<cl_program> loadProgram(const std::string& key) const;
  Owned<cl_program> compileProgram(const std::string& source) const;
  void storeProgram(const std::string& key, cl_program program) const;

  cl_device_id id_;
  OpenClDeviceInfo info_;
  DeviceLimits limits_;
  std::string buildOptions_;
  DiskCache cache_;
  Owned<cl_context> context_;
  std::mutex mutex_;
  std::map<std::string, Owned<cl_program>> programs_;
  int compilations_ = 0;
};

}  // namespace onnxfold::opencl
