#pragma once

#include <string>

#include "tool/driver/report/document.h"

namespace onnxfold::report {

struct TerminalStyle {
  bool colour = false;
  /// Show every section and row, and cut no name short.
  bool everything = false;
  /// The last column of a table wraps to fit this many columns; 0 for never.
  size_t width = 0;
};

/// The verdict comes last, next to the prompt. In the other formats it comes first.
std::string renderTerminal(const Document& document, const TerminalStyle& style);
std::string renderMarkdown(const Document& document);
/// One file that loads nothing else.
std::string renderHtml(const Document& document);
std::string renderJUnit(const Document& document);
/// A GitHub workflow command for each message of a test case that failed. Its suite is taken for the file.
std::string renderAnnotations(const Document& document);

}  // namespace onnxfold::report
