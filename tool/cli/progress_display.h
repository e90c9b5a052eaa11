#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <string>
#include <thread>

namespace onnxfold::tool {

/// Shows on standard error what takes long: one line that changes on a terminal, plain lines elsewhere.
/// It has its own clock, so a stage that reports only its start is shown too.
class ProgressDisplay {
 public:
  explicit ProgressDisplay(bool isTerminal);
  /// Erases the line.
  ~ProgressDisplay();

  void update(std::string_view stage, uint64_t done, uint64_t total);

 private:
  void tick();
  std::string line(int seconds) const;

  bool isTerminal_;
  std::mutex mutex_;
  std::condition_variable stop_;
  bool stopping_ = false;
  std::string stage_;
  uint64_t done_ = 0, total_ = 0;
  std::thread thread_;
};

}  // namespace onnxfold::tool
