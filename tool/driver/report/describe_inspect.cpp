#include "core/base/text.h"
#include "tool/driver/report/describe.h"
#include "tool/driver/report/numbers.h"
#include "tool/driver/report/sections.h"

namespace onnxfold::report {
namespace {

void addPorts(Document& document, const std::string& title, const std::vector<PortSummary>& ports) {
  Section& section = document.add(title, "ll");
  section.briefRows = 30;
  for (const PortSummary& port : ports) {
    section.table.rows.push_back({port.name, cat(port.type, port.hasDefault ? ", has a default" : "")});
  }
}

std::string flopsText(const InspectResult& result) {
  std::string text = metric(result.flops, "FLOP");
  if (!result.flopsAt.empty()) text += " at " + result.flopsAt;
  if (result.uncountedNodes > 0) text += cat(" (", counted(result.uncountedNodes, "node"), " not counted)");
  return text;
}

void addChanges(Document& document, const std::string& title, const std::vector<Change>& changes, bool areNodes) {
  Section& section = document.add(cat(title, " (", changes.size(), ")"), "llll");
  section.briefRows = 30;
  for (const Change& change : changes) {
    const Text mark = change.kind == Change::Kind::Removed ? Text("-", Tone::Bad)
                      : change.kind == Change::Kind::Added ? Text("+", Tone::Good)
                                                           : Text("~", Tone::Warning);
    section.table.rows.push_back({mark, change.name, change.what, change.detail});
    if (areNodes) section.table.rows.back()[1].node = change.name;
  }
}

Row outputRow(const OutputSummary& output) {
  Row row{output.name, output.type, "", "", "", output.file};
  if (output.values) {
    row[2] = significant(output.values->min, 4);
    row[3] = significant(output.values->mean, 4);
    row[4] = significant(output.values->max, 4);
  }
  if (output.nonFinite > 0) row[1] = {cat(output.type, ", ", output.nonFinite, " not finite"), Tone::Warning};
  return row;
}

}  // namespace

Document describeRun(const RunResult& result) {
  Document document{"onnxfold run " + result.model};
  double ms = 0;
  for (const SampleOutputs& sample : result.samples) {
    const bool written = !sample.outputs.empty() && !sample.outputs[0].file.empty();
    Section& section = document.add(cat("Outputs for the sample (", sample.label, ")"), "llrrrl",
                                    {"output", "type", "min", "mean", "max", written ? "file" : ""});
    for (const OutputSummary& output : sample.outputs) section.table.rows.push_back(outputRow(output));
    ms += sample.ms;
  }
  addFallbacks(document, result.fallbacks, result.model);
  document.verdict = cat("Ran ", counted(result.samples.size(), "sample"), " on ", runtimeName(result.backend), " (",
                         result.device, ") in ", duration(ms), ", preparation included.");
  return document;
}

Document describeInspect(const InspectResult& result) {
  Document document{"onnxfold inspect " + result.path};
  addGraph(document, {result.graphs, {result.path}});
  std::vector<std::string> opsets;
  opsets.reserve(result.opsets.size());
  for (const auto& [domain, version] : result.opsets) opsets.push_back(cat(domain, ' ', version));
  std::vector<Row>& rows = document.add(result.path, "ll").table.rows;
  rows = {{"size", formatBytes(result.counts.bytes)},
          {"IR version", cat(result.irVersion)},
          {"opsets", join(opsets, ", ")},
          {"nodes", cat(result.counts.nodes)},
          {"parameters",
           cat(metric(static_cast<double>(result.parameters)), " (", formatBytes(result.parameterBytes), ")")},
          {"work", flopsText(result)}};
  if (!result.producer.empty()) rows.push_back({"producer", result.producer});
  if (result.functions > 0) rows.push_back({"functions", cat(result.functions)});
  if (!result.dataFiles.empty()) rows.push_back({"data files", join(result.dataFiles, ", ")});
  Section& metadata = document.add("Metadata", "ll");
  metadata.isDetail = true;
  for (const auto& [key, value] : result.metadata) metadata.table.rows.push_back({key, value});
  addPorts(document, "Inputs", result.inputs);
  addPorts(document, "Outputs", result.outputs);

  Table& operators = document.add("Operators", "lrrr", {"", "nodes", "FLOP", "share"}).table;
  for (const OperatorSummary& each : result.operators) {
    operators.rows.push_back({each.op, cat(each.count), each.flops > 0 ? metric(each.flops) : "",
                              each.flops > 0 ? percent(each.flops / result.flops) : ""});
  }
  document.verdict = cat(counted(result.counts.nodes, "node"), " in ", formatBytes(result.counts.bytes), ".");
  return document;
}

Document describeDiff(const DiffResult& result) {
  Document document{cat("onnxfold diff ", result.first, ' ', result.second)};
  addGraph(document, {result.graphs, {result.first, result.second}});
  if (result.isSame()) {
    document.verdict = {"The models have the same interface, nodes and weights.", Tone::Good};
    return document;
  }
  document.add("Versions").lines.assign(result.header.begin(), result.header.end());
  document.add("Interface").lines.assign(result.interface.begin(), result.interface.end());
  addCounts(document, result.before, result.after);
  addChanges(document, "Nodes", result.nodes, true);
  addChanges(document, "Weights", result.weights, false);
  document.verdict = cat(counted(result.nodes.size(), "node"), " and ", counted(result.weights.size(), "weight"),
                         " differ; the interface ", result.interface.empty() ? "is the same." : "has changed.");
  return document;
}

Document describePasses(const std::vector<PassSummary>& passes) {
  Document document{"onnxfold passes"};
  Table& table = document.add("", "lll", {"pass", "targets", "what it does"}).table;
  for (const PassSummary& pass : passes) {
    table.rows.push_back({pass.name, pass.servesAll ? "all" : join(pass.targets, ", "),
                          cat(pass.description, pass.defaultFor == pass.targets ? ""
                                                : pass.defaultFor.empty() ? " Off unless --enable or --passes names it."
                                                                          : cat(" On by default only for ",
                                                                                join(pass.defaultFor, ", "), "."))});
  }
  return document;
}

Document describeDevices(const DeviceList& devices) {
  Document document{"onnxfold devices"};
  document.add("CPU", "ll").table.rows = {{"processor", devices.cpu},
                                          {"threads", cat(devices.threads)},
                                          {"instruction set", cat(devices.instructionSets.at(0), " (--isa takes ",
                                                                  join(devices.instructionSets, ", "), ")")}};
  Section& openCl = document.add("OpenCL", "rllrrl", {"--device", "name", "kind", "units", "memory", "platform"});
  for (const OpenClDeviceSummary& device : devices.openCl) {
    openCl.table.rows.push_back({cat(openCl.table.rows.size()), device.name,
                                 cat(device.isGpu ? "GPU" : "other", device.isDefault ? ", default" : ""),
                                 cat(device.computeUnits), formatBytes(device.memoryBytes),
                                 cat(device.platform, ", driver ", device.driver)});
  }
  if (devices.openCl.empty()) openCl.lines.emplace_back(devices.openClProblem, Tone::Faint);
  document.add("ONNX Runtime")
      .lines.emplace_back(devices.onnxRuntime.value_or("not found; only --backend onnxruntime needs it"),
                          devices.onnxRuntime ? Tone::Plain : Tone::Faint);
  return document;
}

}  // namespace onnxfold::report
