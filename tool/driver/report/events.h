#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "tool/driver/report/render.h"

/// What a terminal would show, as one line of JSON each, for the Python module to show in its own way.
namespace onnxfold::report {

std::string progressEvent(std::string_view stage, uint64_t done, uint64_t total);
/// `label` is what starts the line on a terminal, such as "warning:".
std::string messageEvent(std::string_view label, std::string_view text);
std::string summaryEvent(const Document& document, const TerminalStyle& style);

}  // namespace onnxfold::report
