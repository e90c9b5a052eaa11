#include "tool/driver/report/pictures.h"

#include <algorithm>
#include <array>
#include <span>

#include "core/base/text.h"
#include "tool/driver/report/escape.h"
#include "tool/driver/report/numbers.h"

namespace onnxfold::report {
namespace {

constexpr int kBoxWidth = 132, kBoxHeight = 32, kColumn = 140, kRow = 46, kArrow = 30, kMargin = 8;
constexpr size_t kMaxNodes = 16, kMaxLetters = 22;

/// The end of a name says the most.
std::string lastLetters(const std::string& name, size_t count) {
  if (name.size() <= count) return name;
  size_t start = name.size() - count + 1;
  while (start < name.size() && (name[start] & 0xc0) == 0x80) ++start;
  return "\u2026" + name.substr(start);
}

std::string label(int x, int y, std::string_view text, bool faint) {
  return cat("<text x=\"", x, "\" y=\"", y, faint ? R"(" class="faint">)" : "\">", escapeMarkup(text), "</text>");
}

bool feeds(const NodeRecord& from, const NodeRecord& to) {
  return &from != &to && std::any_of(from.outputs.begin(), from.outputs.end(), [&](const std::string& name) {
    return !name.empty() && std::find(to.inputs.begin(), to.inputs.end(), name) != to.inputs.end();
  });
}

/// A few nodes, each one row below its lowest producer.
class Sketch {
 public:
  explicit Sketch(const std::vector<NodeRecord>& nodes)
      : nodes_(nodes.data(), std::min(nodes.size(), kMaxNodes)), hidden_(nodes.size() - nodes_.size()) {
    const size_t count = nodes_.size();
    std::vector<size_t> ranks(count);
    for (size_t round = 0; round < count; ++round) {
      eachEdge([&](size_t from, size_t to) { ranks[to] = std::min(count - 1, std::max(ranks[to], ranks[from] + 1)); });
    }
    std::vector<int> inRank(count), placed(count);
    for (const size_t rank : ranks) {
      columns_ = std::max(columns_, ++inRank[rank]);
      rows_ = std::max(rows_, static_cast<int>(rank) + 1);
    }
    for (const size_t rank : ranks) {
      const int left = (columns_ - inRank[rank]) * kColumn / 2 + placed[rank]++ * kColumn;
      places_.push_back({left + kColumn / 2, kMargin + static_cast<int>(rank) * kRow});
    }
  }

  int width() const { return columns_ * kColumn; }
  int height() const { return rows_ * kRow + (hidden_ > 0 ? 12 : 2); }

  std::string draw(std::string_view side, int left, int totalHeight) const {
    std::string out =
        cat("<g class=\"", side, "\" transform=\"translate(", left, ' ', (totalHeight - height()) / 2, ")\">");
    if (nodes_.empty()) return cat(out, label(kColumn / 2, kMargin + 20, "no node", true), "</g>");
    std::string edges;
    eachEdge([&](size_t from, size_t to) { edges += edge(places_[from], places_[to]); });
    if (!edges.empty()) out += cat("<path d=\"", edges, "\"/>");
    for (size_t i = 0; i < nodes_.size(); ++i) out += box(nodes_[i], places_[i]);
    if (hidden_ > 0) out += label(width() / 2, height() - 4, cat("and ", hidden_, " more"), true);
    return out + "</g>";
  }

 private:
  /// The middle of a box's top edge.
  struct Place {
    int x, y;
  };

  template <class Visit>
  void eachEdge(const Visit& visit) const {
    for (size_t from = 0; from < nodes_.size(); ++from) {
      for (size_t to = 0; to < nodes_.size(); ++to) {
        if (feeds(nodes_[from], nodes_[to])) visit(from, to);
      }
    }
  }

  static std::string edge(Place from, Place to) {
    if (to.y - from.y <= kRow || from.x != to.x)
      return cat('M', from.x, ' ', from.y + kBoxHeight, 'L', to.x, ' ', to.y);
    // A straight line would hide behind the boxes between the two.
    return cat('M', from.x + kBoxWidth / 2, ' ', from.y + kBoxHeight / 2, "h3V", to.y + kBoxHeight / 2, "h-3");
  }

  static std::string box(const NodeRecord& node, Place place) {
    const std::string& name = node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name;
    return cat("<g><title>", escapeMarkup(cat(node.op, ' ', name)), "</title><rect x=\"", place.x - kBoxWidth / 2,
               "\" y=\"", place.y, "\" width=\"", kBoxWidth, "\" height=\"", kBoxHeight, R"(" rx="4"/>)",
               label(place.x, place.y + 14, lastLetters(node.op, kMaxLetters - 2), false),
               label(place.x, place.y + 27, lastLetters(name, kMaxLetters), true), "</g>");
  }

  std::span<const NodeRecord> nodes_;
  size_t hidden_;
  std::vector<Place> places_;
  int columns_ = 1, rows_ = 1;
};

constexpr int kBins = 64, kBinWidth = 10, kLeft = 40, kTop = 40, kBarHeight = 100, kBase = kTop + kBarHeight;

