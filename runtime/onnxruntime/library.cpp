#include "runtime/onnxruntime/library.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <filesystem>

#include "runtime/onnxruntime/onnxruntime_runner.h"

namespace onnxfold {
namespace {

namespace fs = std::filesystem;

constexpr const char* kPathVariable = "ONNXFOLD_ONNXRUNTIME";

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

/// ONNX Runtime's own builds upload usage events from their start, which is before its API can tell them not to.
void* openWithoutTelemetry(const std::string& path) {
  constexpr const char* kSwitch = "ORT_DISABLE_TELEMETRY";
  if (variable(kSwitch) != "1") setenv(kSwitch, "1", 1);
  return dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
}

/// In order of name. A folder that cannot be read has none.
std::vector<fs::path> entriesStartingWith(const fs::path& folder, std::string_view start) {
  std::vector<fs::path> found;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    if (entry->path().filename().string().starts_with(start)) found.push_back(entry->path());
  }
  std::sort(found.begin(), found.end());
  return found;
}

std::optional<std::string> libraryIn(const fs::path& folder) {
  const std::vector<fs::path> found = entriesStartingWith(folder, "libonnxruntime.so");
  return found.empty() ? std::nullopt : std::optional(found.back().string());
}

std::optional<std::string> libraryUnder(const fs::path& prefix) {
  // Code is never loaded from the working folder, which may be a download.
  if (!prefix.is_absolute()) return std::nullopt;
  for (const char* lib : {"lib", "lib64"}) {
    for (const fs::path& python : entriesStartingWith(prefix / lib, "python3")) {
      for (const char* packages : {"site-packages", "dist-packages"}) {
        if (auto library = libraryIn(python / packages / "onnxruntime" / "capi")) return library;
      }
    }
    if (auto library = libraryIn(prefix / lib)) return library;
  }
  return std::nullopt;
}

/// Only Python knows where it is when a shim starts it, as those of pyenv, asdf and mise do. The package is not
/// imported, and not looked for in the working folder.
std::optional<std::string> libraryThatPythonFinds() {
  constexpr const char* kCommand =
      "python3 -B -c 'import sys; sys.path = [p for p in sys.path if p.startswith(\"/\")]; import importlib.util; "
      "print(importlib.util.find_spec(\"onnxruntime\").origin, end=\"\")' </dev/null 2>/dev/null";
  std::FILE* pipe = popen(kCommand, "re");  // NOLINT(bugprone-command-processor): the command is a constant
  if (pipe == nullptr) return std::nullopt;
  std::array<char, PATH_MAX> text{};
  const fs::path module(std::string_view(text.data(), std::fread(text.data(), 1, text.size(), pipe)));
  pclose(pipe);
  return module.is_absolute() ? libraryIn(module.parent_path() / "capi") : std::nullopt;
}

std::optional<std::string> libraryOfPythonOnPath() {
  for (const fs::path folder : split(variable("PATH"), ':')) {
    const fs::path python = folder / "python3";
    std::error_code ignored;
    if (!fs::exists(python, ignored)) continue;
    if (!python.is_absolute()) break;
    const auto beside = libraryUnder(python.parent_path().parent_path());
    return beside ? beside : libraryThatPythonFinds();
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> findOnnxRuntime() {
  if (const std::string given = variable(kPathVariable); !given.empty()) {
    std::error_code ignored;
    return fs::is_regular_file(given, ignored) ? fs::absolute(given).string() : libraryIn(given);
  }
  for (const char* environment : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    if (auto library = libraryUnder(variable(environment))) return library;
  }
  if (auto library = libraryOfPythonOnPath()) return library;
  for (const fs::path& prefix : {fs::path(variable("HOME")) / ".local", fs::path("/usr/local")}) {
    if (auto library = libraryUnder(prefix)) return library;
  }
  for (const char* name : {"libonnxruntime.so.1", "libonnxruntime.so"}) {
    if (openWithoutTelemetry(name) != nullptr) return name;
  }
  return std::nullopt;
}

void requireOnnxRuntime() { ort::Library::get(); }

namespace ort {

const Library& Library::get() {
  static const Library library;
  return library;
}

Library::Library() {
  constexpr uint32_t kApiVersion = 10;

  const std::optional<std::string> path = findOnnxRuntime();
  if (!path && !variable(kPathVariable).empty()) {
    unsupported("ONNX Runtime was not found at ", printable(variable(kPathVariable)), ", which ", kPathVariable,
                " names");
  }
  if (!path) {
    unsupported(
        "ONNX Runtime was not found in the active Python environment or on the library path; run "
        "'pip install onnxruntime', or set ",
        kPathVariable, " to its libonnxruntime.so");
  }
  void* library = openWithoutTelemetry(*path);
  if (library == nullptr) unsupported("ONNX Runtime cannot be loaded: ", printable(dlerror()));
  const auto getBase = reinterpret_cast<decltype(&OrtGetApiBase)>(dlsym(library, "OrtGetApiBase"));
  if (getBase == nullptr) unsupported(printable(*path), " is not ONNX Runtime's library");
  version_ = getBase()->GetVersionString();
  api_ = getBase()->GetApi(kApiVersion);
  if (api_ == nullptr) unsupported("ONNX Runtime ", version_, " is too old; 1.", kApiVersion, " or later is needed");

  check(api_->CreateEnv(ORT_LOGGING_LEVEL_FATAL, "onnxfold", &environment_));
  check(api_->DisableTelemetryEvents(environment_));
  check(api_->GetAllocatorWithDefaultOptions(&allocator_));
  check(api_->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &cpuMemory_));
}

void Library::check(OrtStatus* status) const {
  if (status == nullptr) return;
  const Handle<OrtStatus> owner(status, api_->ReleaseStatus);
  const bool isBadInput = api_->GetErrorCode(status) == ORT_INVALID_ARGUMENT;
  std::string message = api_->GetErrorMessage(status);
  std::replace(message.begin(), message.end(), '\n', ' ');
  throw Error(isBadInput ? Error::Kind::BadInput : Error::Kind::Unsupported,
              cat("ONNX Runtime ", version_, ": ", printable(message)));
}

}  // namespace ort
}  // namespace onnxfold
