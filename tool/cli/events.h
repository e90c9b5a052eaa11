#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "tool/driver/report/render.h"

namespace onnxfold::tool {

/// What a terminal would show, as one JSON object per line, for the Python module to show in its own way.
class Events {
 public:
  /// If ONNXFOLD_EVENTS_FD names the descriptor to write to.
  static std::optional<Events> requested();

  void progress(std::string_view stage, uint64_t done, uint64_t total) const;
  /// `label` is what starts the line on a terminal, such as "warning:".
  void message(std::string_view label, std::string_view text) const;
  void summary(const report::Document& document, const report::TerminalStyle& style) const;

 private:
  explicit Events(int descriptor) : descriptor_(descriptor) {}

  int descriptor_;
};

}  // namespace onnxfold::tool
