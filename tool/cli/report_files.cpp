#include "tool/cli/report_files.h"

#include <algorithm>

#include "core/base/error.h"
#include "core/base/file.h"
#include "io/onnx/model_file.h"
#include "io/onnx/neighbours.h"
#include "tool/driver/check/check.h"
#include "tool/driver/report/json.h"

namespace onnxfold::tool {
namespace {

std::string render(const std::filesystem::path& file, const report::Document& document,
                   const std::function<std::string()>& json) {
  if (file.extension() == ".html") return report::renderHtml(document);
  if (file.extension() == ".md") return report::renderMarkdown(document);
  return file.extension() == ".xml" ? report::renderJUnit(document) : json();
}

/// Neither need exist yet.
bool isSameFile(const std::filesystem::path& a, const std::filesystem::path& b) {
  std::error_code ignored;
  if (std::filesystem::equivalent(a, b, ignored)) return true;
  const auto resolved = [&](const std::filesystem::path& path) {
    return std::filesystem::weakly_canonical(std::filesystem::absolute(path, ignored), ignored);
  };
  return !resolved(a).empty() && resolved(a) == resolved(b);
}

/// A model that does not load is the command's own business to report.
bool holdsWeightsOf(const std::filesystem::path& file, const std::filesystem::path& model) {
  std::error_code ignored;
  if (!std::filesystem::exists(file, ignored)) return false;
  if (std::filesystem::is_directory(model, ignored)) {
    return std::ranges::any_of(modelsUnder(model), [&](const auto& each) { return holdsWeightsOf(file, each); });
  }
  try {
    return std::ranges::any_of(loadModel(model).dataFiles,
                               [&](const std::filesystem::path& data) { return isSameFile(file, data); });
  } catch (const Error&) {
    return false;
  }
}

void requireWritable(const std::filesystem::path& file, const std::vector<std::filesystem::path>& models) {
  for (const std::filesystem::path& model : models) {
    require(model.empty() || !isSameFile(file, model), printable(file.string()),
            ": a report or trace there would overwrite the model ", printable(model.string()));
    require(!holdsWeightsOf(file, model), printable(file.string()), ": it holds the weights of ",
            printable(model.string()));
  }
  requireNoNeighboursWeights(file);
  std::error_code ignored;
  std::filesystem::create_directories(file.parent_path(), ignored);
  require(!std::filesystem::is_directory(file, ignored), printable(file.string()), ": it is a folder");
  const AtomicFile neverCommitted(file);
}

}  // namespace

Flag ReportFiles::reportFlag() {
  auto add = [this](const std::string& text) {
    const std::filesystem::path extension = reports_.emplace_back(text).extension();
    require(extension == ".html" || extension == ".md" || extension == ".json" || extension == ".xml", quote(text),
            " must end in .html, .md, .json or .xml");
  };
  return {"--report", "FILE", "write a report: .html, .md, .json or .xml (JUnit)", add,
          Flag::kRepeatable | Flag::kPath};
}

Flag ReportFiles::traceFlag() {
  auto set = [this](const std::string& text) {
    trace_ = text;
    require(trace_.extension() == ".json", quote(text), " must end in .json");
  };
  return {"--trace", "FILE.json", "write the time of each step as a trace for Perfetto", set, Flag::kPath};
}

bool ReportFiles::wantsProfile() const {
  const auto isPage = [](const std::filesystem::path& file) { return file.extension() == ".html"; };
  return !trace_.empty() || std::any_of(reports_.begin(), reports_.end(), isPage);
}

void ReportFiles::prepare(const std::vector<std::filesystem::path>& models) const {
  for (const std::filesystem::path& file : reports_) requireWritable(file, models);
  if (!trace_.empty()) requireWritable(trace_, models);
}

void ReportFiles::deliver(Console& console, const report::Document& document, const std::function<std::string()>& json,
                          const BenchResult* latency) const {
  for (const std::filesystem::path& file : reports_) writeFile(file, render(file, document, json));
  if (latency && !trace_.empty()) writeFile(trace_, report::traceJson(*latency));
  console.show(document, json);
}

}  // namespace onnxfold::tool
