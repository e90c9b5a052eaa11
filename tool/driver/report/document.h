#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "passes/engine/journal.h"
#include "tool/driver/verify/verify_result.h"

/// What a report says, in no format yet. All text is raw: only the renderers escape it.
namespace onnxfold::report {

enum class Tone { Plain, Good, Bad, Warning, Faint };

struct Text {
  Text() = default;
  Text(const char* words) : text(words) {}
  Text(std::string words, Tone mood = Tone::Plain) : text(std::move(words)), tone(mood) {}

  std::string text;
  Tone tone = Tone::Plain;
  /// In a table: the share of the cell that a page fills with a bar.
  double bar = 0;
  /// In a table: the label of the node that a click shows in the page's graph.
  std::string node;
};

using Row = std::vector<Text>;

struct Table {
  /// One letter per column: l or r.
  std::string alignment;
  /// May be empty.
  std::vector<std::string> header;
  std::vector<Row> rows;
};

/// Times in milliseconds, which a page draws as a histogram.
struct Distribution {
  std::string name;
  std::vector<double> values;
};

/// A layer in a plot of where accuracy is lost.
struct LayerPoint {
  std::string name;
  double loss = 0, sqnr = 0;
};

struct GraphView;

struct Section {
  std::string title;
  Table table;
  /// They follow the table.
  std::vector<Text> lines;
  std::vector<Distribution> distributions;
  /// A page draws these in place of the table.
  std::vector<RewriteRecord> drawings;
  /// The terminal shows the section, or more rows than `briefRows` (unless that is 0), only with -v.
  bool isDetail = false;
  size_t briefRows = 0;
  /// In the order of the graph. A page plots them.
  std::vector<LayerPoint> layers;
  std::vector<LayerError> errors;
  /// Only a page shows it.
  std::shared_ptr<const GraphView> graph;
};

struct TestCase {
  enum class Outcome { Passed, Failed, Error, Skipped };

  std::string suite, name;
  Outcome outcome = Outcome::Passed;
  /// One line each.
  std::vector<std::string> messages;
  double ms = 0;
};

struct Document {
  Section& add(std::string sectionTitle, std::string alignment = {}, std::vector<std::string> header = {}) {
    return sections.emplace_back(Section{std::move(sectionTitle), {std::move(alignment), std::move(header)}});
  }

  std::string title;
  Text verdict;
  /// Further sentences of the verdict.
  std::vector<Text> findings;
  std::vector<Section> sections;
  /// For JUnit.
  std::vector<TestCase> cases;
};

}  // namespace onnxfold::report
