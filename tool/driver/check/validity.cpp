#include <algorithm>
#include <cmath>
#include <set>

#include "core/infer/infer.h"
#include "io/onnx/onnx_library.h"
#include "tool/driver/check/checks.h"
#include "tool/driver/check/remedies.h"
#include "tool/driver/run/model_contents.h"
#include "tool/driver/run/scan_elements.h"

namespace onnxfold {
namespace {

constexpr const char* kShapeRemedy =
    "fix the shapes or types in the exporter; if only declared ones are stale, clear them";

std::string nodeText(const OnnxFinding& finding) { return finding.node.empty() ? "" : "node " + quote(finding.node); }

/// Without those that the spec check has reported.
void addFaultsThatOnnxInfers(const Model& model, CheckOutcome& outcome) {
  const std::vector<OnnxFinding> findings = checkWithOnnx(model, true);
  if (findings.empty()) return;
  std::set<std::string> ofSpec;
  for (const OnnxFinding& finding : checkWithOnnx(model, false)) ofSpec.insert(finding.message);
  for (const OnnxFinding& finding : findings) {
    if (!ofSpec.contains(finding.message))
      outcome.problems.push_back({nodeText(finding), finding.message, kShapeRemedy});
  }
}

/// Goes on after a faulty node, of whose outputs nothing is then known.
void addInferenceFaults(LoadedModel& loaded, CheckOutcome& outcome) {
  for (Node* node : loaded.model.graph->nodes()) {
    try {
      inferInPlace(*node, &onnxSchemas());
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::BadInput) continue;
      outcome.problems.push_back(problemFrom(error, loaded.path, kShapeRemedy));
    }
  }
}

struct NonFiniteCounts {
  int64_t nans = 0, infinities = 0;
  /// Whether it holds nothing but 0 and -inf, as an attention mask does.
  bool isMask = true;
};

NonFiniteCounts countNonFinite(const Tensor& tensor) {
  NonFiniteCounts counts;
  scanElements(tensor, [&](int64_t, std::span<const double> piece) {
    int64_t finite = 0, zeros = 0;
    for (const double value : piece) {
      finite += std::isfinite(value) ? 1 : 0;
      zeros += value == 0 ? 1 : 0;
    }
    counts.isMask = counts.isMask && finite == zeros;
    if (finite == static_cast<int64_t>(piece.size())) return;
    for (const double value : piece) {
      counts.nans += std::isnan(value) ? 1 : 0;
      counts.infinities += std::isinf(value) ? 1 : 0;
      counts.isMask = counts.isMask && value != INFINITY;
    }
  });
  return counts;
}

/// Exporters write infinity on purpose as a bound, a fill value or a mask.
bool wantsInfinity(const Node& user, bool isMask) {
  switch (user.op()) {
    case Op::Clip:
    case Op::Min:
    case Op::Max:
    case Op::Pad:
    case Op::Where:
    case Op::Equal:
    case Op::Less:
    case Op::LessOrEqual:
    case Op::Greater:
    case Op::GreaterOrEqual:
    case Op::NonMaxSuppression: return true;
    case Op::Conv:
    case Op::ConvTranspose:
    case Op::Gemm:
    case Op::MatMul:
    case Op::Mul:
    case Op::BatchNormalization: return false;
    default: return isMask;
  }
}

}  // namespace

void checkSpec(CheckSubject& subject, CheckOutcome& outcome) {
  // The loader lets these pass, so ONNX's checker never sees them.
  for (const std::string& fault : subject.loaded.warnings) {
    const auto says = [&](const char* words) { return fault.find(words) != std::string::npos; };
    if (says("does not import"))
      outcome.problems.push_back({"", fault, "add the domain and its version to the model's opset_import"});
    if (says("topological order") || says("the outer name"))
      outcome.problems.push_back({"", fault, "fix the exporter, or run: " + plainOptimizeCommand(subject)});
  }
  for (const OnnxFinding& finding : checkWithOnnx(subject.loaded.model, false)) {
    outcome.problems.push_back({nodeText(finding), finding.message, "fix the exporter, or export with another opset"});
  }
}

void checkShapes(CheckSubject& subject, CheckOutcome& outcome) {
  std::optional<Error> breakdown;
  try {
    addFaultsThatOnnxInfers(subject.loaded.model, outcome);
  } catch (const Error& error) {
    breakdown = error;
  }
  try {
    inferFacts(subject.loaded.model, &onnxSchemas());
  } catch (const Error& error) {
    // Our own inference follows sizes further than ONNX's; where that has objected, it would only repeat it.
    if (outcome.problems.empty()) addInferenceFaults(subject.loaded, outcome);
    if (!outcome.problems.empty()) return;
    if (error.kind() != Error::Kind::BadInput) throw;
    outcome.problems.push_back(problemFrom(error, subject.loaded.path, kShapeRemedy));
  }
  // What broke ONNX's inference is most often the fault that ours has just named.
  if (!breakdown || !outcome.problems.empty()) return;
  outcome.status = CheckStatus::Unsupported;
  outcome.problems.push_back(
      problemFrom(*breakdown, subject.loaded.path, "look for a size of 0 or a huge one, or use --skip shapes"));
}

void checkWeights(CheckSubject& subject, CheckOutcome& outcome) {
  for (const auto& [value, tensor] : everyWeight(subject.loaded.model)) {
    if (!isFloating(tensor.type())) continue;
    const NonFiniteCounts counts = countNonFinite(tensor);
    if (counts.nans + counts.infinities == 0) continue;
    const auto suffers = [&](const Use& use) {
      return use.node && (counts.nans > 0 || !wantsInfinity(*use.node, counts.isMask));
    };
    const auto affected = std::find_if(value->uses().begin(), value->uses().end(), suffers);
    if (affected == value->uses().end() && counts.nans == 0) continue;
    outcome.problems.push_back(
        {affected == value->uses().end() ? "" : affected->node->describe(),
         cat("the weight ", quote(value->name()), " has ", counts.nans, " NaN and ", counts.infinities,
             " infinite elements of ", tensor.size()),
         "export from a checkpoint before training diverged, or keep this weight in a wider type"});
  }
}

}  // namespace onnxfold
