#pragma once

#include <functional>
#include <memory>
#include <string>

#include "core/base/progress.h"
#include "tool/cli/flag.h"
#include "tool/driver/report/render.h"

namespace onnxfold::tool {

/// Standard output gets the result; standard error gets everything else, and what libraries print too.
class Console {
 public:
  Console();
  ~Console();

  /// --json, -q and -v.
  FlagGroup flags();
  void useJson() { json_ = true; }
  bool isJson() const { return json_; }
  report::TerminalStyle style() const;

  /// The document as tables, or with --json the other. Throws BadInput if the write fails.
  void show(const report::Document& document, const std::function<std::string()>& json);
  /// These two take text that is escaped already. With --json the first wraps it; the second writes to standard error.
  void print(std::string_view text);
  void printAside(std::string_view text);

  void warn(const std::vector<std::string>& messages);
  /// Shown even with -q: for something that was asked for and is not done.
  void warnLoudly(std::string_view message);
  void note(std::string_view message);
  /// Reports the error that ends the process, and gives `status`.
  int fail(const std::string& message, int status);

  /// What it shows goes away with the next output.
  Progress progress();

 private:
  struct State;
  std::unique_ptr<State> state_;
  bool json_ = false, printed_ = false;
};

}  // namespace onnxfold::tool
