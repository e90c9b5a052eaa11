#include "tool/driver/report/graph_view.h"

#include <algorithm>
#include <array>
#include <limits>
#include <nlohmann/json.hpp>

#include "core/base/text.h"
#include "tool/driver/report/escape.h"

namespace onnxfold::report {
namespace {

using Json = nlohmann::json;

template <class Enum, size_t N>
const char* word(Enum value, const std::array<const char*, N>& words) {
  return words.at(static_cast<size_t>(value));
}

/// What is empty is left out, since a model may have very many nodes.
Json nodeJson(const NodeOutline& node, const GraphView::Findings& findings) {
  Json json;
  json["op"] = printable(node.op);
  json["label"] = printable(node.label);
  json["inputs"] = node.inputs;
  json["outputs"] = node.outputs;
  if (node.kind != NodeOutline::Kind::Operator) json["isPort"] = true;
  if (!node.scope.empty()) json["scope"] = printable(node.scope);
  if (node.partner) json["partner"] = *node.partner;
  for (const auto& [name, text] : node.attributes)
    json["attributes"].push_back(Json::array({printable(name), printable(text)}));
  for (const std::string& phrase : node.differences) json["differences"].push_back(printable(phrase));
  if (findings.mark != GraphView::Mark::None)
    json["mark"] = word(findings.mark, std::array{"", "changed", "removed", "added", "miss", "fault"});
  for (const Text& note : findings.notes)
    json["notes"].push_back(
        Json::array({printable(note.text), word(note.tone, std::array{"", "good", "bad", "warning", "faint"})}));
  if (!findings.rewrites.empty()) json["rewrites"] = findings.rewrites;
  // JSON has no infinity.
  for (const auto& [measure, value] : findings.values)
    json["values"].push_back(Json::array({measure, std::min(value, std::numeric_limits<double>::max())}));
  return json;
}

Json sideJson(const GraphView::Side& side) {
  Json json;
  json["title"] = printable(side.title);
  Json& tensors = json["tensors"] = Json::array();
  for (const TensorOutline& tensor : side.graph.tensors)
    tensors.push_back(
        Json::array({printable(tensor.name), printable(tensor.type), tensor.isConstant, tensor.elements}));
  Json& nodes = json["nodes"] = Json::array();
  for (size_t i = 0; i < side.graph.nodes.size(); ++i) nodes.push_back(nodeJson(side.graph.nodes[i], side.findings[i]));
  return json;
}

}  // namespace

std::string graphJson(const GraphView& view) {
  Json json;
  for (const GraphView::Side& side : view.sides) json["sides"].push_back(sideJson(side));
  Json& measures = json["measures"] = Json::array();
  for (const GraphView::Measure& measure : view.measures) {
    Json& entry = measures.emplace_back();
    entry["name"] = measure.name;
    entry["kind"] = word(measure.kind, std::array{"milliseconds", "share", "error"});
  }
  return escapeScriptJson(json.dump());
}

}  // namespace onnxfold::report
