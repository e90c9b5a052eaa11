#pragma once

#include <algorithm>

#include "tool/driver/verify/verify.h"

/// Pairs of models in ONNX's text syntax.
namespace onnxfold::test {

inline LoadedModel parse(const std::string& graph) {
  return {parseModel(R"(<ir_version: 8, opset_import: ["" : 18, "my" : 1]> g )" + graph), "model"};
}

inline VerifyResult compareGraphs(const std::string& first, const std::string& second,
                                  const VerifyOptions& options = {}) {
  LoadedModel a = parse(first), b = parse(second);
  return verifyLoaded(a, b, options);
}

/// Two bodies under one signature.
inline VerifyResult compare(const std::string& signature, const std::string& first, const std::string& second,
                            const VerifyOptions& options = {}) {
  return compareGraphs(signature + "{" + first + "}", signature + "{" + second + "}", options);
}

inline std::string culpritOf(const VerifyResult& result) {
  return result.status == VerifyStatus::Failed && result.firstDivergence ? result.firstDivergence->tensor
                                                                         : "none: " + result.reason;
}

/// "verified", with the caveats if there are any, or else the status and the reason.
inline std::string verdictOf(const VerifyResult& result) {
  if (result.status != VerifyStatus::Passed)
    return cat(result.status == VerifyStatus::Failed ? "failed: " : "unverified: ", result.reason);
  return cat(result.isPartial ? "partial" : "verified", result.caveats.empty() ? "" : ": ", join(result.caveats, "; "));
}

/// The text with the first occurrence of `from` replaced.
inline std::string with(std::string text, const std::string& from, const std::string& to) {
  return text.replace(text.find(from), from.size(), to);
}

}  // namespace onnxfold::test
