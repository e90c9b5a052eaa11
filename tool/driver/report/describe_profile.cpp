#include <algorithm>
#include <map>

#include "core/base/text.h"
#include "tool/driver/report/numbers.h"
#include "tool/driver/report/sections.h"

namespace onnxfold::report {
namespace {

/// Below this many operations per byte, memory limits a step.
constexpr double kComputeBound = 2;

double totalMs(const std::vector<StepProfile>& steps) {
  double total = 0;
  for (const StepProfile& step : steps) total += step.ms;
  return total;
}

double longestMs(const std::vector<StepProfile>& steps) {
  double longest = 0;
  for (const StepProfile& step : steps) longest = std::max(longest, step.ms);
  return longest;
}

Text timeCell(double ms, double longest) {
  Text cell = duration(ms);
  cell.bar = longest > 0 ? ms / longest : 0;
  return cell;
}

/// The time, its share of the run, the rate, and its share of the peak.
void appendFigures(Row& row, const StepProfile& step, double longest, double total, const Measurement& machine) {
  const bool computes = step.flops > 0 && step.flops >= kComputeBound * step.bytes;
  const double rate = step.ms > 0 ? (computes ? step.flops : step.bytes) / step.ms / 1e6 : 0;
  const double peak = computes ? machine.peakGflops : machine.peakGigabytesPerSecond;
  row.push_back(timeCell(step.ms, longest));
  row.emplace_back(total > 0 ? percent(step.ms / total) : "");
  row.emplace_back(rate > 0 ? cat(fixed(rate, 1), computes ? " GFLOP/s" : " GB/s") : "");
  row.emplace_back(rate > 0 && peak > 0 ? fixed(100 * rate / peak, 0) + "%" : "");
}

void addSteps(Document& document, const ModelTiming& model, const Measurement& machine, bool shown) {
  Section& section = document.add("Steps: " + model.path, "lllrrrr",
                                  {"node", "operators", "kernel", "time", "of run", "rate", "of peak"});
  section.isDetail = !shown;
  const double longest = longestMs(model.steps), total = totalMs(model.steps);
  std::vector<StepProfile> steps = model.steps;
  std::ranges::stable_sort(steps, std::greater(), &StepProfile::ms);
  for (const StepProfile& step : steps) {
    const bool elsewhere = !step.backend.empty() && step.backend != machine.backend && step.backend != step.kernel;
    Row row{step.node, step.ops, elsewhere ? cat(step.kernel, " (", step.backend, ")") : step.kernel};
    row[0].node = step.node;
    appendFigures(row, step, longest, total, machine);
    section.table.rows.push_back(std::move(row));
  }
}

/// The steps, summed by their operators or by their kernels.
Section& addGroups(Document& document, const std::string& title, const std::string& heading,
                   std::string StepProfile::* key, const ModelTiming& model, const Measurement& machine) {
  std::map<std::string, std::pair<StepProfile, size_t>> groups;
  for (const StepProfile& step : model.steps) {
    auto& [sum, count] = groups[step.*key];
    sum.*key = step.*key;
    sum.ms += step.ms;
    sum.flops += step.flops;
    sum.bytes += step.bytes;
    ++count;
  }
  std::vector<StepProfile> sums;
  sums.reserve(groups.size());
  for (const auto& entry : groups) sums.push_back(entry.second.first);
  std::ranges::stable_sort(sums, std::greater(), &StepProfile::ms);

  Section& section =
      document.add(cat(title, ": ", model.path), "lrrrrr", {heading, "steps", "time", "of run", "rate", "of peak"});
  const double total = totalMs(sums);
  for (const StepProfile& sum : sums) {
    Row row{sum.*key, cat(groups[sum.*key].second)};
    appendFigures(row, sum, sums.front().ms, total, machine);
    section.table.rows.push_back(std::move(row));
  }
  return section;
}

void addSums(Document& document, const ModelTiming& model, const Measurement& machine, bool shown) {
  addGroups(document, "Operators by time", "operators", &StepProfile::ops, model, machine).isDetail = !shown;
  Section& section = addGroups(document, "Kernels", "kernel", &StepProfile::kernel, model, machine);
  section.isDetail = !shown;
  if (machine.peakGflops == 0) return;
  const double copyRate = machine.peakGigabytesPerSecond;
  section.lines.emplace_back(cat("Measured peak: ", fixed(machine.peakGflops, 0), " GFLOP/s",
                                 copyRate > 0 ? cat(", and ", fixed(copyRate, 0), " GB/s within the cache") : "",
                                 ". Rates count a plain float method's work, so Winograd and int8 can pass 100%."),
                             Tone::Faint);
}

void addLayers(Document& document, const ModelTiming& first, const ModelTiming& second) {
  std::map<std::string, double> before, after;
  std::vector<const StepProfile*> layers;
  for (const StepProfile& step : first.steps) {
    if (!before.contains(step.node)) layers.push_back(&step);
    before[step.node] += step.ms;
  }
  for (size_t i = 0; i < second.steps.size(); ++i) {
    const std::string& origin = second.origins.at(i);
    if (!before.contains(origin) && !after.contains(origin)) layers.push_back(&second.steps[i]);
    after[origin] += second.steps[i].ms;
  }
  const double longest = std::max(longestMs(first.steps), longestMs(second.steps));
  const auto cell = [&](const std::map<std::string, double>& times, const std::string& node) {
    const auto found = times.find(node);
    return found == times.end() ? Text("-", Tone::Faint) : timeCell(found->second, longest);
  };
  Section& section = document.add("Time per layer", "llrr", {"layer", "operators", "before", "after"});
  section.isDetail = true;
  for (const StepProfile* layer : layers) {
    section.table.rows.push_back({layer->node, layer->ops, cell(before, layer->node), cell(after, layer->node)});
    section.table.rows.back()[0].node = layer->node;
  }
}

}  // namespace

void addProfile(Document& document, const Measurement& measurement, bool shown) {
  if (measurement.models.front().steps.empty()) return;
  if (measurement.models.size() == 2) addLayers(document, measurement.models[0], measurement.models[1]);
  for (const ModelTiming& model : measurement.models) {
    if (shown || measurement.models.size() == 1) addSteps(document, model, measurement, shown);
    addSums(document, model, measurement, shown);
  }
}

}  // namespace onnxfold::report
