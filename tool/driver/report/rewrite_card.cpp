#include "tool/driver/report/rewrite_card.h"

#include <algorithm>
#include <span>

#include "core/base/text.h"
#include "tool/driver/report/escape.h"

namespace onnxfold::report {
namespace {

constexpr int kBoxWidth = 132, kBoxHeight = 32, kColumn = 140, kRow = 46, kMargin = 8;
constexpr size_t kMaxNodes = 16, kMaxLetters = 20, kMaxDetails = 8;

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

  std::string draw(std::string_view side) const {
    std::string out =
        cat("<svg class=\"", side, "\" width=\"", width(), "\" viewBox=\"0 0 ", width(), ' ', height(), "\">");
    std::string edges;
    eachEdge([&](size_t from, size_t to) { edges += edge(places_[from], places_[to]); });
    if (!edges.empty()) out += cat("<path d=\"", edges, "\"/>");
    for (size_t i = 0; i < nodes_.size(); ++i) out += box(nodes_[i], places_[i]);
    if (hidden_ > 0) out += label(width() / 2, height() - 4, cat("and ", hidden_, " more"), true);
    return out + "</svg>";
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
    return cat("<g data-node=\"", escapeMarkup(name), "\"><title>", escapeMarkup(cat(node.op, ' ', name)),
               "</title><rect x=\"", place.x - kBoxWidth / 2, "\" y=\"", place.y, "\" width=\"", kBoxWidth,
               "\" height=\"", kBoxHeight, R"(" rx="4"/>)",
               label(place.x, place.y + 14, lastLetters(node.op, kMaxLetters), false),
               label(place.x, place.y + 27, lastLetters(name, kMaxLetters), true), "</g>");
  }

  std::span<const NodeRecord> nodes_;
  size_t hidden_;
  std::vector<Place> places_;
  int columns_ = 1, rows_ = 1;
};

std::string drawSide(const std::vector<NodeRecord>& nodes, std::string_view side) {
  return nodes.empty() ? R"(<span class="faint">no node</span>)" : Sketch(nodes).draw(side);
}

}  // namespace

std::string drawRewrite(const RewriteRecord& rewrite) {
  const bool touchesNodes = !rewrite.removed.empty() || !rewrite.added.empty();
  std::string out = cat("<figcaption>", escapeMarkup(touchesNodes ? rewrite.rule : rewrite.key), "</figcaption>");
  if (touchesNodes) {
    out += cat(R"(<div class="sides">)", drawSide(rewrite.removed, "before"), "<span>\u2192</span>",
               drawSide(rewrite.added, "after"), "</div>");
  }
  const size_t count = rewrite.details.size(), shown = std::min(count, kMaxDetails);
  for (size_t i = 0; i < shown; ++i) out += cat("<p>", escapeMarkup(rewrite.details[i]), "</p>");
  return shown < count ? cat(out, R"(<p class="faint">and )", count - shown, " more</p>") : out;
}

}  // namespace onnxfold::report
