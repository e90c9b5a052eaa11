#include <algorithm>
#include <inja/inja.hpp>
#include <map>

#include "core/base/text.h"
#include "tool/driver/report/charts.h"
#include "tool/driver/report/escape.h"
#include "tool/driver/report/graph_view.h"
#include "tool/driver/report/render.h"
#include "tool/driver/report/rewrite_card.h"
#include "version.h"

/// The template escapes nothing, so all text is escaped on its way into the data.
namespace onnxfold::report {
namespace {

using Json = inja::json;

/// Beyond these, a browser gets slow.
constexpr size_t kMaxRows = 20'000, kMaxFiguresPerPass = 5'000;
constexpr size_t kRowsAtFirst = 16;
/// In columns of numbers; one of text counts as three. On a narrow page, a wider table gives each row several lines.
constexpr size_t kMaxNarrowWidth = 6;

/// The files of the folder `page`, by their names without the extension.
std::string pageParts(std::initializer_list<std::string_view> names) {
  static const std::map<std::string_view, std::string_view> kParts = {
#include "page_parts.inc"
  };
  std::string text;
  for (const std::string_view name : names) text += kParts.at(name);
  return text;
}

const char* className(Tone tone) {
  switch (tone) {
    case Tone::Good: return "good";
    case Tone::Bad: return "bad";
    case Tone::Warning: return "warning";
    case Tone::Faint: return "faint";
    case Tone::Plain: break;
  }
  return "";
}

Json textData(const Text& text, char alignment = 'l') {
  Json data;
  data["text"] = escapeMarkup(text.text);
  data["tone"] = className(text.tone);
  data["align"] = std::string(1, alignment);
  data["bar"] = text.bar > 0 ? std::max(1, static_cast<int>(text.bar * 100)) : 0;
  data["node"] = escapeMarkup(text.node);
  return data;
}

/// A row without a first cell continues the one above.
std::vector<bool> failedRows(const Section& section) {
  std::vector<bool> failed;
  for (const Row& row : section.table.rows) {
    const bool continues = !failed.empty() && failed.back() && row.front().text.empty();
    const auto fails = [](const Text& text) { return text.tone == Tone::Bad || text.tone == Tone::Warning; };
    // What even the terminal cuts short is a list, whatever its colours.
    failed.push_back(section.briefRows == 0 && (continues || std::ranges::any_of(row, fails)));
  }
  return failed;
}

/// A long table starts folded, but for its failed rows. Gives the number of rows left out.
size_t addTable(const Section& section, Json& data) {
  const Table& table = section.table;
  for (size_t i = 0; i < table.header.size(); ++i)
    data["header"].push_back(textData(table.header[i], table.alignment[i]));
  const std::vector<bool> failed = failedRows(section);
  const bool isLong = table.rows.size() > kRowsAtFirst + kRowsAtFirst / 2;
  for (size_t row = 0; row < table.rows.size(); ++row) {
    if (row >= kMaxRows && !failed[row]) continue;
    Json& entry = data["rows"].emplace_back();
    entry["isExtra"] = isLong && row >= kRowsAtFirst && !failed[row];
    Json& cells = entry["cells"] = Json::array();
    for (const Text& text : table.rows[row]) cells.push_back(textData(text, table.alignment[cells.size()]));
  }
  data["searchable"] = isLong;
  data["stacks"] = table.alignment.size() + 2 * std::ranges::count(table.alignment, 'l') > kMaxNarrowWidth;
  return table.rows.size() - data["rows"].size();
}

/// Grouped by pass, in order of first appearance. Gives the number of rewrites left out.
size_t addDrawings(const std::vector<RewriteRecord>& rewrites, Json& data) {
  std::map<std::string, size_t> places;
  size_t leftOut = 0;
  for (size_t i = 0; i < rewrites.size(); ++i) {
    Json& group = data["groups"][places.emplace(rewrites[i].pass, places.size()).first->second];
    group["count"] = group.is_null() ? 1 : group["count"].get<size_t>() + 1;
    group["pass"] = escapeMarkup(rewrites[i].pass);
    if (group["figures"].size() == kMaxFiguresPerPass) {
      ++leftOut;
      continue;
    }
    Json& figure = group["figures"].emplace_back();
    figure["index"] = i;
    figure["card"] = drawRewrite(rewrites[i]);
  }
  data["searchable"] = rewrites.size() > kRowsAtFirst;
  return leftOut;
}

/// Null if there is nothing to show.
Json sectionData(const Section& section) {
  const std::string chart =
      drawDistributions(section.distributions) + drawLayers(section.layers) + drawErrors(section.errors);
  if (section.table.rows.empty() && section.lines.empty() && chart.empty() && !section.graph) return nullptr;
  Json data;
  for (const char* list : {"header", "rows", "groups", "lines"}) data[list] = Json::array();
  data["title"] = escapeMarkup(section.title);
  data["chart"] = chart;
  data["graph"] = section.graph ? graphJson(*section.graph) : "";
  const size_t leftOut = section.drawings.empty() ? addTable(section, data) : addDrawings(section.drawings, data);
  if (leftOut > 0) data["lines"].push_back(textData({cat("The JSON report has ", leftOut, " more."), Tone::Faint}));
  for (const Text& line : section.lines) data["lines"].push_back(textData(line));
  return data;
}

}  // namespace

std::string renderHtml(const Document& document) {
  Json data;
  data["title"] = escapeMarkup(document.title);
  data["verdict"] = textData(document.verdict);
  data["findings"] = Json::array();
  for (const Text& finding : document.findings) data["findings"].push_back(textData(finding));
  data["version"] = kVersion;
  data["sections"] = Json::array();
  for (const Section& section : document.sections) {
    if (Json entry = sectionData(section); !entry.is_null()) data["sections"].push_back(std::move(entry));
  }
  const bool hasGraph =
      std::ranges::any_of(document.sections, [](const Section& each) { return each.graph != nullptr; });
  data["style"] = pageParts({"page_style", "graph_style"});
  data["script"] = pageParts({"tables"}) +
                   (hasGraph ? pageParts({"dagre", "graph_model", "block_layout", "graph_layout", "graph_colouring",
                                          "graph_painter", "graph_pane", "graph_details", "graph_view"})
                             : "");
  return inja::render(pageParts({"template"}), data);
}

}  // namespace onnxfold::report
