#include "tool/cli/progress_display.h"

#include <chrono>
#include <cstdio>

#include "core/base/text.h"

namespace onnxfold::tool {

using namespace std::chrono_literals;

ProgressDisplay::ProgressDisplay(bool isTerminal) : isTerminal_(isTerminal), thread_([this] { tick(); }) {}

ProgressDisplay::~ProgressDisplay() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  stop_.notify_one();
  thread_.join();
}

void ProgressDisplay::update(std::string_view stage, uint64_t done, uint64_t total) {
  const std::lock_guard lock(mutex_);
  stage_ = stage;
  done_ = done;
  total_ = total;
}

std::string ProgressDisplay::line(int seconds) const {
  const std::string share = total_ > 0 ? cat(' ', static_cast<int>(100.0 * done_ / total_), '%') : "";
  return cat(printable(stage_), share, " (", seconds, " s)");
}

void ProgressDisplay::tick() {
  constexpr const char* kEraseLine = "\r\x1b[K";
  constexpr int kSecondsBetweenLines = 10;
  const auto start = std::chrono::steady_clock::now();
  std::string lastStage;
  int lastSeconds = 0;
  std::unique_lock lock(mutex_);
  while (!stop_.wait_for(lock, isTerminal_ ? 250ms : 2000ms, [this] { return stopping_; })) {
    const auto seconds = static_cast<int>((std::chrono::steady_clock::now() - start) / 1s);
    if (stage_.empty()) continue;
    if (isTerminal_) {
      // Wrapping is off while it is written, since only one line can be erased.
      std::fputs(cat(kEraseLine, "\x1b[?7l", line(seconds), "\x1b[?7h").c_str(), stderr);
    } else if (stage_ != lastStage || seconds >= lastSeconds + kSecondsBetweenLines) {
      std::fputs(cat("onnxfold: ", line(seconds), '\n').c_str(), stderr);
      lastSeconds = seconds;
    }
    lastStage = stage_;
  }
  if (isTerminal_ && !lastStage.empty()) std::fputs(kEraseLine, stderr);
}

}  // namespace onnxfold::tool
