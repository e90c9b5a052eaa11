#pragma once

#include <string>
#include <vector>

#include "tool/driver/report/document.h"

/// HTML with SVG, or nothing where there is no data. The page's style sheet gives the colours.
namespace onnxfold::report {

/// One or two histograms over one axis.
std::string drawDistributions(const std::vector<Distribution>& distributions);
/// A bar for each layer's loss, under a line for the SQNR so far.
std::string drawLayers(const std::vector<LayerPoint>& layers);
/// A bar for each tensor's error, on a logarithmic axis.
std::string drawErrors(const std::vector<LayerError>& layers);

}  // namespace onnxfold::report
