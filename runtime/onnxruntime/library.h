#pragma once

#include <cstddef>
#include <memory>
#include <string>

/// The few entries of ONNX Runtime's C API that are needed here, so that building needs none of its files.
namespace onnxfold::ort {

/// An entry's place in the OrtApi table, which only ever grows at its end.
enum class Entry : size_t {
  GetErrorCode = 1,
  GetErrorMessage = 2,
  CreateEnv = 3,
  DisableTelemetryEvents = 6,
  CreateSession = 7,
  Run = 9,
  CreateSessionOptions = 10,
  SetSessionGraphOptimizationLevel = 23,
  SetIntraOpNumThreads = 24,
  CreateTensorAsOrtValue = 48,
  CreateTensorWithDataAsOrtValue = 49,
  GetTensorMutableData = 51,
  FillStringTensor = 52,
  GetTensorElementType = 60,
  GetDimensionsCount = 61,
  GetDimensions = 62,
  GetTensorTypeAndShape = 65,
  GetValueType = 67,
  CreateCpuMemoryInfo = 69,
  GetAllocatorWithDefaultOptions = 78,
  GetValue = 80,
  GetValueCount = 81,
  CreateValue = 82,
  ReleaseStatus = 93,
  ReleaseSession = 95,
  ReleaseValue = 96,
  ReleaseTensorTypeAndShapeInfo = 99,
  ReleaseSessionOptions = 100,
  GetStringTensorElementLength = 127,
  GetStringTensorElement = 128,
  AddSessionConfigEntry = 130,
  HasValue = 192,
};

/// One of ONNX Runtime's objects, with the entry that releases it.
using Handle = std::unique_ptr<void, void (*)(void*)>;

class Library {
 public:
  /// Opens the library at first use, for good. Throws Unsupported, saying where it looked, if there is none.
  static const Library& get();

  /// The arguments must have exactly the types of the C function. Throws if it fails.
  template <class... Arguments>
  void call(Entry entry, Arguments... arguments) const {
    check(function<void*, Arguments...>(entry)(arguments...));
  }

  /// For an entry whose last argument takes its result.
  template <class Result, class... Arguments>
  Result ask(Entry entry, Arguments... arguments) const {
    Result result{};
    call(entry, arguments..., &result);
    return result;
  }

  Handle own(void* object, Entry release) const { return {object, function<void, void*>(release)}; }

  const std::string& version() const { return version_; }
  void* environment() const { return environment_; }
  void* allocator() const { return allocator_; }
  void* cpuMemory() const { return cpuMemory_; }

 private:
  using Function = void (*)();
  Library();

  template <class Result, class... Arguments>
  auto function(Entry entry) const -> Result (*)(Arguments...) {
    return reinterpret_cast<Result (*)(Arguments...)>(table_[static_cast<size_t>(entry)]);
  }
  void check(void* status) const;

  const Function* table_ = nullptr;
  std::string version_;
  void *environment_ = nullptr, *allocator_ = nullptr, *cpuMemory_ = nullptr;
};

}  // namespace onnxfold::ort
