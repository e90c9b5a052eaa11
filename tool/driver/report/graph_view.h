#pragma once

#include <string>
#include <vector>

#include "tool/driver/outline/graph_outline.h"
#include "tool/driver/report/document.h"

namespace onnxfold::report {

/// One or two graphs, with what a report knows of their nodes.
struct GraphView {
  /// A node shows the last of these that applies.
  enum class Mark { None, Changed, Removed, Added, NearMiss, Fault };

  /// A number by which nodes can be coloured.
  struct Measure {
    std::string name;
    /// A block has its nodes' sum, or else their largest value; errors span many powers of ten.
    enum class Kind { Milliseconds, Share, Error } kind;
  };

  struct Findings {
    Mark mark = Mark::None;
    std::vector<Text> notes;
    /// Indices into the journal.
    std::vector<size_t> rewrites;
    /// Each with the index of its measure.
    std::vector<std::pair<size_t, double>> values;
  };

  struct Side {
    std::string title;
    GraphOutline graph;
    /// One for each node.
    std::vector<Findings> findings;
  };

  std::vector<Side> sides;
  std::vector<Measure> measures;
};

/// For the page's script. It is safe inside a script element.
std::string graphJson(const GraphView& view);

}  // namespace onnxfold::report