/// `sorted` lies within [low, high], but for its slowest runs, which count in the last bin.
std::string histogram(const std::string& name, const std::vector<double>& sorted, double low, double high, int index) {
  const auto binOf = [&](double ms) { return std::min((ms - low) / (high - low) * kBins, kBins - 0.5); };
  std::array<int, kBins> counts{};
  for (const double ms : sorted) ++counts[static_cast<size_t>(binOf(ms))];
  const int most = *std::max_element(counts.begin(), counts.end());
  std::string out;
  for (int bin = 0; bin < kBins; ++bin) {
    if (counts[bin] == 0) continue;
    const int height = std::max(2, kBarHeight * counts[bin] / most);
    out += cat("<rect x=\"", kLeft + bin * kBinWidth, "\" y=\"", kBase - height, "\" width=\"", kBinWidth - 1,
               "\" height=\"", height, "\"/>");
  }
  const double median = (sorted[sorted.size() / 2] + sorted[(sorted.size() - 1) / 2]) / 2;
  out += cat("<path d=\"M", kLeft + static_cast<int>(binOf(median) * kBinWidth), ' ', kTop - 4, 'V', kBase, "\"/>");
  return out +
         label(kLeft, 12 + 16 * index, cat("\u25a0 ", lastLetters(name, 60), ", median ", duration(median)), false);
}

}  // namespace

std::string drawRewrite(const RewriteRecord& rewrite) {
  const Sketch before(rewrite.removed), after(rewrite.added);
  const int height = std::max(before.height(), after.height());
  return cat("<svg width=\"", before.width() + kArrow + after.width(), "\" height=\"", height, "\">",
             before.draw("before", 0, height), "<path d=\"M", before.width() + 4, ' ', height / 2,
             "h22m-6 -5l6 5l-6 5\"/>", after.draw("after", before.width() + kArrow, height), "</svg>");
}

std::string drawLayers(const std::vector<LayerPoint>& layers) {
  if (layers.empty()) return "";
  constexpr double kWidth = kBins * kBinWidth, kHeight = kBase - kTop, kBestSqnr = 60;
  const double largest = std::max(std::ranges::max(layers, {}, &LayerPoint::loss).loss, 1e-12),
               step = kWidth / layers.size();
  std::string bars, line;
  for (size_t i = 0; i < layers.size(); ++i) {
    const double x = kLeft + step * i, height = std::max(layers[i].loss, 0.0) / largest * kHeight;
    bars += cat("<rect x=\"", fixed(x, 2), "\" y=\"", fixed(kBase - height, 1), "\" width=\"", fixed(step * 0.9, 2),
                "\" height=\"", fixed(height, 1), "\"><title>", escapeMarkup(layers[i].name), "</title></rect>");
    line += cat(i == 0 ? 'M' : 'L', fixed(x + step / 2, 2), ' ',
                fixed(kBase - std::clamp(layers[i].sqnr / kBestSqnr, 0.0, 1.0) * kHeight, 1));
  }
  return cat(R"(<svg class="chart" role="img" aria-label="Error by layer" viewBox="0 0 )", kWidth + 2 * kLeft, ' ',
             kBase + 20, R"("><g class="after">)", bars,
             label(kLeft, 12, cat("\u25a0 loss of cosine, 0 to ", significant(largest, 2)), false),
             R"(</g><g class="before"><path d=")", line, "\"/>",
             label(kLeft, 28, cat("\u2504 SQNR so far, 0 to ", kBestSqnr, " dB"), false), "</g><path d=\"M", kLeft, ' ',
             kBase, 'h', kWidth, "\"/>",
             label(kLeft + kWidth / 2, kBase + 14, "layers, from the inputs to the outputs", true), "</svg>");
}

std::string drawDistributions(const std::vector<Distribution>& distributions) {
  std::vector<Distribution> sorted = distributions;
  std::erase_if(sorted, [](const Distribution& each) { return each.values.empty(); });
  if (sorted.empty()) return "";
  double low = sorted[0].values[0], high = low;
  for (Distribution& each : sorted) {
    std::sort(each.values.begin(), each.values.end());
    low = std::min(low, each.values.front());
    high = std::max(high, each.values[each.values.size() * 95 / 100]);
  }
  const double slack = (high - low) * 0.03 + high * 0.005 + 1e-9;
  low = std::max(0.0, low - slack);
  high += slack;

  constexpr int kWidth = kBins * kBinWidth, kTicks = 4;
  std::string out = cat(R"(<svg class="chart" role="img" aria-label="Histogram of the runs' times" viewBox="0 0 )",
                        kWidth + 2 * kLeft, ' ', kBase + 20, "\">");
  for (size_t i = 0; i < sorted.size(); ++i) {
    out += cat("<g class=\"", i + 1 < sorted.size() ? "before" : "after", "\">",
               histogram(sorted[i].name, sorted[i].values, low, high, static_cast<int>(i)), "</g>");
  }
  out += cat("<path d=\"M", kLeft, ' ', kBase, 'h', kWidth, "\"/>");
  for (int tick = 0; tick <= kTicks; ++tick) {
    const std::string time = duration(low + (high - low) * tick / kTicks);
    out += label(kLeft + kWidth * tick / kTicks, kBase + 14, tick == kTicks ? "\u2265 " + time : time, true);
  }
  return out + "</svg>";
}

}  // namespace onnxfold::report
