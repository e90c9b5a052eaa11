#include "tool/driver/report/events.h"

#include <array>
#include <nlohmann/json.hpp>

#include "core/base/text.h"
#include "tool/driver/report/escape.h"

namespace onnxfold::report {
namespace {

using Json = nlohmann::json;

/// A notebook keeps what it shows.
constexpr size_t kMaxRows = 100;

std::string line(const char* kind, Json body) {
  Json event;
  event[kind] = std::move(body);
  return event.dump(-1, ' ', true, Json::error_handler_t::replace) + "\n";
}

/// Each as a pair of its words and its tone.
Json texts(const std::vector<Text>& given) {
  constexpr std::array kTones = {"plain", "good", "bad", "warning", "faint"};
  Json list = Json::array();
  for (const Text& text : given)
    list.push_back(Json::array({printable(text.text), kTones.at(static_cast<size_t>(text.tone))}));
  return list;
}

Json sectionOf(const Section& section) {
  const Table& table = section.table;
  const size_t shown = std::min(table.rows.size(), kMaxRows);
  Json json;
  json["title"] = printable(section.title);
  json["is_detail"] = section.isDetail;
  json["alignment"] = table.alignment;
  json["header"] = texts({table.header.begin(), table.header.end()});
  json["rows"] = Json::array();
  for (size_t row = 0; row < shown; ++row) json["rows"].push_back(texts(table.rows[row]));
  json["more_rows"] = table.rows.size() - shown;
  json["lines"] = texts(section.lines);
  return json;
}

}  // namespace

std::string progressEvent(std::string_view stage, uint64_t done, uint64_t total) {
  return line("progress", Json::array({printable(stage), done, total}));
}

std::string messageEvent(std::string_view label, std::string_view text) {
  return line("message", Json::array({label, escapeTerminal(text)}));
}

std::string summaryEvent(const Document& document, const TerminalStyle& style) {
  Json json;
  json["text"] = renderTerminal(document, style);
  json["verdict"] = texts({document.verdict}).at(0);
  json["findings"] = texts(document.findings);
  json["sections"] = Json::array();
  for (const Section& section : document.sections) json["sections"].push_back(sectionOf(section));
  return line("summary", std::move(json));
}

}  // namespace onnxfold::report
