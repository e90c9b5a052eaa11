#include <algorithm>

#include "core/base/text.h"
#include "tool/driver/report/escape.h"
#include "tool/driver/report/render.h"

namespace onnxfold::report {
namespace {

constexpr size_t kWidestCell = 56;
constexpr std::string_view kBold = "1";

bool startsLetter(char byte) { return (byte & 0xc0) != 0x80; }

/// The columns that valid UTF-8 takes. East Asian scripts and emoji take two, combining accents none.
size_t columns(std::string_view text) {
  size_t width = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    if (!startsLetter(text[at])) continue;
    const auto lead = static_cast<unsigned char>(text[at]);
    const auto next = static_cast<unsigned char>(at + 1 < text.size() ? text[at + 1] : 0);
    const bool wide = (lead >= 0xe3 && lead <= 0xed) || lead == 0xf0 || (lead == 0xef && next == 0xbc);
    const bool combining = lead == 0xcc || (lead == 0xcd && next < 0xb0);
    width += wide ? 2 : combining ? 0 : 1;
  }
  return width;
}

/// Keeps both ends, since the names of one model often differ only at the end.
std::string shortened(const std::string& text) {
  if (columns(text) <= kWidestCell) return text;
  size_t head = kWidestCell / 3, tail = text.size() - (kWidestCell - head - 3);
  while (!startsLetter(text[head])) --head;
  while (tail < text.size() && !startsLetter(text[tail])) ++tail;
  return cat(text.substr(0, head), "...", text.substr(tail));
}

std::string wrapped(const std::string& text, size_t indent, size_t width) {
  if (width < indent + 30 || indent + columns(text) <= width) return text;
  std::string result;
  size_t column = indent;
  // A line break would cut a command that is pasted, so a remedy's last words stay together.
  const size_t command = text.find(": onnxfold ");
  std::vector<std::string> words = split(command == std::string::npos ? text : text.substr(0, command + 1), ' ');
  if (command != std::string::npos) words.push_back(text.substr(command + 2));
  for (const std::string& word : words) {
    if (column > indent) {
      const bool fits = column + 1 + columns(word) <= width;
      result += fits ? " " : "\n" + std::string(indent, ' ');
      column = fits ? column + 1 : indent;
    }
    result += word;
    column += columns(word);
  }
  return result;
}

std::string_view colourOf(Tone tone) {
  switch (tone) {
    case Tone::Good: return "32";
    case Tone::Bad: return "31";
    case Tone::Warning: return "33";
    case Tone::Faint: return "2";
    case Tone::Plain: break;
  }
  return "";
}

class TerminalWriter {
 public:
  explicit TerminalWriter(const TerminalStyle& style) : style_(style) {}

  void section(const Section& section) {
    if (section.isDetail && !style_.everything) return;
    if (section.table.rows.empty() && section.lines.empty()) return;
    startParagraph();
    if (!section.title.empty()) out_ += paint(escapeTerminal(section.title), kBold) + "\n";
    const size_t indent = section.title.empty() ? 0 : 2, total = section.table.rows.size();
    const size_t shown = style_.everything || section.briefRows == 0 ? total : std::min(total, section.briefRows);
    if (shown > 0) table(section.table, shown, indent);
    if (shown < total) line({cat("and ", total - shown, " more (-v shows all)"), Tone::Faint}, indent);
    for (const Text& text : section.lines) line(text, indent);
  }

  void line(const Text& text, size_t indent) {
    out_.append(indent, ' ');
    out_ += paint(wrapped(escapeTerminal(text.text), indent, style_.width), colourOf(text.tone)) + "\n";
  }

  void startParagraph() { out_ += out_.empty() ? "" : "\n"; }
  std::string take() { return std::move(out_); }

 private:
  std::string paint(const std::string& text, std::string_view code) const {
    return style_.colour && !code.empty() && !text.empty() ? cat("\x1b[", code, 'm', text, "\x1b[0m") : text;
  }

  void table(const Table& table, size_t shown, size_t indent) {
    std::vector<Row> rows;
    if (!table.header.empty()) {
      rows.emplace_back();
      for (const std::string& title : table.header) rows.back().emplace_back(title, Tone::Faint);
    }
    rows.insert(rows.end(), table.rows.begin(), table.rows.begin() + static_cast<ptrdiff_t>(shown));
    // A longer cell juts out, so that one endless name does not widen every row.
    constexpr size_t kWidestColumn = 500;
    std::vector<size_t> widths(table.alignment.size());
    for (Row& row : rows) {
      for (size_t i = 0; i < row.size(); ++i) {
        row[i].text = escapeTerminal(row[i].text);
        if (!style_.everything && i + 1 < widths.size()) row[i].text = shortened(row[i].text);
        widths.at(i) = std::max(widths.at(i), std::min(columns(row[i].text), kWidestColumn));
      }
    }
    for (const Row& row : rows) tableRow(row, table.alignment, widths, indent);
  }

  void tableRow(const Row& row, const std::string& alignment, const std::vector<size_t>& widths, size_t indent) {
    std::string text(indent, ' ');
    for (size_t i = 0, column = indent; i < row.size(); column += widths[i++] + 2) {
      const std::string gap(widths[i] - std::min(widths[i], columns(row[i].text)), ' ');
      const bool wraps = i + 1 == widths.size() && alignment[i] == 'l';
      const std::string cell =
          paint(wraps ? wrapped(row[i].text, column, style_.width) : row[i].text, colourOf(row[i].tone));
      text += alignment[i] == 'r' ? cat(gap, cell, "  ") : cat(cell, gap, "  ");
    }
    text.erase(text.find_last_not_of(' ') + 1);
    out_ += text + "\n";
  }

  TerminalStyle style_;
  std::string out_;
};

}  // namespace

std::string renderTerminal(const Document& document, const TerminalStyle& style) {
  TerminalWriter writer(style);
  for (const Section& section : document.sections) writer.section(section);
  if (!document.verdict.text.empty()) {
    writer.startParagraph();
    writer.line(document.verdict, 0);
  }
  for (const Text& finding : document.findings) writer.line(finding, 0);
  return writer.take();
}

}  // namespace onnxfold::report
