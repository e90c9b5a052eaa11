#include <algorithm>
#include <inja/inja.hpp>
#include <map>

#include "core/base/text.h"
#include "page_text.h"
#include "tool/driver/report/escape.h"
#include "tool/driver/report/numbers.h"
#include "tool/driver/report/pictures.h"
#include "tool/driver/report/render.h"
#include "version.h"

/// The template escapes nothing, so all text is escaped on its way into the data.
namespace onnxfold::report {
namespace {

using Json = inja::json;

/// Beyond these, a browser gets slow.
constexpr size_t kMaxRows = 20'000, kMaxFiguresPerPass = 5'000;
constexpr size_t kRowsWithoutFilter = 25;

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
  return data;
}

/// Gives the number of rows left out.
size_t addTable(const Table& table, Json& data) {
  for (size_t i = 0; i < table.header.size(); ++i)
    data["header"].push_back(textData(table.header[i], table.alignment[i]));
  const size_t shown = std::min(table.rows.size(), kMaxRows);
  for (size_t row = 0; row < shown; ++row) {
    Json& cells = data["rows"].emplace_back(Json::array());
    for (const Text& text : table.rows[row]) cells.push_back(textData(text, table.alignment[cells.size()]));
  }
  return table.rows.size() - shown;
}

/// Grouped by pass, in order of first appearance. Gives the number of rewrites left out.
size_t addDrawings(const std::vector<RewriteRecord>& rewrites, Json& groups) {
  std::map<std::string, size_t> places;
  size_t leftOut = 0;
  for (const RewriteRecord& rewrite : rewrites) {
    Json& group = groups[places.emplace(rewrite.pass, places.size()).first->second];
    group["count"] = group.is_null() ? 1 : group["count"].get<size_t>() + 1;
    group["pass"] = escapeMarkup(rewrite.pass);
    if (group["figures"].size() == kMaxFiguresPerPass) {
      ++leftOut;
      continue;
    }
    Json& figure = group["figures"].emplace_back();
    const bool touchesNodes = !rewrite.removed.empty() || !rewrite.added.empty();
    figure["rule"] = escapeMarkup(touchesNodes ? rewrite.rule : rewrite.key);
    figure["svg"] = touchesNodes ? drawRewrite(rewrite) : "";
  }
  return leftOut;
}

Json sectionData(const Section& section) {
  Json data;
  for (const char* list : {"header", "rows", "groups", "lines"}) data[list] = Json::array();
  data["title"] = escapeMarkup(section.title);
  data["searchable"] = section.table.rows.size() > kRowsWithoutFilter;
  data["chart"] = drawDistributions(section.distributions) + drawLayers(section.layers);
  const size_t leftOut =
      section.drawings.empty() ? addTable(section.table, data) : addDrawings(section.drawings, data["groups"]);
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
  data["style"] = kPageStyle;
  data["script"] = kPageScript;
  data["sections"] = Json::array();
  for (const Section& section : document.sections) {
    if (!section.table.rows.empty() || !section.lines.empty()) data["sections"].push_back(sectionData(section));
  }
  return inja::render(kPageTemplate, data);
}

}  // namespace onnxfold::report
