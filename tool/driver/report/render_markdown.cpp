#include <algorithm>

#include "core/base/text.h"
#include "tool/driver/report/escape.h"
#include "tool/driver/report/numbers.h"
#include "tool/driver/report/render.h"
#include "version.h"

namespace onnxfold::report {
namespace {

/// GitHub takes 65,536 characters in a comment.
constexpr size_t kMaxRows = 50;

std::string_view markOf(Tone tone) {
  switch (tone) {
    case Tone::Good: return "\u2705 ";
    case Tone::Bad: return "\u274c ";
    case Tone::Warning: return "\u26a0\ufe0f ";
    default: return "";
  }
}

std::string cell(const Text& text) {
  const std::string escaped = escapeMarkdown(text.text);
  return text.tone == Tone::Bad && !escaped.empty() ? cat("**", escaped, "**") : escaped;
}

std::string table(const Table& table) {
  std::string out, rule;
  for (size_t i = 0; i < table.alignment.size(); ++i) {
    out += cat("| ", table.header.empty() ? "" : escapeMarkdown(table.header[i]), ' ');
    rule += table.alignment[i] == 'r' ? "| ---: " : "| --- ";
  }
  out += cat("|\n", rule, "|\n");
  const size_t shown = std::min(table.rows.size(), kMaxRows);
  for (size_t row = 0; row < shown; ++row) {
    for (const Text& text : table.rows[row]) out += cat("| ", cell(text), ' ');
    out += "|\n";
  }
  if (shown < table.rows.size()) {
    out += cat("\nThe HTML and JSON reports have ", counted(table.rows.size() - shown, "more row"), ".\n");
  }
  return out + "\n";
}

std::string section(const Section& section) {
  std::string body = section.table.rows.empty() ? "" : table(section.table);
  for (const Text& line : section.lines) body += cell(line) + "\n\n";
  if (body.empty() || section.title.empty()) return body;
  if (!section.isDetail) return cat("### ", escapeMarkdown(section.title), "\n\n", body);
  return cat("<details><summary>", escapeMarkup(section.title), "</summary>\n\n", body, "</details>\n\n");
}

}  // namespace

std::string renderMarkdown(const Document& document) {
  std::string out = cat("## ", escapeMarkdown(document.title), "\n\n");
  out += cat(markOf(document.verdict.tone), "**", escapeMarkdown(document.verdict.text), "**\n\n");
  for (const Text& finding : document.findings) out += cat(markOf(finding.tone), escapeMarkdown(finding.text), "\n\n");
  for (const Section& each : document.sections) out += section(each);
  return out + cat("<sub>onnxfold ", kVersion, "</sub>\n");
}

}  // namespace onnxfold::report
