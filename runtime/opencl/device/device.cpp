#include "runtime/opencl/device/device.h"

#include <algorithm>
#include <array>
#include <bit>

#include "core/base/error.h"

namespace onnxfold::opencl {
namespace {

constexpr size_t kLargestGroup = 256;
constexpr size_t kLongestLog = 600;

/// `query(size, data, &needed)` is one of OpenCL's clGet…Info calls.
template <class Query>
std::string queryText(const Query& query) {
  size_t size = 0;
  check(query(0, nullptr, &size), "answer a query");
  std::string text(size, '\0');
  check(query(size, text.data(), nullptr), "answer a query");
  text.resize(text.find_last_not_of(std::string_view(" \n\0", 3)) + 1);
  return text;
}

std::string textOf(cl_device_id device, cl_device_info what) {
  return queryText([&](size_t size, void* data, size_t* needed) {  //
    return cl().GetDeviceInfo(device, what, size, data, needed);
  });
}

template <class T>
T propertyOf(cl_device_id device, cl_device_info what) {
  std::array<T, 8> values{};
  check(cl().GetDeviceInfo(device, what, sizeof(values), static_cast<void*>(values.data()), nullptr),
        "describe a device");
  return values[0];
}

bool isGpu(cl_device_id device) {
  return (propertyOf<cl_device_type>(device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) != 0;
}

std::vector<cl_device_id> allDevices() {
  std::vector<cl_device_id> devices;
  for (cl_platform_id platform : cl().platforms) {
    // A driver without its hardware must not hide the others.
    cl_uint count = 0;
    if (cl().GetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count) != CL_SUCCESS || count == 0) continue;
    devices.resize(devices.size() + count);
    check(cl().GetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count, &devices[devices.size() - count], nullptr),
          "list its devices");
  }
  if (devices.empty()) unsupported("OpenCL is installed, but its drivers find no device");
  return devices;
}

cl_device_id pickDevice(int index) {
  const std::vector<cl_device_id> devices = allDevices();
  if (index < 0) {
    const auto gpu = std::find_if(devices.begin(), devices.end(), isGpu);
    return gpu != devices.end() ? *gpu : devices[0];
  }
  if (index >= devices.size()) {
    unsupported("there is no OpenCL device ", index, "; the last one is ", devices.size() - 1,
                ", and 'onnxfold devices' lists them");
  }
  return devices[index];
}

OpenClDeviceInfo describeDevice(cl_device_id device) {
  auto* const platform = propertyOf<cl_platform_id>(device, CL_DEVICE_PLATFORM);
  const auto platformName = [&](size_t size, void* data, size_t* needed) {
    return cl().GetPlatformInfo(platform, CL_PLATFORM_NAME, size, data, needed);
  };
  return {.name = textOf(device, CL_DEVICE_NAME),
          .platform = queryText(platformName),
          .version = textOf(device, CL_DEVICE_VERSION),
          .driver = textOf(device, CL_DRIVER_VERSION),
          .isGpu = isGpu(device),
          .isDefault = device == pickDevice(-1),
          .computeUnits = static_cast<int>(propertyOf<cl_uint>(device, CL_DEVICE_MAX_COMPUTE_UNITS)),
          .memoryBytes = propertyOf<cl_ulong>(device, CL_DEVICE_GLOBAL_MEM_SIZE)};
}

/// NVIDIA's own compiler takes inline PTX.
bool hasTensorCores(cl_device_id device, const OpenClDeviceInfo& info) {
  // From cl_nv_device_attribute_query.
  constexpr cl_device_info kComputeCapabilityMajor = 0x4000;
  return info.platform == "NVIDIA CUDA" && propertyOf<cl_uint>(device, kComputeCapabilityMajor) >= 8;
}

DeviceLimits limitsOf(cl_device_id device, const OpenClDeviceInfo& info) {
  const size_t group = std::min({kLargestGroup, propertyOf<size_t>(device, CL_DEVICE_MAX_WORK_GROUP_SIZE),
                                 propertyOf<size_t>(device, CL_DEVICE_MAX_WORK_ITEM_SIZES)});
  return {.groupSize = static_cast<int>(std::bit_floor(group)),
          .localBytes = propertyOf<cl_ulong>(device, CL_DEVICE_LOCAL_MEM_SIZE),
          .bufferBytes = propertyOf<cl_ulong>(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE),
          .hasFastLocalMemory = propertyOf<cl_device_local_mem_type>(device, CL_DEVICE_LOCAL_MEM_TYPE) == CL_LOCAL,
          .sharesHostMemory = propertyOf<cl_bool>(device, CL_DEVICE_HOST_UNIFIED_MEMORY) != 0,
          .hasTensorCores = hasTensorCores(device, info)};
}

/// Quantization and Floor turn an error in a quotient's last bit into a whole step, so division is exact if it can be.
std::string buildOptionsFor(cl_device_id device, const DeviceLimits& limits) {
  const auto floats = propertyOf<cl_device_fp_config>(device, CL_DEVICE_SINGLE_FP_CONFIG);
  const bool dividesExactly = (floats & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0;
  return cat("-cl-std=CL1.2 -w", dividesExactly ? " -cl-fp32-correctly-rounded-divide-sqrt" : "",
             limits.hasTensorCores ? " -DTENSOR_CORES" : "");
}

}  // namespace

Device& Device::shared(int index) {
  static std::mutex mutex;
  // Never destroyed: at exit the driver may be gone already.
  static auto* const devices = new std::map<cl_device_id, std::unique_ptr<Device>>;
  const std::lock_guard lock(mutex);
  std::unique_ptr<Device>& device = (*devices)[pickDevice(index)];
  if (!device) device = std::make_unique<Device>(index, DiskCache::defaultRoot());
  return *device;
}

Device::Device(int index, const std::string& cacheRoot)
    : id_(pickDevice(index)),
      info_(describeDevice(id_)),
      limits_(limitsOf(id_, info_)),
      buildOptions_(buildOptionsFor(id_, limits_)),
      cache_(cacheRoot, join({info_.platform, info_.name, info_.version, info_.driver}, "\n")) {
  if (info_.version.starts_with("OpenCL 1.0") || info_.version.starts_with("OpenCL 1.1")) {
    unsupported(quote(info_.name), " has ", printable(info_.version), ", but onnxfold needs OpenCL 1.2");
  }
  cl_int status = CL_SUCCESS;
  context_.reset(cl().CreateContext(nullptr, 1, &id_, nullptr, nullptr, &status));
  check(status, cat("open ", quote(info_.name)));
}

Owned<cl_kernel> Device::makeKernel(const std::string& source) {
  const std::lock_guard lock(mutex_);
  Owned<cl_program>& program = programs_[source];
  if (!program) {
    const std::string key = buildOptions_ + source;
    program = loadProgram(key);
    if (!program) {
      program = compileProgram(source);
      ++compilations_;
      storeProgram(key, program.get());
    }
  }
  cl_int status = CL_SUCCESS;
  Owned<cl_kernel> kernel(cl().CreateKernel(program.get(), "run", &status));
  check(status, "create a kernel");
  return kernel;
}

int Device::groupLimitOf(cl_kernel kernel) const {
  size_t limit = 0;
  check(cl().GetKernelWorkGroupInfo(kernel, id_, CL_KERNEL_WORK_GROUP_SIZE, sizeof(limit), &limit, nullptr),
        "describe a kernel");
  return static_cast<int>(std::min(limit, kLargestGroup));
}

Owned<cl_program> Device::loadProgram(const std::string& key) const {
  const std::optional<std::string> binary = cache_.load("program", key);
  if (!binary) return nullptr;
  const auto* bytes = reinterpret_cast<const unsigned char*>(binary->data());
  const size_t size = binary->size();
  cl_int status = CL_SUCCESS;
  Owned<cl_program> program(cl().CreateProgramWithBinary(context(), 1, &id_, &size, &bytes, nullptr, &status));
  if (status == CL_SUCCESS) status = cl().BuildProgram(program.get(), 1, &id_, buildOptions_.c_str(), nullptr, nullptr);
  return status == CL_SUCCESS ? std::move(program) : nullptr;
}

Owned<cl_program> Device::compileProgram(const std::string& source) const {
  const char* text = source.c_str();
  cl_int status = CL_SUCCESS;
  Owned<cl_program> program(cl().CreateProgramWithSource(context(), 1, &text, nullptr, &status));
  check(status, "create a program");
  status = cl().BuildProgram(program.get(), 1, &id_, buildOptions_.c_str(), nullptr, nullptr);
  if (status == CL_BUILD_PROGRAM_FAILURE) {
    const std::string log = queryText([&](size_t size, void* data, size_t* needed) {
      return cl().GetProgramBuildInfo(program.get(), id_, CL_PROGRAM_BUILD_LOG, size, data, needed);
    });
    unsupported("OpenCL could not compile a kernel for ", quote(info_.name), ": ",
                printable(log.substr(0, kLongestLog)));
  }
  check(status, "compile a kernel");
  return program;
}

void Device::storeProgram(const std::string& key, cl_program program) const {
  size_t size = 0;
  if (cl().GetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof(size), &size, nullptr) != CL_SUCCESS) return;
  std::string binary(size, '\0');
  std::array<char*, 1> targets{binary.data()};
  const cl_int status =
      cl().GetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof(targets), static_cast<void*>(targets.data()), nullptr);
  if (status == CL_SUCCESS && size > 0) cache_.store("program", key, binary);
}

}  // namespace onnxfold::opencl

namespace onnxfold {

std::vector<OpenClDeviceInfo> openClDevices() {
  std::vector<OpenClDeviceInfo> infos;
  for (cl_device_id device : opencl::allDevices()) infos.push_back(opencl::describeDevice(device));
  return infos;
}

}  // namespace onnxfold
