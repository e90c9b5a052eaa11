// Stands in for ONNX Runtime, and says what that library would find when it starts.
#include <cstdio>
#include <cstdlib>

namespace {

[[gnu::constructor]] void start() {
  const char* setting = std::getenv("ORT_DISABLE_TELEMETRY");
  std::printf("telemetry switch: %s\n", setting != nullptr ? setting : "unset");
  std::fflush(stdout);
}

}  // namespace
