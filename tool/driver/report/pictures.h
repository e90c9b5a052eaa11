#pragma once

#include <string>
#include <vector>

#include "tool/driver/report/document.h"

/// SVG for the HTML report. Its style sheet gives the colours.
namespace onnxfold::report {

/// The removed nodes on the left, the added ones on the right.
std::string drawRewrite(const RewriteRecord& rewrite);
/// One or two histograms over one axis.
std::string drawDistributions(const std::vector<Distribution>& distributions);
/// A bar for each layer's loss, under a line for the SQNR so far.
std::string drawLayers(const std::vector<LayerPoint>& layers);

}  // namespace onnxfold::report
