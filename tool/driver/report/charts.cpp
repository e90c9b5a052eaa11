#include "tool/driver/report/charts.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/base/text.h"
#include "tool/driver/report/escape.h"
#include "tool/driver/report/numbers.h"

namespace onnxfold::report {
namespace {

using Labels = std::vector<std::string>;

/// Its marks lie in the unit square, which is stretched to the page. Its text is HTML, and so keeps its size.
class Chart {
 public:
  /// The marks from here on belong to it.
  void series(std::string_view colour, const std::string& name) {
    colour_ = colour;
    legend_ += cat("<span class=\"", colour, "\">\u25a0 ", escapeMarkup(name), "</span>");
  }

  void bar(size_t index, size_t count, double height, const std::string& title = "", const std::string& node = "") {
    constexpr double kMinHeight = 0.015;
    height = std::clamp(height, kMinHeight, 1.0);
    marks_ += cat("<rect class=\"", colour_, "\" x=\"", scaled((index + 0.05) / count), "\" y=\"", scaled(1 - height),
                  "\" width=\"", scaled(0.9 / count), "\" height=\"", scaled(height), '"',
                  node.empty() ? "" : cat(" data-node=\"", escapeMarkup(node), '"'), '>',
                  title.empty() ? "" : cat("<title>", escapeMarkup(title), "</title>"), "</rect>");
  }

  void line(const std::vector<std::pair<double, double>>& points) {
    std::string path;
    for (const auto& [x, y] : points) path += cat(path.empty() ? 'M' : 'L', scaled(x), ' ', scaled(1 - y));
    marks_ += cat("<path class=\"", colour_, "\" d=\"", path, "\"/>");
  }

  /// The labels are evenly spread, from the left and from the top.
  std::string draw(std::string_view title, const Labels& horizontal, const Labels& vertical = {}) const {
    return cat(R"(<div class="chart"><div class="legend">)", legend_, R"(</div><div class="y">)", spans(vertical),
               R"(</div><svg role="img" viewBox="0 0 1000 1000" preserveAspectRatio="none" aria-label=")", title, "\">",
               marks_, R"(</svg><div class="x">)", spans(horizontal), "</div></div>");
  }

 private:
  static std::string scaled(double share) { return fixed(1000 * share, 2); }
  static std::string spans(const Labels& labels) {
    std::string out;
    for (const std::string& label : labels) out += cat("<span>", escapeMarkup(label), "</span>");
    return out;
  }

  std::string colour_, legend_, marks_;
};

/// `sorted` lies within [low, high], but for its slowest runs, which count in the last bin.
void addHistogram(Chart& chart, const std::vector<double>& sorted, double median, double low, double high) {
  constexpr size_t kBins = 64;
  const auto binOf = [&](double ms) { return std::min((ms - low) / (high - low) * kBins, kBins - 0.5); };
  std::array<int, kBins> counts{};
  for (const double ms : sorted) ++counts[static_cast<size_t>(binOf(ms))];
  const double most = std::ranges::max(counts);
  for (size_t bin = 0; bin < kBins; ++bin) {
    if (counts[bin] > 0) chart.bar(bin, kBins, counts[bin] / most);
  }
  chart.line({{binOf(median) / kBins, 0}, {binOf(median) / kBins, 1}});
}

/// Powers of ten around the errors that are neither zero nor infinite.
std::pair<int, int> decadesOf(const std::vector<LayerError>& layers) {
  constexpr int kMaxDecades = 12;
  std::vector<double> exponents;
  for (const LayerError& layer : layers) {
    if (layer.maxRelError > 0 && std::isfinite(layer.maxRelError)) exponents.push_back(std::log10(layer.maxRelError));
  }
  if (exponents.empty()) return {-8, 0};
  const int high = static_cast<int>(std::ceil(std::ranges::max(exponents)));
  const int decades = std::min(kMaxDecades, high - static_cast<int>(std::ceil(std::ranges::min(exponents))) + 1);
  // An even number, so that the middle label is a power of ten too.
  return {high - decades - decades % 2, high};
}

}  // namespace

std::string drawLayers(const std::vector<LayerPoint>& layers) {
  if (layers.empty()) return "";
  constexpr double kBestSqnr = 60;
  const double largest = std::max(std::ranges::max(layers, {}, &LayerPoint::loss).loss, 1e-12);
  Chart chart;
  chart.series("after", "loss of cosine");
  std::vector<std::pair<double, double>> sqnr;
  for (size_t i = 0; i < layers.size(); ++i) {
    const LayerPoint& layer = layers[i];
    chart.bar(i, layers.size(), layer.loss / largest, cat(layer.name, ": ", significant(layer.loss, 2)), layer.name);
    sqnr.emplace_back((i + 0.5) / layers.size(), std::clamp(layer.sqnr / kBestSqnr, 0.0, 1.0));
  }
  chart.series("before", cat("SQNR so far, 0 to ", kBestSqnr, " dB"));
  chart.line(sqnr);
  return chart.draw("Loss by layer", {"inputs", "outputs"}, {significant(largest, 2), "0"});
}

std::string drawErrors(const std::vector<LayerError>& layers) {
  if (layers.empty()) return "";
  const auto [low, high] = decadesOf(layers);
  Chart chart;
  chart.series("after", "largest error, as a share of the tensor's largest value");
  for (size_t i = 0; i < layers.size(); ++i) {
    const LayerError& layer = layers[i];
    chart.bar(i, layers.size(), (std::log10(layer.maxRelError) - low) / (high - low),
              cat(layer.op, ' ', layer.tensor, ": ", significant(layer.maxRelError, 2)), layer.node);
  }
  return chart.draw("Error by layer", {"inputs", counted(layers.size(), "compared tensor"), "outputs"},
                    {cat("1e", high), cat("1e", (low + high) / 2), cat("1e", low)});
}

std::string drawDistributions(const std::vector<Distribution>& distributions) {
  std::vector<Distribution> sorted = distributions;
  std::erase_if(sorted, [](const Distribution& each) { return each.values.empty(); });
  if (sorted.empty()) return "";
  double low = sorted[0].values[0], high = low;
  for (Distribution& each : sorted) {
    std::ranges::sort(each.values);
    low = std::min(low, each.values.front());
    high = std::max(high, each.values[each.values.size() * 95 / 100]);
  }
  const double slack = (high - low) * 0.03 + high * 0.005 + 1e-9;
  low = std::max(0.0, low - slack);
  high += slack;

  Chart chart;
  for (const auto& [name, values] : sorted) {
    const double median = (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
    chart.series(&name == &sorted.back().name ? "after" : "before", cat(name, ", median ", duration(median)));
    addHistogram(chart, values, median, low, high);
  }
  return chart.draw("Histogram of the runs' times",
                    {duration(low), duration((low + high) / 2), "\u2265 " + duration(high)});
}

}  // namespace onnxfold::report
