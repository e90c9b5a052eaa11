#pragma once

#include <onnxruntime_c_api.h>

#include <memory>
#include <string>

namespace onnxfold::ort {

/// One of ONNX Runtime's objects, with the function that releases it.
template <class Object>
using Handle = std::unique_ptr<Object, void (*)(Object*)>;

/// The user's own ONNX Runtime. It may be as old as 1.10, so call nothing that the header marks as newer.
class Library {
 public:
  /// Opens the library at first use, for good. Throws Unsupported, saying where it looked, if there is none.
  static const Library& get();

  const OrtApi& api() const { return *api_; }
  /// Throws if a call gave a status, which is to say that it failed.
  void check(OrtStatus* status) const;
  /// Calls a function whose last argument takes its result.
  template <class Result, class Function, class... Arguments>
  Result ask(Function function, Arguments... arguments) const {
    Result result{};
    check(function(arguments..., &result));
    return result;
  }

  const std::string& version() const { return version_; }
  const OrtEnv* environment() const { return environment_; }
  OrtAllocator* allocator() const { return allocator_; }
  const OrtMemoryInfo* cpuMemory() const { return cpuMemory_; }

 private:
  Library();

  const OrtApi* api_ = nullptr;
  std::string version_;
  OrtEnv* environment_ = nullptr;
  OrtAllocator* allocator_ = nullptr;
  OrtMemoryInfo* cpuMemory_ = nullptr;
};

}  // namespace onnxfold::ort
