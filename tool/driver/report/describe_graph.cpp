#include <algorithm>
#include <map>

#include "core/base/text.h"
#include "tool/driver/report/graph_view.h"
#include "tool/driver/report/sections.h"

namespace onnxfold::report {
namespace {

using Findings = GraphView::Findings;
using Mark = GraphView::Mark;
using MeasureKind = GraphView::Measure::Kind;

void mark(Findings& findings, Mark mark) { findings.mark = std::max(findings.mark, mark); }

/// Finds a side's nodes by the names that other results have for them.
class Index {
 public:
  explicit Index(GraphView::Side& side) {
    for (size_t i = 0; i < side.graph.nodes.size(); ++i) {
      const NodeOutline& node = side.graph.nodes[i];
      if (node.kind != NodeOutline::Kind::Operator) continue;
      byLabel_.emplace(node.label, &side.findings[i]);
      for (const size_t output : node.outputs) byOutput_.emplace(side.graph.tensors[output].name, &side.findings[i]);
    }
  }

  /// Each gives null if there is none.
  Findings* node(std::string_view label) const { return find(byLabel_, label); }
  Findings* producer(std::string_view tensor) const { return find(byOutput_, tensor); }

 private:
  using Map = std::map<std::string_view, Findings*>;

  static Findings* find(const Map& map, std::string_view name) {
    const auto found = map.find(name);
    return found != map.end() ? found->second : nullptr;
  }

  Map byLabel_, byOutput_;
};

class Annotator {
 public:
  explicit Annotator(GraphView& view) : view_(view), sides_(view.sides.begin(), view.sides.end()) {}

  void addDifferences() {
    for (GraphView::Side& side : view_.sides) {
      for (size_t i = 0; i < side.findings.size(); ++i) {
        const NodeOutline& node = side.graph.nodes[i];
        if (!node.partner) mark(side.findings[i], &side == &view_.sides.front() ? Mark::Removed : Mark::Added);
        if (!node.differences.empty()) mark(side.findings[i], Mark::Changed);
      }
    }
  }

  /// A rewritten node keeps the name of one of its sources, and a tensor its own, so names lead to a node's history.
  void addJournal(const Journal& journal) {
    for (const Index& side : sides_) {
      for (size_t i = 0; i < journal.rewrites.size(); ++i) {
        for (const auto* nodes : {&journal.rewrites[i].removed, &journal.rewrites[i].added}) {
          for (const NodeRecord& record : *nodes) {
            addRewrite(side.node(record.name), i);
            if (!record.outputs.empty()) addRewrite(side.producer(record.outputs[0]), i);
          }
        }
      }
      for (const NearMiss& miss : journal.nearMisses)
        note(side.node(miss.node), Mark::NearMiss, {cat("Near miss of ", miss.pass, ": ", miss.reason), Tone::Warning});
    }
  }

  void addVerification(const VerifyResult& result) {
    for (const Index& side : sides_) {
      for (const LayerError& layer : result.layerErrors) {
        setValue(side.producer(layer.tensor), {"error", MeasureKind::Error}, layer.maxRelError);
      }
      if (const std::optional<Divergence>& first = result.firstDivergence)
        note(side.producer(first->tensor), Mark::Fault, {"First difference: " + first->detail, Tone::Bad});
      if (result.accuracy) addLosses(side, result.accuracy->layers);
    }
  }

  /// Only our own backends, which come first, give a profile.
  void addTimes(const Measurement& measurement) {
    for (size_t i = 0; i < sides_.size(); ++i) {
      for (const StepProfile& step : measurement.models.at(i).steps) {
        Findings* node = sides_[i].node(step.node);
        setValue(node, {"time on " + runtimeName(measurement.backend), MeasureKind::Milliseconds}, step.ms);
        if (step.ops.find('+') != std::string::npos)
          note(node, Mark::None, {cat("Timed as one step: ", step.ops), Tone::Faint});
      }
    }
  }

  void addPrecisions(const QuantizeResult& result) {
    for (const LayerPrecision& layer : result.layers)
      note(sides_.back().node(layer.node), Mark::None, "Precision: " + layer.precision);
  }

 private:
  void addLosses(const Index& side, const std::vector<LayerAccuracy>& layers) {
    double total = 0;
    for (const LayerAccuracy& layer : layers) total += layer.loss;
    if (total <= 0) return;
    for (const LayerAccuracy& layer : layers) {
      Findings* node = side.node(layer.node);
      setValue(node != nullptr ? node : side.producer(layer.tensor), {"share of the error", MeasureKind::Share},
               layer.loss / total);
    }
  }

  static void addRewrite(Findings* node, size_t index) {
    if (node != nullptr && (node->rewrites.empty() || node->rewrites.back() != index)) node->rewrites.push_back(index);
  }

  static void note(Findings* node, Mark kind, const Text& text) {
    if (node == nullptr) return;
    mark(*node, kind);
    if (std::ranges::count(node->notes, text.text, &Text::text) == 0) node->notes.push_back(text);
  }

  void setValue(Findings* node, const GraphView::Measure& measure, double value) {
    if (node == nullptr) return;
    std::vector<GraphView::Measure>& measures = view_.measures;
    const size_t index = std::ranges::find(measures, measure.name, &GraphView::Measure::name) - measures.begin();
    if (index == measures.size()) measures.push_back(measure);
    node->values.emplace_back(index, value);
  }

  GraphView& view_;
  std::vector<Index> sides_;
};

}  // namespace

void addGraph(Document& document, const GraphSources& sources) {
  if (sources.graphs.empty()) return;
  GraphView view;
  for (const GraphOutline& graph : sources.graphs)
    view.sides.push_back({sources.titles.at(view.sides.size()), graph, std::vector<Findings>(graph.nodes.size())});
  Annotator annotator(view);
  if (view.sides.size() == 2) annotator.addDifferences();
  if (sources.journal != nullptr) annotator.addJournal(*sources.journal);
  if (sources.latency != nullptr) annotator.addTimes(sources.latency->measurements.front());
  if (sources.verification != nullptr) annotator.addVerification(*sources.verification);
  if (sources.quantization != nullptr) annotator.addPrecisions(*sources.quantization);
  document.add("Graph").graph = std::make_shared<GraphView>(std::move(view));
}

}  // namespace onnxfold::report
