#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace onnxfold {

struct Allowance {
  /// Of address space, beyond what the process has already.
  uint64_t bytes = 0;
  /// Of processor time.
  int64_t seconds = 0;
};

/// What `work` returns when it runs in a forked copy of this process: for code that bad input can crash, hang or make
/// take all memory. Those throw Unsupported with a message that starts with `what`. What `work` throws arrives as an
/// Error. It must need no other thread and no lock that one may hold. Where no process can start, it runs in this one.
std::string runInChildProcess(std::string_view what, const Allowance& allowance,
                              const std::function<std::string()>& work);

}  // namespace onnxfold
