#include <algorithm>
#include <numeric>
#include <optional>

#include "core/base/text.h"
#include "tool/driver/report/escape.h"
#include "tool/driver/report/numbers.h"
#include "tool/driver/report/render.h"
#include "version.h"

namespace onnxfold::report {
namespace {

/// GitHub takes 65,536 characters in a comment. The rest is for the closing lines.
constexpr size_t kMaxBytes = 65'000;
constexpr size_t kMaxRows = 50, kMaxTextBytes = 2000;

std::string_view markOf(Tone tone) {
  switch (tone) {
    case Tone::Good: return "\u2705 ";
    case Tone::Bad: return "\u274c ";
    case Tone::Warning: return "\u26a0\ufe0f ";
    default: return "";
  }
}

std::string clipped(const std::string& text) {
  if (text.size() <= kMaxTextBytes) return text;
  size_t end = kMaxTextBytes;
  while (end > 0 && (text[end] & 0xc0) == 0x80) --end;
  return text.substr(0, end) + "\u2026";
}

std::string plain(const std::string& text) { return escapeMarkdown(clipped(text)); }

std::string cell(const Text& text) {
  const std::string escaped = plain(text.text);
  return text.tone == Tone::Bad && !escaped.empty() ? cat("**", escaped, "**") : escaped;
}

int severity(const Text& text) { return text.tone == Tone::Bad ? 2 : text.tone == Tone::Warning ? 1 : 0; }

template <class Item>
int severity(const std::vector<Item>& items) {
  int worst = 0;
  for (const Item& item : items) worst = std::max(worst, severity(item));
  return worst;
}

int severity(const Section& section) { return std::max(severity(section.table.rows), severity(section.lines)); }

template <class Item>
std::vector<size_t> worstFirst(const std::vector<Item>& items) {
  std::vector<int> severities;
  severities.reserve(items.size());
  for (const Item& item : items) severities.push_back(severity(item));
  std::vector<size_t> order(items.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t index) { return severities[index]; });
  return order;
}

std::string leftOut(size_t count, const char* noun) {
  return count == 0 ? "" : cat("The HTML and JSON reports have ", counted(count, cat("more ", noun)), ".\n\n");
}

/// The worst `limit` items, in their own order.
template <class Item, class Render>
std::string worstOf(const std::vector<Item>& items, size_t limit, const Render& render) {
  std::vector<size_t> shown = worstFirst(items);
  shown.resize(std::min(limit, shown.size()));
  std::ranges::sort(shown);
  std::string out;
  for (const size_t index : shown) out += render(items[index]);
  return out;
}

std::string table(const Table& table, size_t limit) {
  std::string out, rule;
  for (size_t i = 0; i < table.alignment.size(); ++i) {
    out += cat("| ", table.header.empty() ? "" : plain(table.header[i]), ' ');
    rule += table.alignment[i] == 'r' ? "| ---: " : "| --- ";
  }
  const std::string rows = worstOf(table.rows, limit, [](const Row& row) {
    std::string line;
    for (const Text& text : row) line += cat("| ", cell(text), ' ');
    return line + "|\n";
  });
  return cat(out, "|\n", rule, "|\n", rows, '\n',
             leftOut(table.rows.size() - std::min(table.rows.size(), limit), "row"));
}

template <class Render>
std::string paragraphs(const std::vector<Text>& lines, size_t limit, const Render& render) {
  return worstOf(lines, limit, [&](const Text& line) { return render(line) + "\n\n"; }) +
         leftOut(lines.size() - std::min(lines.size(), limit), "line");
}

std::string section(const Section& section, size_t limit) {
  std::string body = section.table.rows.empty() ? "" : table(section.table, limit);
  body += paragraphs(section.lines, limit, cell);
  if (body.empty() || section.title.empty()) return body;
  if (!section.isDetail) return cat("### ", plain(section.title), "\n\n", body);
  return cat("<details><summary>", escapeMarkup(clipped(section.title)), "</summary>\n\n", body, "</details>\n\n");
}

/// With as many rows as there is room for; nothing if not even one fits.
template <class Render>
std::optional<std::string> fitted(size_t room, const Render& render) {
  for (size_t limit = kMaxRows; limit > 0; limit /= 2) {
    if (std::string text = render(limit); text.size() <= room) return text;
  }
  return std::nullopt;
}

}  // namespace

std::string renderMarkdown(const Document& document) {
  std::string out = cat("## ", plain(document.title), "\n\n");
  out += cat(markOf(document.verdict.tone), "**", plain(document.verdict.text), "**\n\n");
  const auto finding = [](const Text& text) { return cat(markOf(text.tone), plain(text.text)); };
  out += fitted(kMaxBytes - out.size(), [&](size_t limit) {
           return paragraphs(document.findings, limit, finding);
         }).value_or("");

  // Sections with failures get the room first.
  std::vector<std::string> texts(document.sections.size());
  size_t room = kMaxBytes - out.size(), dropped = 0;
  for (const size_t index : worstFirst(document.sections)) {
    const auto text = fitted(room, [&](size_t limit) { return section(document.sections[index], limit); });
    dropped += text ? 0 : 1;
    room -= (texts[index] = text.value_or("")).size();
  }
  return cat(out, join(texts, ""), leftOut(dropped, "section"), "<sub>onnxfold ", kVersion, "</sub>\n");
}

}  // namespace onnxfold::report
