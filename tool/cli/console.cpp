#include "tool/cli/console.h"

#include <fcntl.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <optional>

#include "core/base/error.h"
#include "tool/cli/descriptors.h"
#include "tool/cli/progress_display.h"
#include "tool/driver/report/escape.h"
#include "tool/driver/report/events.h"
#include "tool/driver/report/json.h"

namespace onnxfold::tool {
namespace {

using Level = spdlog::level::level_enum;

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

bool isCapableTerminal(int descriptor) { return isatty(descriptor) != 0 && environment("TERM") != "dumb"; }

/// Moves standard output to a descriptor that no library knows. ONNX's checker and OpenCL drivers print warnings.
int takeStandardOutput() {
  static const int descriptor = [] {
    const int own = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    return own;
  }();
  return descriptor;
}

bool wantsColour(int descriptor) { return isCapableTerminal(descriptor) && environment("NO_COLOR").empty(); }

}  // namespace

struct Console::State {
  void log(Level level, std::string_view prefix, std::string_view colour, std::string_view message) {
    if (!logger.should_log(level)) return;
    if (events) return send(report::messageEvent(prefix, message));
    display.reset();
    const std::string label =
        wantsColour(STDERR_FILENO) ? cat("\x1b[", colour, 'm', prefix, "\x1b[0m") : std::string(prefix);
    logger.log(level, spdlog::string_view_t(cat(label, ' ', report::escapeTerminal(message))));
  }

  void print(std::string_view text) {
    display.reset();
    // A reader such as `head` may stop when it has seen enough.
    if (!writeAll(output, text) && errno != EPIPE) badInput("cannot write to standard output: ", std::strerror(errno));
  }

  /// A reader that has gone away does not stop the work.
  void send(std::string_view event) const { writeAll(events.value_or(-1), event); }

  int output = takeStandardOutput();
  spdlog::logger logger{"onnxfold", std::make_shared<spdlog::sinks::stderr_sink_mt>()};
  std::optional<ProgressDisplay> display;
  /// The pipe to the Python module, which takes the place of standard error.
  std::optional<int> events = descriptorIn(cat("fd:", environment("ONNXFOLD_EVENTS_FD")));
  /// A writer reports progress from several threads.
  std::mutex progressMutex;
  std::string stage;
};

Console::Console() : state_(std::make_unique<State>()) { state_->logger.set_pattern("%v"); }

Console::~Console() = default;

FlagGroup Console::flags() {
  const auto setLevel = [this](Level level) {
    return [this, level](const std::string&) { state_->logger.set_level(level); };
  };
  return {"Output",
          {switchFlag("--json", "print one JSON document, and nothing else on standard output", json_),
           {"-q,--quiet", "", "only errors on standard error", setLevel(Level::err)},
           {"-v,--verbose", "", "each stage on standard error, and tables in full", setLevel(Level::debug)}}};
}

report::TerminalStyle Console::style() const {
  winsize window{};
  const bool hasWidth = ioctl(state_->output, TIOCGWINSZ, &window) == 0;
  return {wantsColour(state_->output), state_->logger.should_log(Level::debug), hasWidth ? window.ws_col : size_t{0}};
}

void Console::show(const report::Document& document, const std::function<std::string()>& json) {
  const std::string text = json_ ? json() : report::renderTerminal(document, style());
  printed_ = true;
  state_->print(text);
  if (state_->events) state_->send(report::summaryEvent(document, style()));
  // A script that reads the JSON should not hide from its user what went wrong.
  if (json_ && document.verdict.tone == report::Tone::Bad)
    state_->log(Level::err, "failed:", "1;31", document.verdict.text);
}

void Console::print(std::string_view text) {
  printed_ = true;
  state_->print(json_ ? report::textJson(std::string(text)) : text);
}

void Console::printAside(std::string_view text) {
  state_->display.reset();
  std::fwrite(text.data(), 1, text.size(), stderr);
}

void Console::warn(const std::vector<std::string>& messages) {
  for (const std::string& message : messages) state_->log(Level::warn, "warning:", "1;33", message);
}

void Console::warnLoudly(std::string_view message) { state_->log(Level::err, "warning:", "1;33", message); }

void Console::note(std::string_view message) { state_->log(Level::info, "note:", "1;36", message); }

int Console::fail(const std::string& message, int status) {
  state_->log(Level::err, "error:", "1;31", message);
  if (json_ && !printed_) writeAll(state_->output, report::errorJson(message, status));
  return status;
}

Progress Console::progress() {
  if (!state_->logger.should_log(Level::info)) return {};
  return [&state = *state_](std::string_view stage, uint64_t done, uint64_t total) {
    const std::lock_guard lock(state.progressMutex);
    if (stage != state.stage) state.log(Level::debug, "onnxfold:", "2", state.stage = stage);
    if (state.events) return state.send(report::progressEvent(stage, done, total));
    if (!state.display) state.display.emplace(isCapableTerminal(STDERR_FILENO));
    state.display->update(stage, done, total);
  };
}

}  // namespace onnxfold::tool
