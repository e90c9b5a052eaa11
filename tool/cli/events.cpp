#include "tool/cli/events.h"

#include <array>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "core/base/text.h"
#include "tool/cli/descriptors.h"
#include "tool/driver/report/escape.h"

namespace onnxfold::tool {
namespace {

using Json = nlohmann::json;

/// A notebook keeps what it shows.
constexpr size_t kMaxRows = 100;

/// A reader that has gone away does not stop the work.
void send(int descriptor, const char* kind, Json body) {
  Json event;
  event[kind] = std::move(body);
  writeAll(descriptor, event.dump(-1, ' ', true, Json::error_handler_t::replace) + "\n");
}

/// Each as a pair of its words and its tone.
Json texts(const std::vector<report::Text>& given) {
  constexpr std::array kTones = {"plain", "good", "bad", "warning", "faint"};
  Json list = Json::array();
  for (const report::Text& text : given)
    list.push_back(Json::array({printable(text.text), kTones.at(static_cast<size_t>(text.tone))}));
  return list;
}

Json sectionOf(const report::Section& section) {
  const report::Table& table = section.table;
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

std::optional<Events> Events::requested() {
  const char* number = std::getenv("ONNXFOLD_EVENTS_FD");
  const std::optional<int> descriptor = number ? descriptorIn(cat("fd:", number)) : std::nullopt;
  return descriptor ? std::optional(Events(*descriptor)) : std::nullopt;
}

void Events::progress(std::string_view stage, uint64_t done, uint64_t total) const {
  send(descriptor_, "progress", Json::array({printable(stage), done, total}));
}

void Events::message(std::string_view label, std::string_view text) const {
  send(descriptor_, "message", Json::array({label, report::escapeTerminal(text)}));
}

void Events::summary(const report::Document& document, const report::TerminalStyle& style) const {
  Json json;
  json["text"] = report::renderTerminal(document, style);
  json["verdict"] = texts({document.verdict}).at(0);
  json["findings"] = texts(document.findings);
  json["sections"] = Json::array();
  for (const report::Section& section : document.sections) json["sections"].push_back(sectionOf(section));
  send(descriptor_, "summary", std::move(json));
}

}  // namespace onnxfold::tool
